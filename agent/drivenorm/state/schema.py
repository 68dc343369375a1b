"""The state's tables, as the steps that lead from each stored format to the next."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterable
from typing import Any

import msgpack
import numpy as np

from drivenorm.engine.anomaly import checkpoint
from drivenorm.engine.anomaly.kpis import N_KPIS
from drivenorm.engine.anomaly.table import Cell, merged, occupied
from drivenorm.engine.history import Coverage
from drivenorm.migrations import migrate
from drivenorm.names import normal_name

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
    """
    INSERT INTO days
        SELECT nfc(vehicle), day, nfc(driver), moving_s, excess, coverage, cells FROM days
        WHERE (vehicle, driver) != (nfc(vehicle), nfc(driver))
        ON CONFLICT (vehicle, day, driver) DO UPDATE SET
            moving_s = moving_s + excluded.moving_s,
            excess = excess + excluded.excess,
            coverage = joined_coverage(coverage, excluded.coverage),
            cells = merged_cells(cells, excluded.cells);
    DELETE FROM days WHERE (vehicle, driver) != (nfc(vehicle), nfc(driver));
    -- A flag's id comes from its vehicle's name, so under another name it could never be cleared.
    UPDATE fallback_clears SET resumable = 0
        WHERE nfc(vehicle) IN (SELECT nfc(vehicle) FROM checkpoints WHERE vehicle != nfc(vehicle));
    INSERT INTO checkpoints
        SELECT nfc(vehicle), t, on_trip, driver, record FROM checkpoints
        WHERE vehicle != nfc(vehicle)
        ON CONFLICT (vehicle) DO UPDATE
        SET (t, on_trip, driver, record) =
            (excluded.t, excluded.on_trip, excluded.driver, excluded.record)
        WHERE excluded.t > t;
    DELETE FROM checkpoints WHERE vehicle != nfc(vehicle);
    UPDATE checkpoints SET driver = nfc(driver) WHERE driver != nfc(driver);
    """,
    """
    ALTER TABLE outbox ADD refusal TEXT;
    ALTER TABLE outbox ADD kept INTEGER NOT NULL DEFAULT 1;
    CREATE INDEX outbox_refused ON outbox (place) WHERE refusal IS NOT NULL;
    CREATE INDEX outbox_not_kept ON outbox (place) WHERE NOT kept;
    CREATE TABLE delivery (sent INTEGER NOT NULL);
    INSERT INTO delivery SELECT coalesce(min(place), 1) - 1 FROM outbox;
    """,
)
FORMAT = len(_STEPS)
_BOOKMARK_KINDS = ("simultaneous", "successive", "acute", "sustained")


def upgrade(db: sqlite3.Connection) -> None:
    db.create_function("record_of_bookmark", 2, _record_of_bookmark)
    db.create_function("nfc", 1, normal_name)
    db.create_function("joined_coverage", 2, _joined_coverage)
    db.create_function("merged_cells", 2, _merged_cells)
    migrate(db, _STEPS)


def _joined_coverage(one: bytes, other: bytes) -> bytes:
    coverage = Coverage()
    for interval in msgpack.unpackb(one) + msgpack.unpackb(other):
        coverage.add(*interval)
    return bytes(msgpack.packb(coverage.intervals))


def _merged_cells(*stored: bytes) -> bytes:
    tables = (np.frombuffer(bytearray(cells), Cell.dtype).reshape(-1, N_KPIS) for cells in stored)
    return occupied(merged(tables)).tobytes()


def _record_of_bookmark(packed: bytes, driver: str) -> bytes:
    """Formats 1 to 3 stored the kernels' memory itself. A record has the names of its fields."""
    record: dict[str, Any] = {"version": 1, "memory": {}, "episodes": {}}
    try:
        layout, _, content = zlib.decompress(packed).partition(b"\n")
    except zlib.error:  # one damaged checkpoint must not keep the days from opening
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
