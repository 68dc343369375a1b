"""The state's tables, as the steps that lead from each stored format to the next."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from drivenorm.engine.anomaly import checkpoint
from drivenorm.migrations import migrate

_STEPS = (
    """
    CREATE TABLE method (settings TEXT NOT NULL);
    CREATE TABLE days (
        vehicle TEXT NOT NULL,
        day INTEGER NOT NULL,
        coverage BLOB NOT NULL,
        cells BLOB NOT NULL,
        PRIMARY KEY (vehicle, day)
    );
    CREATE TABLE bookmarks (
        vehicle TEXT PRIMARY KEY,
        t REAL NOT NULL,
        on_trip INTEGER NOT NULL,
        memory BLOB NOT NULL
    );
    CREATE TABLE outbox (place INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
    """,
    """
    ALTER TABLE days RENAME TO old_days;
    CREATE TABLE days (
        vehicle TEXT NOT NULL,
        day INTEGER NOT NULL,
        driver TEXT NOT NULL,
        moving_s REAL NOT NULL,
        excess REAL NOT NULL,
        coverage BLOB NOT NULL,
        cells BLOB NOT NULL,
        PRIMARY KEY (vehicle, day, driver)
    );
    INSERT INTO days SELECT vehicle, day, '', 0, 0, coverage, cells FROM old_days;
    DROP TABLE old_days;
    ALTER TABLE bookmarks ADD driver TEXT NOT NULL DEFAULT '';
    ALTER TABLE bookmarks ADD last_key TEXT NOT NULL DEFAULT '';
    """,
    """
    CREATE TABLE promises (
        episode TEXT PRIMARY KEY,
        vehicle TEXT NOT NULL,
        resumable INTEGER NOT NULL,
        topic TEXT NOT NULL,
        payload BLOB NOT NULL
    ) WITHOUT ROWID;
    """,
    """
    CREATE TABLE checkpoints (
        vehicle TEXT PRIMARY KEY,
        t REAL NOT NULL,
        on_trip INTEGER NOT NULL,
        driver TEXT NOT NULL,
        record BLOB NOT NULL
    );
    INSERT INTO checkpoints
        SELECT vehicle, t, on_trip, driver, record_of_bookmark(memory, driver) FROM bookmarks;
    DROP TABLE bookmarks;
    ALTER TABLE promises RENAME TO fallback_clears;
    """,
)
FORMAT = len(_STEPS)
_BOOKMARK_KINDS = ("simultaneous", "successive", "acute", "sustained")


def upgrade(db: sqlite3.Connection) -> None:
    db.create_function("record_of_bookmark", 2, _record_of_bookmark)
    migrate(db, _STEPS)


def _record_of_bookmark(packed: bytes, driver: str) -> bytes:
    """Formats 1 to 3 stored the kernels' memory itself. A record has the names of its fields."""
    record: dict[str, Any] = {"version": 1, "memory": {}, "episodes": {}}
    try:
        layout, _, content = zlib.decompress(packed).partition(b"\n")
    except zlib.error:  # one damaged bookmark must not keep the days from opening
        return checkpoint.pack(record)
    memory = np.frombuffer(content, np.lib.format.descr_to_dtype(json.loads(layout)))[0]
    record["memory"] = _fields_in(memory, [*checkpoint.MEMORY, *checkpoint.STATES])
    record["memory"]["key_lapses"] = bool(driver)
    parts = {name: memory[name] for name in memory.dtype.names}
    if "spell" in parts:
        record["memory"]["gross"] = bool(parts["spell"]["score"] >= 3.5)
    for name, trace_name in (("episode", "trace"), ("spell", "spell_trace")):
        if name in parts and (episode := parts[name])["open"]:
            stored = _fields_in(episode, checkpoint.EPISODE)
            stored["trace"] = stored["points"] = {}
            if (trace := parts.get(trace_name)) is not None:
                stored["trace"] = _fields_in(trace, checkpoint.TRACE)
                stored["points"] = _fields_in(trace["points"][: trace["count"]], checkpoint.POINTS)
            record["episodes"][_BOOKMARK_KINDS[episode["kind"]]] = stored
    return checkpoint.pack(record)


def _fields_in(struct: Any, names: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in names:
        with contextlib.suppress(ValueError):  # numpy's error for a field that is not there
            found |= checkpoint.read_fields(struct, {name: name})
    return found
