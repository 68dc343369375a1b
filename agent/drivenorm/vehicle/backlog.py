"""Input that waits for the runner, so that the link is still read while a fleet changes its day.

A broker drops what a subscriber does not read in time, and we could not count those messages.
"""

from collections import deque
from collections.abc import Iterator

from drivenorm.bsm import Batch
from drivenorm.engine.sign_ons import SignOn

_SPARE_FOR_SIGN_ONS = 50_000
# Rows that the runner gets at once. In a fleet, each could be a vehicle to be read from disk.
_FLEET_SLICE, _VEHICLE_SLICE = 128, 1024


class Backlog:
    def __init__(self, max_rows: int, *, one_vehicle: bool = False) -> None:
        self.dropped = 0
        self._slice = _VEHICLE_SLICE if one_vehicle else _FLEET_SLICE
        self._waiting: deque[tuple[Batch | SignOn, float]] = deque()
        self._rows, self._max_rows = 0, max_rows

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, item: Batch | SignOn, now: float) -> None:
        # After a lost sign-on, the rest of a trip would be learned as the last driver's.
        room = self._max_rows + (0 if isinstance(item, Batch) else _SPARE_FOR_SIGN_ONS)
        if self._rows + _size(item) > room:
            self.dropped += _size(item)
        else:
            self._rows += _size(item)
            self._waiting.append((item, now))

    def take(self) -> Iterator[tuple[Batch | SignOn, float]]:
        """Small items and when they arrived, for as long as the caller goes on asking."""
        while self._waiting:
            item, arrived = self._waiting.popleft()
            if isinstance(item, Batch) and len(item) > self._slice:
                self._waiting.appendleft((item[self._slice :], arrived))
                item = item[: self._slice]
            self._rows -= _size(item)
            yield item, arrived

    def caught_up_to(self, now: float) -> float:
        """The time up to which all input has been taken: a vehicle that waits here is not quiet."""
        return self._waiting[0][1] if self._waiting else now


def _size(item: Batch | SignOn) -> int:
    return len(item) if isinstance(item, Batch) else 1
