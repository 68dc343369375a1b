"""Periods of whole days in the operator's time zone."""

import datetime
import math
from zoneinfo import ZoneInfo

_MAX_STEPS = 31


def midnight(day: datetime.date, zone: ZoneInfo) -> float:
    return datetime.datetime.combine(day, datetime.time(), zone).timestamp()


def local(t: float, zone: ZoneInfo) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(t, zone)


def steps(start: float, end: float, zone: ZoneInfo) -> list[tuple[datetime.date, float, float]]:
    """Split a period into days, or into weeks if it is long. Each is (first day, start, end)."""
    first, last = local(start, zone).date(), local(max(end - 1, start), zone).date()
    days = (last - first).days + 1
    step = datetime.timedelta(1 if days <= _MAX_STEPS else 7 * math.ceil(days / 7 / _MAX_STEPS))
    firsts = [first + number * step for number in range(math.ceil(days / step.days))]
    return [(d, max(midnight(d, zone), start), min(midnight(d + step, zone), end)) for d in firsts]


def days_before(now: float, days: int, zone: ZoneInfo) -> tuple[float, float]:
    today = local(now, zone).date()
    return midnight(today - datetime.timedelta(days), zone), midnight(today, zone)
