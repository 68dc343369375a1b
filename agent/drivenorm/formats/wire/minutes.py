"""Rebuilds full times from secMark, which gives only the second within the minute."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from drivenorm.formats.wire.decoded import Decoded

FRESH_S = 20.0  # after a longer silence, the minute comes from the clock again
_MAX_STREAMS = 100_000


class Minutes:
    """Takes the minute from the envelope, or else the previous message, or else the clock.

    The previous message comes before the clock so that times do not jump by a minute when the
    clock is about 30 s off, or when a recording is replayed at another speed.
    """

    def __init__(self) -> None:
        self._latest: dict[Hashable, tuple[float, float]] = {}  # message time and clock, by stream
        self._any = (math.nan, math.nan)  # the same, for the latest message of any stream
        self.dated = 0  # how many messages had no envelope, and so depend on the clock

    def complete(self, decoded: Decoded, streams: Sequence[Hashable], clock: float) -> None:
        """Fill in `t`, in place. `streams` names the stream of each row."""
        t, sec_marks = decoded.values[:, 0], decoded.sec_marks
        inexact = ~np.isnan(sec_marks)
        if not inexact.any():
            return
        t[inexact] = np.round((t - sec_marks) / 60)[inexact] * 60 + sec_marks[inexact]
        if len(self._latest) > _MAX_STREAMS:
            self._latest.clear()
        rows = np.flatnonzero(inexact & np.isnan(t))
        times = []
        for row, sec_mark in zip(rows.tolist(), sec_marks[rows].tolist(), strict=True):
            near, heard_at = self._latest.get(streams[row], self._any)
            if not abs(clock - heard_at) <= FRESH_S:
                near = self._any[0] if abs(clock - self._any[1]) <= FRESH_S else clock
            times.append(round((near - sec_mark) / 60) * 60 + sec_mark)
            self._latest[streams[row]] = self._any = (times[-1], clock)
        t[rows] = times
        self.dated += len(times)
