"""Cuts streams into windows of even 10 Hz frames, for the vehicle and for training alike.

The first window starts with a stream's first sample, and the rest follow back to back. After a
gap a new window starts.
"""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from drivenorm.bsm import Motion
from drivenorm.engine.risk.measures import MIN_DISTANCE_M, RATE, speed_variation, total
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Floats, Ints, Records, Struct

MAX_GAP_S = 2.0  # shorter gaps are filled by linear interpolation
ON_TIME_S = 0.005  # a sample up to this long before a frame counts as that frame's
_LATE_S = 5.0  # if time jumps back by more than this, the stream starts again
_MAX_FINISHED = 64  # finished windows that one call of the kernel can return


class _Cursor(Struct):
    open: bool
    start: float
    filled: int
    t: float  # `t`, `speed` and `ax` are those of the latest sample
    speed: float
    ax: float


class Window(Struct):
    slot: int
    start: float
    t: float  # of the sample that completed it
    mor3: float


class _Finished(Struct):
    count: int
    windows: Annotated[Array[Window], _MAX_FINISHED]


class _Streams(NamedTuple):
    cursors: Records
    series: Floats  # slots × (speed, acceleration) × frames
    finished_series: Floats


class WindowCutter:
    def __init__(self, frames: int, capacity: int) -> None:
        series = (np.zeros((count, 2, frames)) for count in (capacity, _MAX_FINISHED))
        self._streams, self._finished = _Streams(_Cursor.zeros(capacity), *series), _Finished.new()

    def cut(self, slots: Ints, rows: Records) -> Iterator[tuple[Records, Floats]]:
        """The windows that the rows complete, with their series. A negative slot is left out."""
        finished, done = self._finished, 0
        while True:
            finished.count = 0
            done = _cut(self._streams, slots, rows, done, finished)
            if count := finished.count:
                yield (
                    np.array(finished.windows[:count]),
                    self._streams.finished_series[:count].copy(),
                )
            if done == len(rows):
                return

    def forget(self, slot: int) -> None:
        self._streams.cursors["open"][slot] = False


@kernel
def _cut(
    streams: _Streams, slots: Array[int], rows: Array[Motion], first: int, finished: _Finished
) -> int:
    for i in range(first, len(rows)):
        if finished.count == _MAX_FINISHED:
            return i
        if slots[i] >= 0 and not math.isnan(rows[i].speed):
            _add_sample(streams, slots[i], rows[i], finished)
    return len(rows)


@helper
def _add_sample(streams: _Streams, slot: int, now: Motion, finished: _Finished) -> None:
    cursor: _Cursor = streams.cursors[slot]
    step, ax = now.t - cursor.t, now.ax
    if not (cursor.open and -_LATE_S <= step <= MAX_GAP_S):
        cursor.open, cursor.start, cursor.filled = True, now.t, 0
        cursor.speed, cursor.ax, step = now.speed, 0.0, 1 / RATE
    elif step <= 0:
        return
    if math.isnan(ax):
        ax = (now.speed - cursor.speed) / step
    series = streams.series[slot]
    while cursor.start + cursor.filled / RATE <= now.t + ON_TIME_S:
        back = max(now.t - cursor.start - cursor.filled / RATE, 0) / step
        series[0, cursor.filled] = now.speed + back * (cursor.speed - now.speed)
        series[1, cursor.filled] = ax + back * (cursor.ax - ax)
        cursor.filled += 1
        if cursor.filled == series.shape[1]:
            _finish(streams, slot, now.t, finished)
            cursor.start, cursor.filled = cursor.start + cursor.filled / RATE, 0
    cursor.t, cursor.speed, cursor.ax = now.t, now.speed, ax


@helper
def _finish(streams: _Streams, slot: int, t: float, finished: _Finished) -> None:
    series = streams.series[slot]
    if total(series[0]) / RATE < MIN_DISTANCE_M:
        return
    window = finished.windows[finished.count]
    window.slot, window.start, window.t = slot, streams.cursors[slot].start, t
    window.mor3 = speed_variation(series[0])
    for channel in range(2):
        for frame in range(series.shape[1]):
            streams.finished_series[finished.count, channel, frame] = series[channel, frame]
    finished.count += 1
