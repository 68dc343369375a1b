"""Day summaries and checkpoints in SQLite."""

import datetime
import json
import sqlite3
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgpack
import numpy as np

from drivenorm.clock import DAY_S
from drivenorm.engine.anomaly.kpis import N_KPIS
from drivenorm.engine.anomaly.limits import MATURE_S
from drivenorm.engine.anomaly.table import Cell
from drivenorm.engine.history import Checkpoint, Coverage, Day, date_of
from drivenorm.kernels.structs import Records
from drivenorm.settings import KEPT_DAYS

_ANY_DAY = 2**31
# An update in place leaves the index's pages alone, which spares the card.
_UPDATE_DAY = """
    UPDATE days SET (moving_s, excess, coverage, cells) = (?4, ?5, ?6, ?7)
    WHERE vehicle = ?1 AND day = ?2 AND driver = ?3
"""
_ADD_DAY = "REPLACE INTO days VALUES (?, ?, ?, ?, ?, ?, ?)"
_SAVE_CHECKPOINT = """
    INSERT INTO checkpoints VALUES (?1, ?2, ?3, ?4, ?5)
    ON CONFLICT (vehicle) DO UPDATE SET (t, on_trip, driver, record) = (?2, ?3, ?4, ?5)
"""
_RECORD_SIZES = """
    SELECT json_group_object(vehicle, length(record)) FROM checkpoints
    WHERE vehicle IN (SELECT value FROM json_each(?))
"""

# Keeps the latest days, and also the latest up to the one being saved. So days that a wrong clock
# dated in the future or the past cannot push out the real ones.
_OWN_DAYS = "FROM days WHERE vehicle = ?1 AND driver = ?3"
_PRUNE = f"""
    DELETE {_OWN_DAYS}
        AND day < (SELECT day {_OWN_DAYS} ORDER BY day DESC LIMIT 1 OFFSET {KEPT_DAYS - 1})
        AND (day > ?2 OR day < (
            SELECT day {_OWN_DAYS} AND day <= ?2 ORDER BY day DESC LIMIT 1 OFFSET {KEPT_DAYS}
        ))
"""

# Time is counted in the fleet's days with data, so that a wrong clock makes nobody look old.
_FLEET_DAYS = "SELECT DISTINCT day FROM days WHERE day <= ? ORDER BY day DESC LIMIT ?"
_SEEN_BRIEFLY = """
    SELECT vehicle, max(day) FROM days GROUP BY 1 HAVING max(day) - min(day) <= 1 AND max(day) < ?1
    UNION ALL
    SELECT vehicle, 0 FROM checkpoints WHERE vehicle NOT IN (SELECT vehicle FROM days) AND t < ?2
"""
_SHORT_VISIT_KEPT_DAYS, _VISIT_KEPT_DAYS = 30, 400

DayRow = tuple[int, str, float, float, bytes, bytes]


def _row_of(day: Day) -> DayRow:
    coverage = msgpack.packb(day.coverage.intervals)
    return day.number, day.driver, day.moving_s, day.excess, coverage, day.table.tobytes()


def _table_of(cells: bytes) -> Records:
    return np.frombuffer(bytearray(cells), Cell.dtype).reshape(-1, N_KPIS)


def _coverage_of(packed: bytes) -> Coverage:
    return Coverage(list(msgpack.unpackb(packed, use_list=False)))


def _without(own: Coverage, erased: list[tuple[float, float]]) -> Coverage:
    """Up to format 3, a day's coverage also held the trips of that day's earlier drivers.

    Only a day's last interval is known to be its own driver's, so any other that both have goes.
    """
    surely_own = set(own.intervals[-1:]) - set(erased[-1:])
    return Coverage(sorted(set(own.intervals) - (set(erased) - surely_own)))


class StoredVehicle(NamedTuple):
    """All that is stored of one vehicle, to be moved to another state."""

    days: list[DayRow]
    checkpoint: Checkpoint | None


class ProfileSummary(NamedTuple):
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
            Day(number, driver, _table_of(cells), _coverage_of(coverage), *totals)
            for number, driver, cells, coverage, *totals in rows
        ]

    def save_day(self, vehicle: str, day: Day) -> None:
        row = vehicle, *_row_of(day)
        if not self._db.execute(_UPDATE_DAY, row).rowcount:
            self._db.execute(_ADD_DAY, row)
            self._db.execute(_PRUNE, row[:3])

    def checkpoint(self, vehicle: str) -> Checkpoint | None:
        query = "SELECT t, on_trip, driver, record FROM checkpoints WHERE vehicle = ?"
        row = self._db.execute(query, [vehicle]).fetchone()
        return Checkpoint(*row) if row else None

    def save_checkpoint(self, vehicle: str, checkpoint: Checkpoint) -> None:
        self._db.execute(_SAVE_CHECKPOINT, [vehicle, *checkpoint])

    def overwrite_checkpoints(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        """Save them with the least wear: during a trip, a record is padded so as not to shrink.

        SQLite overwrites a row that keeps its size. Any other it moves, and zeroes its old pages.
        zlib ignores what follows its stream.
        """
        (found,) = self._db.execute(_RECORD_SIZES, [json.dumps(list(checkpoints))]).fetchone()
        sizes = json.loads(found)
        for vehicle, checkpoint in checkpoints.items():
            size = sizes.get(vehicle, 0) if checkpoint.on_trip else 0
            padded = checkpoint._replace(record=checkpoint.record.ljust(size, b"\0"))
            self.save_checkpoint(vehicle, padded)

    def is_valid(self) -> bool:
        """Whether the rows make sense. Some damage raises an error instead.

        Days are checked in bulk, since a fleet has many and the caller shares the GIL.
        """
        for (record,) in self._db.execute("SELECT record FROM checkpoints"):
            zlib.decompress(record)
        days = self._db.execute("SELECT cells, coverage FROM days")
        while rows := days.fetchmany(200):
            for cells, coverage in rows:
                _table_of(cells)
                _coverage_of(coverage)
            table = _table_of(b"".join(cells for cells, _ in rows))
            numbers = table.view(np.float64)
            if not ((numbers >= 0) & (numbers < 1e30)).all() or (table["n"] % 1).any():
                return False
        return True

    def summaries(self) -> list[ProfileSummary]:
        rows = self._db.execute(
            "SELECT vehicle, count(DISTINCT day), max(day), json_group_array(DISTINCT driver)"
            " FROM days GROUP BY 1 ORDER BY 1"
        )
        return [
            ProfileSummary(vehicle, days, date_of(last), sorted(filter(None, json.loads(drivers))))
            for vehicle, days, last, drivers in rows
        ]

    def vehicles(self) -> list[str]:
        query = "SELECT vehicle FROM days UNION SELECT vehicle FROM checkpoints"
        return [name for (name,) in self._db.execute(query)]

    def on_trip(self) -> list[str]:
        """The vehicles that were left with a trip, and perhaps a flag, still open."""
        return [
            name for (name,) in self._db.execute("SELECT vehicle FROM checkpoints WHERE on_trip")
        ]

    def visitors(self, today: int) -> list[str]:
        """The vehicles that were seen on one visit, long ago. Temporary ids are such.

        One that drove enough for a table of its own is given more than a year to come back.
        """
        days = [day for (day,) in self._db.execute(_FLEET_DAYS, [today, _VISIT_KEPT_DAYS])]
        if len(days) < _SHORT_VISIT_KEPT_DAYS:
            return []
        old = days[_SHORT_VISIT_KEPT_DAYS - 1]
        very_old = days[-1] if len(days) == _VISIT_KEPT_DAYS else -_ANY_DAY
        return [
            vehicle
            for vehicle, last in self._db.execute(_SEEN_BRIEFLY, [old, old * DAY_S]).fetchall()
            if last < very_old or Coverage.of(self.days(vehicle)).seconds < MATURE_S
        ]

    def replace_days(self, vehicle: str, days: Iterable[Day]) -> None:
        self.replace_rows(vehicle, map(_row_of, days))

    def day_rows(self, vehicle: str) -> list[DayRow]:
        """The days as they are stored."""
        rows = self._db.execute("SELECT * FROM days WHERE vehicle = ?", [vehicle])
        return [row[1:] for row in rows]

    def replace_rows(self, vehicle: str, rows: Iterable[DayRow]) -> None:
        self._db.execute("DELETE FROM days WHERE vehicle = ?", [vehicle])
        self._db.executemany(_ADD_DAY, ([vehicle, *row] for row in rows))

    def stored_vehicle(self, vehicle: str) -> StoredVehicle:
        return StoredVehicle(self.day_rows(vehicle), self.checkpoint(vehicle))

    def restore(self, vehicle: str, stored: StoredVehicle) -> None:
        self.replace_rows(vehicle, stored.days)
        if stored.checkpoint:
            self.save_checkpoint(vehicle, stored.checkpoint)

    def erase_driver(self, vehicle: str, driver: str) -> None:
        days = self.days(vehicle)
        erased = {day.number: day.coverage.intervals for day in days if day.driver == driver}
        kept = [day for day in days if day.driver != driver]
        for day in kept:
            day.coverage = _without(day.coverage, erased.get(day.number, []))
        self.replace_days(vehicle, kept)
        query = "UPDATE checkpoints SET driver = '' WHERE vehicle = ? AND driver = ?"
        self._db.execute(query, [vehicle, driver])

    def erase(self, vehicle: str) -> None:
        self.replace_days(vehicle, [])
        self._db.execute("DELETE FROM checkpoints WHERE vehicle = ?", [vehicle])


class SharedHistory(StoredHistory):
    """For a scan, which must not end a daemon's open trip or overwrite a later checkpoint."""

    def checkpoint(self, vehicle: str) -> Checkpoint | None:
        stored = super().checkpoint(vehicle)
        return None if stored and stored.on_trip else stored

    def save_checkpoint(self, vehicle: str, checkpoint: Checkpoint) -> None:
        stored = super().checkpoint(vehicle)
        if not stored or (not stored.on_trip and stored.t <= checkpoint.t):
            super().save_checkpoint(vehicle, checkpoint)


class FrozenHistory(SharedHistory):
    """For judging without learning."""

    def save_day(self, vehicle: str, day: Day) -> None:
        pass

    def save_checkpoint(self, vehicle: str, checkpoint: Checkpoint) -> None:
        pass
