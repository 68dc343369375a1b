"""Finds the pairs that may meet in each second, by sweeping their boxes within bands of ground."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np

from drivenorm.engine.conflict.earth import load
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Records, Struct
from drivenorm.study.conflicts.footprints import RATE, Footprint, Path

_BAND_M = 250.0
_PAIRS_AT_ONCE = 2**16


class Box(Struct):
    low: Annotated[Array[float], 3]
    high: Annotated[Array[float], 3]


class Segment(Struct):
    """One second of a path. Segments go on after its end, for as long as its trail counts."""

    path: int
    name: int
    second: int
    body: Box
    velocity: Box
    trail: Box
    reach: Box  # the trail, and all that the body covers up to the horizon


class Entry(Struct):
    """A segment in one of the bands that it reaches."""

    segment: int
    second: int
    band: int
    begins: bool  # this is the first of its bands
    low: float
    high: float


class Pair(Struct):
    a: int  # the path with the lower name
    b: int
    second: int
    closing: bool
    a_on_trail: bool
    b_on_trail: bool


def near_pairs(
    paths: Records, footprints: Records, seconds: range, horizon: float, lags: int
) -> Iterator[Records]:
    """Those that may collide within `horizon`, or touch where the other was within `lags` ticks."""
    owners, times = _spread(
        np.maximum(paths["first"] // RATE, seconds.start),
        np.minimum((paths["last"] + lags) // RATE, seconds.stop - 1),
    )
    if not len(owners):
        return
    segments = np.zeros(len(owners), Segment.dtype)
    segments["path"], segments["name"], segments["second"] = (owners, paths["name"][owners], times)
    _bound(segments, paths, footprints, horizon, lags)
    sample = footprints[:: len(footprints) // 64 + 1]
    level = [(sample["ahead"][axis] ** 2 + sample["right"][axis] ** 2).sum() for axis in "xyz"]
    entries = _entries(segments, *np.argsort(level)[1:])  # leave out the axis nearest to vertical
    pairs, done = np.zeros(_PAIRS_AT_ONCE + len(entries), Pair.dtype), 0
    while done < len(entries):
        done, count = _sweep(entries, done, segments, horizon, pairs)
        yield pairs[:count]


def _spread(first: Records, last: Records) -> tuple[Records, Records]:
    """Every whole number in each range, after the place of its range."""
    counts = np.maximum(last - first + 1, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (first - np.cumsum(counts) + counts)[owners]


def _entries(segments: Records, across: int, along: int) -> Records:
    low, high = segments["reach"]["low"], segments["reach"]["high"]
    first, last = ((side[:, across] // _BAND_M).astype(np.int64) for side in (low, high))
    owners, bands = _spread(first, last)
    entries = np.zeros(len(owners), Entry.dtype)
    entries["segment"], entries["second"] = owners, segments["second"][owners]
    entries["band"], entries["begins"] = bands, bands == first[owners]
    entries["low"], entries["high"] = low[owners, along], high[owners, along]
    return entries.take(np.lexsort((entries["low"], bands, entries["second"])))


@helper
def _cover(box: Box, axis: int, middle: float, margin: float) -> None:
    box.low[axis] = min(box.low[axis], middle - margin)
    box.high[axis] = max(box.high[axis], middle + margin)


@kernel
def _bound(
    segments: Array[Segment],
    paths: Array[Path],
    footprints: Array[Footprint],
    horizon: float,
    lags: int,
) -> None:
    for segment in segments:
        path, start = paths[segment.path], segment.second * RATE
        for box in (segment.body, segment.velocity, segment.trail, segment.reach):
            for axis in range(3):
                box.low[axis], box.high[axis] = math.inf, -math.inf
        for tick in range(max(start - lags, path.first), min(start + RATE, path.last + 1)):
            footprint = footprints[path.base + tick]
            centre, ahead, right = (
                load(footprint.centre),
                load(footprint.ahead),
                load(footprint.right),
            )
            for axis in range(3):
                half = (
                    abs(ahead[axis]) * footprint.half_length
                    + abs(right[axis]) * footprint.half_width
                )
                _cover(segment.trail, axis, centre[axis], half)
                if tick >= start:
                    velocity = ahead[axis] * footprint.speed
                    _cover(segment.body, axis, centre[axis], half)
                    _cover(segment.velocity, axis, velocity, 0.0)
                    _cover(segment.reach, axis, centre[axis] + velocity * horizon, half)
        for axis in range(3):
            _cover(segment.reach, axis, segment.trail.low[axis], 0.0)
            _cover(segment.reach, axis, segment.trail.high[axis], 0.0)


@helper
def _overlap(a: Box, b: Box) -> bool:
    apart = False
    for axis in range(3):
        apart |= a.low[axis] > b.high[axis] or b.low[axis] > a.high[axis]
    return not apart


@helper
def _can_reach(a: Segment, b: Segment, horizon: float) -> bool:
    """Whether `a` can make up, on every axis, what it is short of `b`."""
    short = False
    for axis in range(3):
        closing = max(a.velocity.high[axis] - b.velocity.low[axis], 0.0)
        short |= b.body.low[axis] - a.body.high[axis] > closing * horizon
    return not short


@kernel
def _sweep(
    entries: Array[Entry], start: int, segments: Array[Segment], horizon: float, pairs: Array[Pair]
) -> tuple[int, int]:
    """Returns how many entries are done, and how many pairs it wrote."""
    count = 0
    for row in range(start, len(entries)):
        if count >= _PAIRS_AT_ONCE:
            return row, count
        entry = entries[row]
        for later in range(row + 1, len(entries)):
            other = entries[later]
            if other.second != entry.second or other.band != entry.band or other.low > entry.high:
                break
            if not (entry.begins or other.begins):  # they were paired in an earlier band
                continue
            a, b = segments[entry.segment], segments[other.segment]
            if a.name == b.name or not _overlap(a.reach, b.reach):
                continue
            if a.name > b.name:
                a, b = b, a
            pair = pairs[count]
            pair.a, pair.b, pair.second = a.path, b.path, entry.second
            pair.closing = _can_reach(a, b, horizon) and _can_reach(b, a, horizon)
            pair.a_on_trail, pair.b_on_trail = _overlap(a.body, b.trail), _overlap(b.body, a.trail)
            count += pair.closing or pair.a_on_trail or pair.b_on_trail
    return len(entries), count
