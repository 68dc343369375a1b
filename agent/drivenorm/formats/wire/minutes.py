"""Rebuilds full times from secMark, which gives only the second within the minute."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from drivenorm.formats.wire.decoded import Decoded

FRESH_S = 20.0
_MAX_STREAMS = 100_000


class Minutes:
    """Takes the minute from a message's envelope; else from the message before it; else the clock.

    Following the stream, not the clock, keeps time steady when the two are 30 s apart, and in a
    replay at any speed.
    """

    def __init__(self) -> None:
        self._latest: dict[Hashable, tuple[float, float]] = {}  # message time and clock, by stream
        self._any = (math.nan, math.nan)
        self.dated = 0  # messages that have had no minute but the clock's

    def complete(self, decoded: Decoded, streams: Sequence[Hashable], clock: float) -> None:
        """Fill in `t`, in place. `streams` names the stream of each row."""
        t, marks = decoded.values[:, 0], decoded.sec_marks
        marked = ~np.isnan(marks)
        if not marked.any():
            return
        t[marked] = np.round((t - marks) / 60)[marked] * 60 + marks[marked]
        if len(self._latest) > _MAX_STREAMS:
            self._latest.clear()
        rows = np.flatnonzero(marked & np.isnan(t))
        times = []
        for row, mark in zip(rows.tolist(), marks[rows].tolist(), strict=True):
            near, heard_at = self._latest.get(streams[row], self._any)
            if not abs(clock - heard_at) <= FRESH_S:
                near = self._any[0] if abs(clock - self._any[1]) <= FRESH_S else clock
            times.append(round((near - mark) / 60) * 60 + mark)
            self._latest[streams[row]] = self._any = (times[-1], clock)
        t[rows] = times
        self.dated += len(times)
