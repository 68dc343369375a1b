"""Opens a state folder: its lock, its database, its format version and its method."""

import contextlib
import errno
import functools
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from drivenorm.errors import UserError
from drivenorm.migrations import format_of
from drivenorm.settings import Method
from drivenorm.state.history import StoredHistory
from drivenorm.state.outbox import StoredOutbox
from drivenorm.state.schema import FORMAT, upgrade

DATABASE = "state.sqlite"
# The daemon opens its state on one thread, and writes it on another.
_sqlite = functools.partial(sqlite3.connect, check_same_thread=False)
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;  -- FAST leaves a delivered event in the pages that it freed
    PRAGMA journal_size_limit = 4000000;
"""
_SMALL_PAGE, _SMALL_PAGES_IN_LOG = 512, 4000
_FAULT_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}
_FAULT_ERRNOS = {
    errno.EACCES,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EIO,
    errno.ENOSPC,
    errno.EPERM,
    errno.EROFS,
}


class UnusableStateError(UserError):
    pass


@dataclass(frozen=True)
class State:
    """An open state. Nothing is kept until `commit`, which returns once it is on disk."""

    db: sqlite3.Connection
    method: Method

    @property
    def history(self) -> StoredHistory:
        return StoredHistory(self.db)

    @property
    def outbox(self) -> StoredOutbox:
        return StoredOutbox(self.db)

    def record_method(self) -> None:
        self.db.execute("DELETE FROM method")
        self.db.execute("INSERT INTO method VALUES (?)", [_as_json(self.method)])

    def commit(self) -> None:
        self.db.commit()

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Undo what was written inside, if an exception ends it."""
        if not self.db.in_transaction:
            self.db.execute("BEGIN")
        self.db.execute("SAVEPOINT attempt")
        try:
            yield
        except Exception:
            if self.db.in_transaction:
                self.db.execute("ROLLBACK TO attempt")
            raise

    def use_small_pages(self) -> None:
        """For many small commits, each of which writes whole pages. Large ones read faster.

        This rewrites the database once. If a reader or a full disk forbids that, it stays as it is.
        """
        if self.db.execute("PRAGMA page_size").fetchone() != (_SMALL_PAGE,):
            with contextlib.suppress(DiskError), as_disk_error():
                self.db.executescript(
                    f"PRAGMA journal_mode = DELETE; PRAGMA page_size = {_SMALL_PAGE}; VACUUM"
                )
        self.db.executescript(f"{_PRAGMAS} PRAGMA wal_autocheckpoint = {_SMALL_PAGES_IN_LOG}")

    def scrub(self) -> None:
        """Commit, and leave no trace of deleted rows in the files."""
        self.db.commit()
        self.db.execute("VACUUM")
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@contextlib.contextmanager
def open_state(folder: Path, method: Method, keep_method: bool = False) -> Iterator[State]:
    """Open a state as its only writer, creating it if need be.

    The first commit records `method`, unless it has one and is told to keep that.
    """
    with contextlib.ExitStack() as stack:
        with as_disk_error(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(lock(folder))
            db = stack.enter_context(_connect(folder))
            if recorded := _recorded_method(db, folder):
                _check_fit(recorded, method, folder)
                method = recorded if keep_method else method
            db.executescript(_PRAGMAS)
            upgrade(db)
            (state := State(db, method)).record_method()  # which also shows that we may write
            if recorded and _as_json(recorded) == _as_json(method):
                db.rollback()  # so that a start does not wait for a slow disk
        yield state


@contextlib.contextmanager
def view_state(folder: Path, method: Method) -> Iterator[State]:
    """As much of a state as can be read with no write at all; at worst, an empty one."""
    # The first way reads the latest writes too, but may need to make a file for that.
    for way in ("mode=ro", "immutable=1"):
        with contextlib.ExitStack() as stack:
            try:
                uri = f"{(folder / DATABASE).absolute().as_uri()}?{way}"
                db = stack.enter_context(contextlib.closing(_sqlite(uri, uri=True)))
                _check_fit(_recorded_method(db, folder) or method, method, folder)
                if format_of(db) < FORMAT:
                    db = stack.enter_context(_upgraded_copy(db))
            except sqlite3.Error:
                continue
            yield State(db, method)
            return
    with scratch_state(method) as empty:
        yield empty


@contextlib.contextmanager
def read_state(folder: Path, method: Method | None = None) -> Iterator[State]:
    """Open an existing state to read it, which is safe beside a running daemon."""
    if not has_state(folder):
        raise UserError(f"{folder} holds no drivenorm state")
    with _connect(folder) as db, contextlib.ExitStack() as stack:
        if 0 < format_of(db) < FORMAT:  # an older daemon may still be using it
            db = stack.enter_context(_upgraded_copy(db))
        db.execute("PRAGMA query_only = ON")
        if not (recorded := _recorded_method(db, folder)):
            raise UserError(f"{folder} holds no drivenorm state")
        _check_fit(recorded, method or recorded, folder)
        yield State(db, method or recorded)


@contextlib.contextmanager
def scratch_state(method: Method) -> Iterator[State]:
    """A state that is gone when it closes. SQLite moves it to a temporary file as it grows."""
    with contextlib.closing(_sqlite("")) as db:
        upgrade(db)
        yield State(db, method)


def has_state(folder: Path) -> bool:
    return (folder / DATABASE).exists()


def _as_json(method: Method) -> str:
    return method.model_dump_json(include=set(Method.model_fields))


def _upgraded_copy(stored: sqlite3.Connection) -> contextlib.closing[sqlite3.Connection]:
    stored.backup(copy := _sqlite(""))
    upgrade(copy)
    return contextlib.closing(copy)


def _check_fit(recorded: Method, wanted: Method, folder: Path) -> None:
    """These two decide what a stored day means, so they last as long as the state."""
    for key, flag in (("preset", "--preset "), ("day_ends_at", "--set day_ends_at=")):
        if (value := getattr(recorded, key)) != getattr(wanted, key):
            raise UserError(
                f"{folder} was learned with {key} {value}, not {getattr(wanted, key)}: "
                f"pass {flag}{value}, or use another --state"
            )


@contextlib.contextmanager
def lock(folder: Path, name: str = "lock") -> Iterator[None]:
    try:
        held = filelock.FileLock(folder / name, mode=0o600, thread_local=False).acquire(
            blocking=False
        )
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another drivenorm process") from None
    with held:
        yield


@contextlib.contextmanager
def _connect(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / DATABASE
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its other files the same mode
    try:
        with as_disk_error(path), contextlib.closing(_sqlite(path)) as db:
            yield db
    except sqlite3.DatabaseError as error:
        raise UnusableStateError(f"cannot use {path}: {error}") from error


def _recorded_method(db: sqlite3.Connection, folder: Path) -> Method | None:
    if format_of(db) > FORMAT:
        raise UserError(f"{folder} was written by a newer release of drivenorm: upgrade to open it")
    row = format_of(db) and db.execute("SELECT settings FROM method").fetchone()
    return Method.model_validate_json(row[0]) if row else None


class DiskError(UserError):
    def __init__(self, reason: str, subject: object = "the state") -> None:
        super().__init__(f"cannot write {subject}: {reason}")
        self.reason = reason


def is_disk_fault(error: Exception) -> bool:
    """Whether the disk is full, read-only or failing, as opposed to the database being damaged."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in _FAULT_CODES or getattr(error, "errno", None) in _FAULT_ERRNOS


@contextlib.contextmanager
def as_disk_error(subject: object = "the state") -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if not is_disk_fault(error):
            raise
        raise DiskError(getattr(error, "strerror", None) or str(error), subject) from error
