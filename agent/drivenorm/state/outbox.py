"""The stored outbox: events that wait for the cloud, and copies of those that were sent.

Each event has a place, and they are sent in that order. Those up to the place `sent` are kept for
a store that lacks them, or are set aside because the broker refused them.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

_IS_UNDELIVERED = "place > (SELECT sent FROM delivery) OR refusal IS NOT NULL"
# The driver is looked for only in valid JSON, since a damaged payload would end the statement.
_IS_OF = """
    substr(topic, -length(?1) - 1) = '/' || ?1 AND CASE
        WHEN ?2 IS NULL OR NOT json_valid(CAST(payload AS TEXT)) THEN 1
        ELSE json_extract(CAST(payload AS TEXT), '$.driver') = ?2
    END
"""


class Entry(NamedTuple):
    topic: str
    payload: bytes


class Row(NamedTuple):
    place: int
    topic: str
    payload: bytes


class Undelivered(NamedTuple):
    topic: str
    payload: bytes
    kept: bool = True  # False if it was erased, and so leaves no copy once it is sent


class FallbackClear(NamedTuple):
    """The `cleared` that is sent after a restart, if the process died before an episode cleared."""

    episode: str
    vehicle: str
    resumable: bool  # whether the vehicle's checkpoint holds the episode, as it does a flag
    topic: str
    payload: bytes

    @property
    def entry(self) -> Entry:
        return Entry(self.topic, self.payload)


class StoredOutbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @property
    def sent(self) -> int:
        return int(self._db.execute("SELECT sent FROM delivery").fetchone()[0])

    @property
    def last(self) -> int:
        return max(self._db.execute("SELECT max(place) FROM outbox").fetchone()[0] or 0, self.sent)

    def rows(self, after: int, until: int, count: int) -> list[Row]:
        query = "SELECT place, topic, payload FROM outbox WHERE place > ? AND place <= ?"
        return [
            Row(*row)
            for row in self._db.execute(f"{query} ORDER BY place LIMIT ?", [after, until, count])
        ]

    def undelivered(self) -> list[Undelivered]:
        query = f"SELECT topic, payload, kept FROM outbox WHERE {_IS_UNDELIVERED} ORDER BY place"
        return [Undelivered(*row) for row in self._db.execute(query)]

    def copies(self) -> Iterator[Entry]:
        query = f"SELECT topic, payload FROM outbox WHERE NOT ({_IS_UNDELIVERED}) ORDER BY place"
        return map(Entry._make, self._db.execute(query))

    def count_of(self, vehicle: str, driver: str | None) -> int:
        """The events that `erase` would reach."""
        query = f"SELECT count(*) FROM outbox WHERE kept AND {_IS_OF}"
        return int(self._db.execute(query, [vehicle, driver]).fetchone()[0])

    def refused(self) -> dict[int, str]:
        """The cause for each event that is set aside."""
        query = "SELECT place, refusal FROM outbox WHERE refusal IS NOT NULL ORDER BY place"
        return dict(self._db.execute(query))

    def add(self, topic: str, payload: bytes, kept: bool = True) -> None:
        statement = "INSERT INTO outbox (place, topic, payload, kept) VALUES (?, ?, ?, ?)"
        self._db.execute(statement, [self.last + 1, topic, payload, kept])

    def take_undelivered(self) -> list[Undelivered]:
        undelivered = self.undelivered()
        self._db.execute(f"DELETE FROM outbox WHERE {_IS_UNDELIVERED}")
        return undelivered

    def add_copies(self, copies: Iterable[Entry]) -> None:
        """Keep events that another outbox has sent. Those that wait here move behind them."""
        undelivered = self.take_undelivered()
        self.put(Row(place, *copy) for place, copy in enumerate(copies, self.last + 1))
        self.note_sent(self.last, keep_after=0)
        for event in undelivered:
            self.add(*event)

    def put(self, rows: Iterable[Row]) -> None:
        self._db.executemany("REPLACE INTO outbox (place, topic, payload) VALUES (?, ?, ?)", rows)

    def note_refusals(self, refusals: Mapping[int, str | None]) -> None:
        """An event whose refusal is None is deleted: it was queued again, or given up."""
        for place, cause in refusals.items():
            if cause:
                self._db.execute("UPDATE outbox SET refusal = ? WHERE place = ?", [cause, place])
            else:
                self._db.execute("DELETE FROM outbox WHERE place = ?", [place])

    def note_sent(self, sent: int, keep_after: int) -> None:
        self._db.execute("UPDATE delivery SET sent = ?1 WHERE sent != ?1", [sent])
        self._db.execute("DELETE FROM outbox WHERE place <= ? AND refusal IS NULL", [keep_after])
        self._db.execute("DELETE FROM outbox WHERE NOT kept AND place <= ?", [sent])

    def erase(self, vehicle: str, driver: str | None) -> None:
        """Delete a vehicle's or its driver's copies. Events that wait are sent, and leave none."""
        for fallback in self.fallbacks():  # an erased vehicle's flags can no longer clear
            if fallback.vehicle == vehicle and (driver is None or not fallback.resumable):
                self.add(*fallback.entry)
                self.drop_fallback(fallback.episode)
        self._db.execute(f"UPDATE outbox SET kept = 0 WHERE {_IS_OF}", [vehicle, driver])
        self.note_sent(self.sent, keep_after=0)

    def fallbacks(self) -> list[FallbackClear]:
        return [FallbackClear(*row) for row in self._db.execute("SELECT * FROM fallback_clears")]

    def add_fallback(self, fallback: FallbackClear) -> None:
        self._db.execute("REPLACE INTO fallback_clears VALUES (?, ?, ?, ?, ?)", fallback)

    def drop_fallback(self, episode: str) -> None:
        self._db.execute("DELETE FROM fallback_clears WHERE episode = ?", [episode])
