"""Tells the two passes of the hour that daylight saving repeats apart, by the order of the rows."""

import functools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from drivenorm.bsm import YEAR_2100
from drivenorm.kernels.structs import Floats, Indices, Mask

LATER = "later"  # a column with the second reading of a time that has two; `t` has the first
_HOUR_S = 3600
_LATE_S = 5.0  # a shorter step back is only a late row
_LONGEST_STEP_S = 60.0
_MAX_HELD_ROWS = 2**21


def settle_repeated_hour(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Frames with such times are held until one without them comes, as later rows may decide."""
    before: list[pl.DataFrame] = []
    held: list[pl.DataFrame] = []
    for frame in frames:
        if held or LATER in frame:
            held.append(frame)
            if LATER in frame and sum(map(len, held)) < _MAX_HELD_ROWS:
                continue
            frame, held = _settle(before, held), []
        before = [frame] if frame.height else before
        yield frame
    if held:
        yield _settle(before, held)


def _settle(before: list[pl.DataFrame], held: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat([*before, *held], how="diagonal_relaxed")
    first, second = rows["t"].to_numpy(), rows[LATER].to_numpy()
    t, twice = first.copy(), ~np.isnan(second)
    # In a log of many vehicles at once, the others tell when a vehicle's hour was.
    senders = rows["sender"].filter(twice)
    by_file = np.zeros(len(t), bool)
    if senders.rle().len() > 2 * senders.n_unique():
        steps_back = np.diff(first[twice], prepend=-np.inf) < -_LATE_S
        by_file[twice] = np.cumsum(steps_back) > 0 if steps_back.sum() == 1 else False
    for own in rows.select("sender").with_row_index().group_by("sender").agg("index")["index"]:
        places = own.to_numpy().astype(np.intp)
        if twice[places].any():
            later = places[_second_pass(first[places], second[places], by_file[places])]
            t[later] = second[later]
    return rows.with_columns(t=t).drop(LATER).slice(sum(map(len, before)))


def _second_pass(first: Floats, second: Floats, by_file: Mask) -> Indices:
    """Which of one vehicle's rows come after the clocks went back."""
    steps = np.diff(first)
    if (steps < 0).sum() > (steps > 0).sum() + 1:  # newest first
        flipped = _second_pass(first[::-1], second[::-1], np.zeros_like(by_file))
        return len(first) - 1 - flipped
    twice = np.flatnonzero(~np.isnan(second))
    found = [twice[:0]]
    for run in np.split(twice, np.flatnonzero(np.abs(np.diff(first[twice])) > _HOUR_S) + 1):
        start, end = run[0], run[-1]
        if len(back := np.flatnonzero(np.diff(first[run]) < -_LATE_S)):
            found.append(run[back[0] + 1 :])
            continue
        # The vehicle drove in only one of the passes: the one that adjoins its other rows.
        gap_before = abs(first[start] - first[start - 1]) if start else np.inf
        gap_after = abs(first[end + 1] - second[end]) if end + 1 < len(first) else np.inf
        if by_file[start] or gap_after < min(gap_before, _HOUR_S):
            found.append(run)
    return np.concatenate(found)


def clocks_going_back(frame: pl.DataFrame) -> list[int]:
    """The rows at which a vehicle's time, read as UTC, steps back just as some zone's does."""
    t = pl.col("t")
    step = t.diff().over("sender") + _HOUR_S
    rows = frame.select("sender", "t").with_row_index()
    rows = rows.filter(step.is_between(0, _LONGEST_STEP_S), t.is_between(0, YEAR_2100))
    return [row for row, at in rows["index", "t"].rows() if _is_repeated(at // _HOUR_S)]


@functools.lru_cache(2**10)
def _is_repeated(hour: float) -> bool:
    moment = datetime.fromtimestamp((hour + 0.75) * _HOUR_S, UTC)
    local = (moment.replace(tzinfo=zone) for zone in _zones())
    return any(time.timestamp() < time.replace(fold=1).timestamp() for time in local)


@functools.cache
def _zones() -> list[ZoneInfo]:
    return list(map(ZoneInfo, available_timezones()))
