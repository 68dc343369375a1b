"""Remembers what the store no longer holds, by salted hashes that spell out no name."""

import hashlib
import sqlite3
from collections.abc import Iterable

from drivenorm.cloud.store.records import StoredEvent

Mark = tuple[str | float, ...]
"""The kind of a thing, and what identifies it."""

_MARKS = {
    "events": "'event', vehicle, event_id",
    "episodes": "'episode', vehicle, episode_id",
    "trips": "'trip', vehicle, start",
}


def keys(db: sqlite3.Connection, marks: Iterable[Mark]) -> list[int]:
    (salt,) = db.execute("SELECT value FROM facts WHERE name = 'salt'").fetchone()
    texts = ("\0".join(map(str, mark)).encode(errors="replace") for mark in marks)
    digests = (hashlib.blake2b(text, digest_size=8, key=salt).digest() for text in texts)
    return [int.from_bytes(digest, signed=True) for digest in digests]


def key(db: sqlite3.Connection, *mark: str) -> int:
    return keys(db, [mark])[0]


def of_rows(db: sqlite3.Connection, table: str, where: str, values: list[object]) -> list[Mark]:
    return db.execute(f"SELECT {_MARKS[table]} FROM {table} WHERE {where}", values).fetchall()


def of_whole(record: StoredEvent) -> list[Mark]:
    """The mark of the trip or episode that a record is about, if it is about one."""
    if record.type == "trip":
        return [("trip", record.vehicle, float(record.began))]
    return [("episode", record.vehicle, record.episode_id)] if record.episode_id else []


def add(db: sqlite3.Connection, marks: Iterable[Mark], expires: float | None = None) -> None:
    # SQLite's max() is null if either value is, and null stands for never.
    db.executemany(
        "INSERT INTO tombstones VALUES (?1, ?2)"
        " ON CONFLICT (key) DO UPDATE SET expires = max(expires, ?2)",
        [(each, expires) for each in keys(db, marks)],
    )


def has_any(db: sqlite3.Connection, marks: Iterable[Mark]) -> bool:
    query = "SELECT 1 FROM tombstones WHERE key = ?"
    return any(db.execute(query, [each]).fetchone() for each in keys(db, marks))
