"""Reads the times that envelopes and logs put around a message. NaN means that there is none."""

import math
import re
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from drivenorm.bsm import YEAR_2100
from drivenorm.formats.units import ITS_EPOCH

_CELL = re.compile(
    r"(?<![\w.:+-])(\d{10}(?:\d{3}){0,3}(?:\.\d+)?|\d{4}-\d\d-\d\d[T ][\d:.+Z-]{8,})(?![\w.:+-])"
)


def unix_time(stamp: Any) -> float:
    """From ISO 8601, a protobuf Timestamp, or a number whose size tells its unit."""
    try:
        if isinstance(stamp, dict):
            t = float(stamp.get("seconds", 0)) + float(stamp.get("nanos", 0)) / 1e9
        elif isinstance(stamp, str) and ":" in stamp:
            t = _spelled(stamp)
        else:
            t = float(stamp)
            t /= 1 if t < 1e11 else 1e3 if t < 1e14 else 1e6 if t < 1e17 else 1e9
    except (ValueError, TypeError, OverflowError):
        return math.nan
    # This also rules out the start of 1970, which ODE writes for "unknown".
    return t if ITS_EPOCH <= t < YEAR_2100 else math.nan


def first_time(*stamps: Any) -> float:
    for stamp in stamps:
        if stamp and not math.isnan(t := unix_time(stamp)):
            return t
    return math.nan


def logged_time(columns: str) -> float:
    """The first time among the other columns of a log's line."""
    return first_time(*_CELL.findall(columns))


def _spelled(text: str) -> float:
    stamp, _, zone = text.partition("[")  # Tampa's times end in [ET]
    time = datetime.fromisoformat(stamp.strip())
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo("America/New_York") if zone == "ET]" else UTC)
    return time.timestamp()
