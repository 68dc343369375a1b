"""Keeps one vehicle's day, limits and checkpoint in step with its history (Module 5)."""

import math

from drivenorm.engine.anomaly import checkpoint
from drivenorm.engine.anomaly.limits import MATURE_S, rolling_days
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.anomaly.table import merged, occupied
from drivenorm.engine.anomaly.vehicle import Vehicle
from drivenorm.engine.history import Checkpoint, Coverage, Day, History, day_number, day_start
from drivenorm.kernels.structs import Records, overwrite
from drivenorm.settings import Method


class Profile:
    """The Python side of one slot in the kernels' array."""

    def __init__(
        self, name: str, slot: Records, method: Method, history: History, now: float
    ) -> None:
        """`slot` is an empty array of no dimensions, which is filled from the history."""
        self.name, self.driver = name, ""
        self.vehicle: Vehicle = slot.reshape(1)[0].vehicle
        self._slot, self._method, self._history = slot, method, history
        self._day: int | None = None
        self._own_coverage = Coverage()  # of this driver's day
        self._all_coverage = Coverage()  # of the day's other drivers too
        self.vehicle.present, self.vehicle.heard_at = True, now
        self._has_checkpoint = False
        if stored := history.checkpoint(name):
            checkpoint.restore(slot, stored.record)
            self.driver, self._has_checkpoint = stored.driver, True
            shift = self.vehicle.memory.shift
            shift.signed_on_at = min(shift.signed_on_at, now)  # the clock may have been set back

    @property
    def progress(self) -> float:
        """How near the table is to being its own. A day counts in full once it is over."""
        driven = float(self.vehicle.history_s + self.vehicle.moving_s)
        return 1.0 if self.vehicle.mature else round(min(driven / MATURE_S, 0.99), 2)

    @property
    def latest_day(self) -> int:
        return day_number(self.vehicle.memory.sequence.latest, self._method.day_ends_at)

    def sign_on(self, driver: str, now: float, lapses: bool) -> None:
        """The caller ends the trip first, if this is another driver."""
        memory = self.vehicle.memory
        if driver != self.driver:
            self.save_day()
            self.driver, self._day = driver, None
            self.vehicle.span.learns, memory.pause_s = False, 0
        shift = memory.shift
        shift.lapses, shift.signed_on_at, shift.moved_at = lapses and bool(driver), now, math.nan
        self._has_checkpoint |= bool(driver)

    def enter(self, t: float) -> None:
        """Give the vehicle the span that `t` lies in, with that day's table and limits."""
        self._note_coverage()
        number = day_number(t, self._method.day_ends_at)
        if number != self._day:
            self.save_day()
            self._open_day(number)
        stretch = self._all_coverage.around(t)
        span = self.vehicle.span
        span.start = max(stretch.start, day_start(number, self._method.day_ends_at))
        span.end = min(stretch.end, day_start(number + 1, self._method.day_ends_at))
        span.learns = not stretch.covered
        span.open, span.first, span.last = True, t, t

    def save_day(self) -> None:
        self._note_coverage()
        if self._day is not None and self._own_coverage.intervals:
            table = occupied(self._slot["vehicle"]["today"])
            totals = float(self.vehicle.moving_s), float(self.vehicle.excess)
            day = Day(self._day, self.driver, table, self._own_coverage, *totals)
            self._history.save_day(self.name, day)

    def save_checkpoint(self) -> None:
        memory = self.vehicle.memory
        if self._has_checkpoint or memory.sequence.count or memory.sequence.holding:
            latest, on_trip = float(memory.sequence.latest), bool(memory.trip.open)
            saved = Checkpoint(latest, on_trip, self.driver, checkpoint.record_of(self._slot))
            self._history.save_checkpoint(self.name, saved)

    def _note_coverage(self) -> None:
        span = self.vehicle.span
        if span.learns:
            for coverage in (self._own_coverage, self._all_coverage):
                coverage.add(float(span.first), float(span.last))

    def _open_day(self, number: int) -> None:
        today = self._history.days(self.name, number, number)
        own = [day for day in today if day.driver == self.driver]
        self._day, self._own_coverage, self._all_coverage = number, *map(Coverage.of, (own, today))
        vehicle, arrays = self.vehicle, self._slot["vehicle"]
        overwrite(arrays["today"], merged(day.table for day in own))
        vehicle.moving_s, vehicle.excess = sum(d.moving_s for d in own), sum(d.excess for d in own)

        method, preset = self._method, PRESETS[self._method.preset]
        days = rolling_days(
            self._history, self.name, self.driver, number - 1, method.n_d, preset.least_history_s
        )
        limits = preset.limits(days, method)
        arrays["limits"], arrays["usual"] = limits.outlier, limits.usual
        vehicle.usual_rate, vehicle.history_s = limits.usual_rate, limits.history_s
        vehicle.mature = limits.mature
