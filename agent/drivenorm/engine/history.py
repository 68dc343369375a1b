"""Day summaries and checkpoints, and the interface to wherever they are kept."""

import bisect
import datetime
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

from drivenorm.clock import DAY_S
from drivenorm.kernels.structs import Records

_EPOCH = datetime.date(1970, 1, 1)


def day_number(t: float, day_ends_at: float) -> int:
    return int((t - round(day_ends_at * 3600)) // DAY_S)


def day_start(number: int, day_ends_at: float) -> float:
    return number * DAY_S + round(day_ends_at * 3600)


def date_of(number: int) -> datetime.date:
    """The UTC date on which a day starts."""
    return _EPOCH + datetime.timedelta(number)


def number_of(date: datetime.date) -> int:
    return (date - _EPOCH).days


class Stretch(NamedTuple):
    """A half-open span of time that is either all covered or all new."""

    start: float
    end: float
    covered: bool


@dataclass(slots=True)
class Coverage:
    """The closed intervals that a summary was learned from, sorted and disjoint."""

    intervals: list[tuple[float, float]] = field(default_factory=list)

    @classmethod
    def of(cls, days: Iterable["Day"]) -> Self:
        coverage = cls()
        for interval in (interval for day in days for interval in day.coverage.intervals):
            coverage.add(*interval)
        return coverage

    @property
    def seconds(self) -> float:
        return sum(last - first for first, last in self.intervals)

    def add(self, first: float, last: float) -> None:
        lower = bisect.bisect_left(self.intervals, first, key=lambda interval: interval[1])
        upper = bisect.bisect_right(self.intervals, last, key=lambda interval: interval[0])
        if lower < upper:
            first, last = (
                min(first, self.intervals[lower][0]),
                max(last, self.intervals[upper - 1][1]),
            )
        self.intervals[lower:upper] = [(first, last)]

    def around(self, t: float) -> Stretch:
        after = bisect.bisect_right(self.intervals, t, key=lambda interval: interval[0])
        first, last = self.intervals[after - 1] if after else (-math.inf, -math.inf)
        just_past = math.nextafter(last, math.inf)
        if t <= last:
            return Stretch(first, just_past, covered=True)
        end = self.intervals[after][0] if after < len(self.intervals) else math.inf
        return Stretch(just_past, end, covered=False)


@dataclass(slots=True)
class Day:
    """What one vehicle did on one day, under one driver. The empty key is nobody known."""

    number: int
    driver: str
    table: Records
    coverage: Coverage = field(default_factory=Coverage)
    moving_s: float = 0.0  # these two are the default detector's
    excess: float = 0.0

    def copy(self) -> "Day":
        return replace(self, table=self.table.copy(), coverage=Coverage([*self.coverage.intervals]))


class Checkpoint(NamedTuple):
    """Where a vehicle's stream stood, so that a restart goes on from there."""

    t: float  # of the latest message; 0 if there was none
    on_trip: bool
    driver: str
    record: bytes  # see anomaly/checkpoint.py


class History(Protocol):
    """What the engine remembers between days and between runs."""

    def days(self, vehicle: str, first: int, last: int) -> list[Day]: ...
    def save_day(self, vehicle: str, day: Day) -> None: ...
    def checkpoint(self, vehicle: str) -> Checkpoint | None: ...
    def save_checkpoint(self, vehicle: str, checkpoint: Checkpoint) -> None: ...
    def on_trip(self) -> list[str]: ...
    def visitors(self, today: int) -> list[str]: ...
    def erase(self, vehicle: str) -> None: ...
