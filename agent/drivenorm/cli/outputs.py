"""Keeps a command's outputs from overwriting each other, or anything that it reads."""

import os
import stat
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.settings import Settings

STANDARD_OUTPUT = {"standard output": Path("/dev/stdout")}


def refuse_overwriting(
    outputs: Mapping[str, Path | None], inputs: Iterable[Path | None], settings: "Settings"
) -> None:
    """`outputs` are by option. The files that the settings name are inputs too."""
    written: dict[Hashable, str] = {}
    for option, path in outputs.items():
        if path and (file := _identity(path)) and written.setdefault(file, option) != option:
            raise UserError(f"{written[file]} and {option} are the same file: give each its own")
    for path in _files_in([*filter(None, inputs), *_named_by(settings)]):
        if option := written.get(_identity(path), ""):
            raise UserError(f"{option} would overwrite the input {path}")


def _identity(path: Path) -> Hashable:
    """The same for every spelling of a file and link to it. None for a device or a pipe."""
    if not path.exists():
        return os.path.realpath(path)
    found = path.stat()
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from path.rglob("*") if path.is_dir() else [path]


def _named_by(settings: "Settings") -> Iterator[Path]:
    """Of the state folder only the databases, since a report may be kept beside them."""
    from drivenorm.cloud.store.database import DATABASE as EVENTS
    from drivenorm.state.database import DATABASE as STATE

    yield from (value for name, value in settings if isinstance(value, Path) and name != "state")
    for name in (EVENTS, STATE):
        yield from (settings.state / f"{name}{part}" for part in ("", "-wal", "-shm"))
