"""Keeps one vehicle's day, limits and memory in step with its history (the paper's Module 5)."""

import functools
import json
import math
import zlib
from typing import Any

import numpy as np

from drivenorm.engine.anomaly.limits import MATURE_S, norms_of, window_of
from drivenorm.engine.anomaly.table import merged, occupied
from drivenorm.engine.anomaly.vehicle import Memory, Vehicle
from drivenorm.engine.history import Bookmark, Coverage, Day, History, day_number, day_start
from drivenorm.kernels.structs import Records, overwrite
from drivenorm.settings import Method


class Profile:
    """The Python side of one slot in the kernels' array of vehicles."""

    def __init__(self, name: str, slot: Records, method: Method, history: History) -> None:
        self.name = name
        self.driver = self.last_key = ""
        self._slot = slot  # an array of one
        self._vehicle: Vehicle = slot[0]
        self._method = method
        self._history = history
        self._day: int | None = None
        self._coverage = Coverage()

    @property
    def progress(self) -> float:
        """How near the table is to being its own. A day counts in full once it is over."""
        driven = float(self._vehicle.history_s + self._vehicle.moving_s)
        return 1.0 if self._vehicle.mature else round(min(driven / MATURE_S, 0.99), 2)

    def resume(self) -> None:
        if bookmark := self._history.bookmark(self.name):
            layout, _, content = zlib.decompress(bookmark.memory).partition(b"\n")
            _carry_over(self._slot["memory"], np.frombuffer(content, _dtype(layout)))
            self.driver, self.last_key = bookmark.driver, bookmark.last_key
            self._vehicle.key_lapses = bool(self.driver)

    def sign_on(self, driver: str, now: float, lapses: bool) -> None:
        """A change of driver must follow the end of the trip."""
        if driver != self.driver:
            self.save_day()
            self._day = None
            self._vehicle.span.learns = False
            self._vehicle.memory.pause_s = 0
        self.driver, self.last_key = driver, driver or self.last_key
        self._vehicle.key_lapses = lapses and bool(driver)
        self._vehicle.signed_on_at, self._vehicle.memory.moved_at = now, math.nan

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
            totals = float(self._vehicle.moving_s), float(self._vehicle.excess)
            day = Day(self._day, self.driver, table, self._coverage, *totals)
            self._history.save_day(self.name, day)

    def save_bookmark(self) -> None:
        memory = self._vehicle.memory
        if memory.sequence.count or memory.sequence.holding:
            content = zlib.compress(_LAYOUT + b"\n" + self._slot["memory"].tobytes(), level=1)
            # After a restart nobody could tell how long an unused key has lain there.
            driver = self.driver if self._vehicle.key_lapses and memory.moved_at > 0 else ""
            bookmark = Bookmark(
                memory.sequence.latest, bool(memory.trip.open), content, driver, self.last_key
            )
            self._history.save_bookmark(self.name, bookmark)

    def _note_coverage(self) -> None:
        span = self._vehicle.span
        if span.learns:
            self._coverage.add(float(span.first), float(span.last))

    def _open_day(self, number: int) -> None:
        self._day = number
        self._coverage = Coverage()
        today = self._history.days(self.name, number, number)
        for interval in (interval for day in today for interval in day.coverage.intervals):
            self._coverage.add(*interval)  # whoever drove then, it must not be learned twice
        own = [day for day in today if day.driver == self.driver]
        vehicle = self._vehicle
        overwrite(self._slot["today"][0], merged(day.table for day in own))
        vehicle.moving_s, vehicle.excess = sum(d.moving_s for d in own), sum(d.excess for d in own)

        window = window_of(self._history, self.name, self.driver, number - 1, self._method)
        norms = norms_of(window, self._method)
        self._slot["limits"], self._slot["usual"] = norms.limits, norms.usual
        vehicle.usual_rate, vehicle.history_s = norms.usual_rate, norms.history_s
        vehicle.mature = norms.mature


_LAYOUT = json.dumps(np.lib.format.dtype_to_descr(Memory.dtype)).encode()


def _carry_over(new: Records, old: Records) -> None:
    """Copy the fields that still have their name and shape. The others start afresh."""
    if new.dtype == old.dtype or not new.dtype.names:
        new[...] = old
        return
    for name in set(new.dtype.names) & set(old.dtype.names or ()):
        if new[name].shape == old[name].shape:
            _carry_over(new[name], old[name])


@functools.cache
def _dtype(layout: bytes) -> np.dtype[Any]:
    """The layout that a memory was stored in, which may be an earlier release's."""
    return np.lib.format.descr_to_dtype(json.loads(layout))
