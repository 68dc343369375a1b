"""Day summaries and bookmarks in SQLite."""

import datetime
import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import msgpack
import numpy as np

from drivenorm.engine.anomaly.kpis import N_KPIS
from drivenorm.engine.anomaly.table import Cell
from drivenorm.engine.history import Bookmark, Coverage, Day, date_of
from drivenorm.settings import KEPT_DAYS

_ANY_DAY = 2**31
# An update in place leaves the index's pages alone, which spares the card.
_WRITE = """
    INSERT INTO days VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
    ON CONFLICT (vehicle, day, driver) DO UPDATE
    SET (moving_s, excess, coverage, cells) = (?4, ?5, ?6, ?7)
"""
_MARK = """
    INSERT INTO bookmarks VALUES (?1, ?2, ?3, ?4, ?5, ?6)
    ON CONFLICT (vehicle) DO UPDATE
    SET (t, on_trip, memory, driver, last_key) = (?2, ?3, ?4, ?5, ?6)
"""

# Days dated later than the one being saved are counted apart. Whichever of the two clocks was
# wrong, it cannot push out the days of the right one.
_PRUNE = """
    WITH own AS (SELECT day FROM days WHERE vehicle = :vehicle AND driver = :driver)
    DELETE FROM days WHERE vehicle = :vehicle AND driver = :driver
        AND day < (SELECT day FROM own ORDER BY day DESC LIMIT 1 OFFSET :kept - 1)
        AND day NOT IN (SELECT day FROM own WHERE day <= :day ORDER BY day DESC LIMIT :kept + 1)
"""


DayRow = tuple[int, str, float, float, bytes, bytes]


def _row_of(day: Day) -> DayRow:
    coverage = msgpack.packb(day.coverage.intervals)
    return day.number, day.driver, day.moving_s, day.excess, coverage, day.table.tobytes()


class Memories(NamedTuple):
    """All that is stored of one vehicle, to be moved to another state."""

    days: list[DayRow]
    bookmark: Bookmark | None


class Holding(NamedTuple):
    vehicle: str
    days: int
    last_day: datetime.date
    drivers: list[str]


class StoredHistory:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def days(self, vehicle: str, first: int = -_ANY_DAY, last: int = _ANY_DAY) -> list[Day]:
        rows = self._db.execute(
            "SELECT day, driver, cells, coverage, moving_s, excess FROM days"
            " WHERE vehicle = ? AND day BETWEEN ? AND ? ORDER BY day, driver",
            [vehicle, first, last],
        )
        return [
            Day(
                number,
                driver,
                np.frombuffer(bytearray(cells), Cell.dtype).reshape(-1, N_KPIS),
                Coverage(list(msgpack.unpackb(coverage, use_list=False))),
                *totals,
            )
            for number, driver, cells, coverage, *totals in rows
        ]

    def save_day(self, vehicle: str, day: Day) -> None:
        self._db.execute(_WRITE, [vehicle, *_row_of(day)])
        key = {"vehicle": vehicle, "day": day.number, "driver": day.driver}
        self._db.execute(_PRUNE, key | {"kept": KEPT_DAYS})

    def bookmark(self, vehicle: str) -> Bookmark | None:
        query = "SELECT t, on_trip, memory, driver, last_key FROM bookmarks WHERE vehicle = ?"
        row = self._db.execute(query, [vehicle]).fetchone()
        return Bookmark(*row) if row else None

    def save_bookmark(self, vehicle: str, bookmark: Bookmark) -> None:
        self._db.execute(_MARK, [vehicle, *bookmark])

    def holdings(self) -> list[Holding]:
        rows = self._db.execute(
            "SELECT vehicle, count(DISTINCT day), max(day), json_group_array(DISTINCT driver)"
            " FROM days GROUP BY 1 ORDER BY 1"
        )
        return [
            Holding(vehicle, days, date_of(last), sorted(filter(None, json.loads(drivers))))
            for vehicle, days, last, drivers in rows
        ]

    def vehicles(self) -> list[str]:
        query = "SELECT vehicle FROM days UNION SELECT vehicle FROM bookmarks"
        return [name for (name,) in self._db.execute(query)]

    def on_trip(self) -> list[str]:
        """The vehicles that were left with a trip, and perhaps a flag, still open."""
        return [name for (name,) in self._db.execute("SELECT vehicle FROM bookmarks WHERE on_trip")]

    def replace_days(self, vehicle: str, days: Iterable[Day]) -> None:
        self.replace_rows(vehicle, map(_row_of, days))

    def day_rows(self, vehicle: str) -> list[DayRow]:
        """The days as they are stored."""
        rows = self._db.execute("SELECT * FROM days WHERE vehicle = ?", [vehicle])
        return [row[1:] for row in rows]

    def replace_rows(self, vehicle: str, rows: Iterable[DayRow]) -> None:
        self._db.execute("DELETE FROM days WHERE vehicle = ?", [vehicle])
        self._db.executemany(_WRITE, ([vehicle, *row] for row in rows))

    def memories(self, vehicle: str) -> Memories:
        return Memories(self.day_rows(vehicle), self.bookmark(vehicle))

    def restore(self, vehicle: str, memories: Memories) -> None:
        self.replace_rows(vehicle, memories.days)
        if memories.bookmark:
            self.save_bookmark(vehicle, memories.bookmark)

    def erase_driver(self, vehicle: str, driver: str) -> None:
        key = [vehicle, driver]
        self._db.execute("DELETE FROM days WHERE vehicle = ? AND driver = ?", key)
        self._db.execute(
            "UPDATE bookmarks SET driver = '', last_key = '' WHERE vehicle = ? AND last_key = ?",
            key,
        )

    def erase(self, vehicle: str) -> None:
        self.replace_days(vehicle, [])
        self._db.execute("DELETE FROM bookmarks WHERE vehicle = ?", [vehicle])


class SharedHistory(StoredHistory):
    """For a scan. It leaves an open trip for its daemon to end, and a later bookmark alone."""

    def bookmark(self, vehicle: str) -> Bookmark | None:
        stored = super().bookmark(vehicle)
        return None if stored and stored.on_trip else stored

    def save_bookmark(self, vehicle: str, bookmark: Bookmark) -> None:
        stored = super().bookmark(vehicle)
        if not stored or (not stored.on_trip and stored.t <= bookmark.t):
            super().save_bookmark(vehicle, bookmark)


class FrozenHistory(SharedHistory):
    """For judging without learning."""

    def save_day(self, vehicle: str, day: Day) -> None:
        pass

    def save_bookmark(self, vehicle: str, bookmark: Bookmark) -> None:
        pass
