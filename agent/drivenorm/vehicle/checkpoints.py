"""Decides when each vehicle in memory is saved."""

from collections import OrderedDict

SAVE_EVERY_S = 45.0
_MOST_AT_ONCE = 150  # a fleet that came or went all at once must not stall the input all at once


class Checkpoints:
    def __init__(self) -> None:
        self._due: OrderedDict[str, float] = OrderedDict()  # in order of time
        self._last: set[str] = set()

    def schedule(self, vehicle: str, now: float) -> None:
        self._last.discard(vehicle)
        self._due.setdefault(vehicle, now + SAVE_EVERY_S)

    def finish(self, vehicle: str) -> None:
        """Save it first, and then no more."""
        self._last.add(vehicle)
        self._due[vehicle] = 0.0
        self._due.move_to_end(vehicle, last=False)

    def cancel(self, vehicle: str) -> None:
        self._due.pop(vehicle, None)
        self._last.discard(vehicle)

    def are_due(self, now: float) -> bool:
        return next(iter(self._due.values()), now + 1) <= now

    def take_due(self, now: float) -> list[str]:
        """The vehicles to save now. Each is due again in SAVE_EVERY_S."""
        due: list[str] = []
        while self.are_due(now) and len(due) < _MOST_AT_ONCE:
            vehicle, _ = self._due.popitem(last=False)
            due.append(vehicle)
            if vehicle in self._last:
                self._last.remove(vehicle)
            else:
                self.schedule(vehicle, now)
        return due
