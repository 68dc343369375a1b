"""Brings an SQLite database to its latest format. Step n leads from format n to the next."""

import sqlite3
from collections.abc import Sequence


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, steps: Sequence[str]) -> None:
    """Run the steps that an empty or older database lacks, in one transaction."""
    if not (missing := steps[format_of(db) :]):
        return
    try:
        db.executescript(
            f"BEGIN IMMEDIATE; {''.join(missing)} PRAGMA user_version = {len(steps)}; COMMIT;"
        )
    except sqlite3.OperationalError:
        db.rollback()
        if format_of(db) != len(steps):  # if it is, another process has just migrated it
            raise
