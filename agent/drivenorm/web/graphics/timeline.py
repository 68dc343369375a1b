"""Lays out a day's minutes for the time line. The template draws it, so that it can hold links."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

from drivenorm.cloud.store.trips import StoredMinute, minute_of
from drivenorm.settings import SPEED_UNITS
from drivenorm.web.periods import local

_HOUR_S = 3600
_MAX_TICKS = 6
_TICK_MINUTES = (10, 20, 30, 60, 120, 180, 240, 360)
_COLUMNS = 120  # that can be clicked
_TOP_ACCELERATION = 12  # in m/s². An impact is cut off here, or it would flatten all else.


class Panel(NamedTuple):
    """SVG paths, in minutes from the left and percent from the top."""

    title: str
    top: int  # the value at the upper edge
    bars: str
    beyond: str = ""  # the bars that pass their limit
    limits: str = ""


class Timeline:
    """Spans the whole hours in which something happened, by elapsed time and not by the clock."""

    def __init__(self, day: tuple[float, float], times: Sequence[float], zone: ZoneInfo) -> None:
        first, last = map(minute_of, day)
        hours = [int(max(min(t, last - 1) - first, 0) // _HOUR_S) for t in times]
        self.start = first + min(hours) * _HOUR_S
        self.end = min(first + (max(hours) + 1) * _HOUR_S, last)
        self.width, self._zone = (self.end - self.start) // 60, zone

    def percent(self, t: float) -> float:
        return round(min(max((t - self.start) / (self.end - self.start), 0), 1) * 100, 2)

    @property
    def ticks(self) -> list[int]:
        step = next(step for step in _TICK_MINUTES if self.width <= step * _MAX_TICKS)
        clocks = ((t, local(t, self._zone)) for t in range(self.start, self.end, 60))
        return [t for t, clock in clocks if (clock.hour * 60 + clock.minute) % step == 0]

    @property
    def columns(self) -> range:
        return range(self.start, self.end, 60 * math.ceil(self.width / _COLUMNS))

    def panels(self, minutes: Sequence[StoredMinute], speed_unit: str) -> list[Panel]:
        per_unit = SPEED_UNITS[speed_unit]
        speed = [(m.start, m.speed / per_unit) for m in minutes if m.speed is not None]
        braking = [(m.start, m.braking) for m in minutes if m.braking is not None]
        beyond = [(m.start, m.braking or 0) for m in minutes if m.is_beyond_limit]
        limits = [(m.start, m.braking_limit) for m in minutes if m.braking_limit is not None]
        turning = [(m.start, m.turning) for m in minutes if m.turning is not None]
        fastest = _above(speed, 10)
        hardest, sharpest = (
            min(_above(values, 2), _TOP_ACCELERATION) for values in (braking + limits, turning)
        )
        return [
            Panel(f"Highest speed, {speed_unit}", fastest, self._bars(speed, fastest)),
            Panel(
                "Hardest braking, m/s²",
                hardest,
                self._bars(braking, hardest),
                self._bars(beyond, hardest),
                "".join(f"M{x} {y}h1" for x, y in self._points(limits, hardest)),
            ),
            Panel("Hardest turning, m/s²", sharpest, self._bars(turning, sharpest)),
        ]

    def _bars(self, values: Iterable[tuple[int, float]], top: int) -> str:
        return "".join(f"M{x} 100V{y}h1V100z" for x, y in self._points(values, top))

    def _points(self, values: Iterable[tuple[int, float]], top: int) -> list[tuple[int, float]]:
        return [
            ((t - self.start) // 60, round(100 - 100 * min(value / top, 1), 1))
            for t, value in values
        ]


def _above(values: Iterable[tuple[int, float]], step: int) -> int:
    """The next multiple of `step` above every value."""
    return step * (int(max((value for _, value in values), default=0) // step) + 1)
