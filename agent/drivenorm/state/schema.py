"""The state's tables, as the steps that lead from each stored format to the next."""

import sqlite3
from collections.abc import Sequence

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
)
FORMAT = len(_STEPS)


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def upgrade(db: sqlite3.Connection, steps: Sequence[str] = _STEPS) -> None:
    """Bring an empty or older database to the last format, all at once or not at all."""
    if not (missing := steps[format_of(db) :]):
        return
    try:
        db.executescript(
            f"BEGIN IMMEDIATE; {''.join(missing)} PRAGMA user_version = {len(steps)}; COMMIT;"
        )
    except sqlite3.OperationalError:
        db.rollback()
        if format_of(db) != len(steps):  # or else another process was quicker
            raise
