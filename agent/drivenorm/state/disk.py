"""Tells a disk that takes nothing, and a database that is damaged, from other failures."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator

from drivenorm.errors import UserError

_REFUSALS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}
_ERRNOS = {
    errno.EACCES,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EIO,
    errno.ENOSPC,
    errno.EPERM,
    errno.EROFS,
}


class DiskError(UserError):
    def __init__(self, reason: str, subject: object = "the state") -> None:
        super().__init__(f"cannot write {subject}: {reason}")
        self.reason = reason


def is_refusal(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in _REFUSALS or getattr(error, "errno", None) in _ERRNOS


@contextlib.contextmanager
def as_disk_error(subject: object = "the state") -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if not is_refusal(error):
            raise
        raise DiskError(getattr(error, "strerror", None) or str(error), subject) from error
