"""Input that waits for the engine, so that the link is still read while a fleet changes its day.

A broker drops what a subscriber does not read in time, and nobody could count those.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator

from drivenorm.bsm import Batch
from drivenorm.vehicle.intake import SignOn

MAX_ROWS = 1_000_000
_SPARE_FOR_SIGN_ONS = 50_000
_SLICE = 128  # rows; each could be a vehicle that has to be read from disk


class Backlog:
    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: deque[tuple[Batch | SignOn, float]] = deque()
        self._rows = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, items: Iterable[Batch | SignOn], now: float) -> None:
        for item in items:
            # After a lost sign-on, the rest of a trip would be learned as the last driver's.
            room = MAX_ROWS if isinstance(item, Batch) else MAX_ROWS + _SPARE_FOR_SIGN_ONS
            if self._rows + _size(item) > room:
                self.dropped += _size(item)
            else:
                self._rows += _size(item)
                self._waiting.append((item, now))

    def take(self, until: float) -> Iterator[tuple[Batch | SignOn, float]]:
        """Items and when they arrived: at least one, and more until that monotonic time."""
        while self._waiting:
            item, arrived = self._waiting.popleft()
            if isinstance(item, Batch) and len(item) > _SLICE:
                self._waiting.appendleft((item[_SLICE:], arrived))
                item = item[:_SLICE]
            self._rows -= _size(item)
            yield item, arrived
            if time.monotonic() >= until:
                return

    def clock(self, now: float) -> float:
        """The time up to which all input has been taken: a vehicle that waits here is not quiet."""
        return self._waiting[0][1] if self._waiting else now


def _size(item: Batch | SignOn) -> int:
    return len(item) if isinstance(item, Batch) else 1
