"""Keeps a last good copy of the state, and goes back to it when the database is damaged."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import structlog

from drivenorm.clock import DAY_S
from drivenorm.migrations import format_of
from drivenorm.settings import Method
from drivenorm.state.database import DATABASE, as_disk_error, has_state, is_disk_fault, lock
from drivenorm.state.history import StoredHistory
from drivenorm.state.outbox import StoredOutbox
from drivenorm.state.salvage import salvage_outbox
from drivenorm.state.schema import FORMAT, upgrade

COPY = "last-good.sqlite"
_LARGE = 2**26  # bytes: too slow to read at a start
_FILE_ENDINGS = ("-wal", "-shm", "-journal", "")
_DAMAGE = (sqlite3.DatabaseError, zlib.error, ValueError, TypeError)
_BEGIN_UPDATE = """
    PRAGMA main.secure_delete = ON;
    PRAGMA main.synchronous = FULL;
    PRAGMA main.cache_size = -256;  -- kB; the process would keep the memory of larger caches
    PRAGMA live.cache_size = -256;
    PRAGMA main.cache_spill = 4000;  -- pages; one that is spilled may be written twice
    BEGIN;
"""

_copying = threading.Lock()

log = structlog.get_logger()


def set_aside(folder: Path) -> list[Path]:
    return sorted(folder.glob("damaged-*"))


def recover(folder: Path, *, suspected: bool = False) -> bool:
    """Replace a damaged database, and say whether it was. A power cut at any step is safe."""
    path, copy = folder / DATABASE, folder / COPY
    restored = path.with_suffix(".restored")
    if not (path.exists() or restored.exists()):
        return False
    with as_disk_error(folder), lock(folder):
        if not restored.exists():
            emptied = not path.stat().st_size and copy.exists()
            if not emptied and ((is_large(folder) and not suspected) or _is_sound(path)):
                return False
            _rebuild(path, copy, restored)
        if path.exists():
            names = (folder / f"damaged-{n}" / DATABASE for n in itertools.count(1))
            aside = next(name for name in names if not name.exists())
            aside.parent.mkdir(mode=0o700, exist_ok=True)
            for end in _FILE_ENDINGS:
                with contextlib.suppress(FileNotFoundError):
                    Path(f"{path}{end}").rename(f"{aside}{end}")
            log.error("the state was damaged: going on from its last good copy", kept=str(aside))
        _put_in_place(restored, path)
    return True


def is_large(folder: Path) -> bool:
    return has_state(folder) and (folder / DATABASE).stat().st_size > _LARGE


def refresh_copy(folder: Path, *, for_any_change: bool = False) -> None:
    """To spare the card, a copy waits for a new day of driving. It is safe beside the writer."""
    path, copy = folder / DATABASE, folder / COPY
    # The daemon's own writes will report a failure.
    with _copying, contextlib.suppress(OSError, sqlite3.Error):
        summary = _progress if for_any_change else _days
        if summary(path) == summary(copy) or _is_recent_and_large(copy):
            return
        if shutil.disk_usage(folder).free < 2 * path.stat().st_size:
            return
        if not (copy.exists() and _update_copy(copy, path)) and _is_sound(path):
            _replace_copy(copy, path)


def _update_copy(copy: Path, path: Path) -> bool:
    """Write only the rows that differ, in one transaction, if both are sound and of one format."""
    with _suppress_damage(), _connect(copy) as db:
        db.execute("ATTACH ? AS live", [_uri_of(path)])
        db.executescript(_BEGIN_UPDATE)
        formats = {format_of(db), *db.execute("PRAGMA live.user_version").fetchone()}
        if formats == {FORMAT} and db.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",):
            tables = db.execute("SELECT name FROM live.sqlite_schema WHERE type = 'table'")
            for (table,) in tables.fetchall():
                _match_rows(db, table)
            if _has_valid_contents(db):
                db.commit()
                return True
    return False


def _match_rows(db: sqlite3.Connection, table: str) -> None:
    columns = db.execute("SELECT name FROM pragma_table_info(?)", [table])
    same = " AND ".join(f"old.{column} IS new.{column}" for (column,) in columns)
    old, new = f"main.{table} AS old", f"live.{table} AS new"
    db.execute(f"DELETE FROM {old} WHERE NOT EXISTS (SELECT 1 FROM {new} WHERE {same})")
    added = f"SELECT * FROM {new} WHERE NOT EXISTS (SELECT 1 FROM {old} WHERE {same})"
    db.execute(f"INSERT INTO main.{table} {added}")


def _replace_copy(copy: Path, path: Path) -> None:
    draft = copy.with_suffix(".draft")
    try:
        with _new_database(draft) as target, _connect(path) as db:
            db.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")
        if _is_sound(draft):
            Path(f"{copy}-journal").unlink(missing_ok=True)  # it would be played into the new one
            _put_in_place(draft, copy)
    finally:
        _delete(draft)


def _is_recent_and_large(copy: Path) -> bool:
    """A fleet's state changes all day long, so it is copied only once a day."""
    facts = copy.stat() if copy.exists() else None
    return bool(facts and facts.st_size > _LARGE and abs(time.time() - facts.st_mtime) < DAY_S)


def drop_copy(folder: Path) -> None:
    for end in (".sqlite", ".draft"):
        _delete((folder / COPY).with_suffix(end))


def _days(path: Path) -> object:
    return _first_row(path, "SELECT count(*), total(day) FROM days")


def _progress(path: Path) -> object:
    """Which days it has, how far each vehicle had come, and what was still to be delivered."""
    query = """
        SELECT count(*), max(place), (SELECT sent FROM delivery), (SELECT total(t) FROM checkpoints)
        FROM outbox
    """
    return _days(path), _first_row(path, query)


def _first_row(path: Path, query: str) -> object:
    with contextlib.suppress(sqlite3.Error), _connect(path) as db:
        return db.execute(query).fetchone()
    return None


def _is_sound(path: Path) -> bool:
    """SQLite checks its pages, but not what they hold. A newer format counts as sound."""
    with _suppress_damage(), _connect(path) as db:
        if format_of(db) > FORMAT:
            return True
        if db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
            return format_of(db) < FORMAT or _has_valid_contents(db)
    return False


@contextlib.contextmanager
def _suppress_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if is_disk_fault(error):
            raise


def _has_valid_contents(db: sqlite3.Connection) -> bool:
    for (settings,) in db.execute("SELECT settings FROM method"):
        Method.model_validate_json(settings)
    return StoredHistory(db).is_valid()


def _rebuild(damaged: Path, copy: Path, restored: Path) -> None:
    """The copy, with the events that can still be read from the damaged database."""
    draft = restored.with_suffix(".draft")
    with _new_database(draft) as db:
        if copy.exists() and _is_sound(copy):
            with _connect(copy) as good:
                good.backup(db)
        upgrade(db)
        with _connect(damaged) as remains:
            salvage_outbox(remains, StoredOutbox(db))
        db.commit()
    _put_in_place(draft, restored)


def _connect(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(_uri_of(path), uri=True))


def _uri_of(path: Path) -> str:
    """The state is only read, so that closing it cannot fold its log into a damaged file.

    A copy may have an update to roll back. With `psow=0`, its journal covers whole disk blocks.
    """
    return f"{path.absolute().as_uri()}?{'mode=ro' if path.name == DATABASE else 'mode=rw&psow=0'}"


def _delete(path: Path) -> None:
    for end in _FILE_ENDINGS:
        Path(f"{path}{end}").unlink(missing_ok=True)


def _new_database(path: Path) -> contextlib.closing[sqlite3.Connection]:
    _delete(path)
    path.touch(mode=0o600)
    db = sqlite3.connect(path)
    db.executescript("PRAGMA journal_mode = MEMORY")  # a draft that is cut short is made anew
    return contextlib.closing(db)


def _put_in_place(synced: Path, path: Path) -> None:
    synced.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
