"""Keeps one vehicle's day, limits and memory in step with its history (the paper's Module 5)."""

import functools
import json
import zlib
from typing import Any

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from drivenorm.anomaly.days import Bookmark, Coverage, Day, History, day_number, day_start
from drivenorm.anomaly.table import merged, occupied, outlier_limits
from drivenorm.anomaly.vehicle import Memory, Vehicle
from drivenorm.settings import Method
from drivenorm.structs import Records


class Profile:
    """The Python side of one slot in the kernels' array of vehicles."""

    def __init__(self, name: str, slot: Records, method: Method, history: History) -> None:
        self.name = name
        self._slot = slot  # an array of one
        self._vehicle: Vehicle = slot[0]
        self._method = method
        self._history = history
        self._day: int | None = None
        self._coverage = Coverage()

    def resume(self) -> None:
        if bookmark := self._history.bookmark(self.name):
            layout, _, content = zlib.decompress(bookmark.memory).partition(b"\n")
            assign_fields_by_name(self._slot["memory"], np.frombuffer(content, _dtype(layout)))

    def enter(self, t: float) -> None:
        """Give the vehicle the span that `t` lies in, with that day's table and limits."""
        self._note_coverage()
        number = day_number(t, self._method.day_ends_at)
        if number != self._day:
            self.save_day()
            self._open_day(number)
        stretch = self._coverage.around(t)
        span = self._vehicle.span
        span.start = max(stretch.start, day_start(number, self._method.day_ends_at))
        span.end = min(stretch.end, day_start(number + 1, self._method.day_ends_at))
        span.learns = not stretch.covered
        span.open, span.first, span.last = True, t, t

    def save_day(self) -> None:
        self._note_coverage()
        if self._day is not None and self._coverage.intervals:
            table = occupied(self._slot["today"][0])
            self._history.save_day(self.name, Day(self._day, table, self._coverage))

    def save_bookmark(self) -> None:
        memory = self._vehicle.memory
        if memory.sequence.count or memory.sequence.holding:
            content = zlib.compress(_LAYOUT + b"\n" + self._slot["memory"].tobytes(), level=1)
            bookmark = Bookmark(memory.sequence.latest, bool(memory.trip.open), content)
            self._history.save_bookmark(self.name, bookmark)

    def _note_coverage(self) -> None:
        span = self._vehicle.span
        if span.learns:
            self._coverage.add(float(span.first), float(span.last))

    def _open_day(self, number: int) -> None:
        days = self._history.days(self.name, number - self._method.n_d, number)
        today = [day for day in days if day.number == number]
        window = merged(day.table for day in days if day.number < number)
        limits = outlier_limits(window, self._method.n_std)
        self._day = number
        self._coverage = today[0].coverage if today else Coverage()
        self._slot["today"] = merged(day.table for day in today)
        self._slot["limits"] = limits
        self._vehicle.has_limits = not np.isnan(limits).all()


_LAYOUT = json.dumps(np.lib.format.dtype_to_descr(Memory.dtype)).encode()


@functools.cache
def _dtype(layout: bytes) -> np.dtype[Any]:
    """The layout that a memory was stored in, which may be an earlier release's."""
    return np.lib.format.descr_to_dtype(json.loads(layout))
