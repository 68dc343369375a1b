"""Decides when each vehicle in memory is saved."""

from collections import OrderedDict

SAVE_EVERY_S = 45.0
_MOST_AT_ONCE = 150  # so that a fleet which appears all at once does not stall the input


class SaveSchedule:
    def __init__(self) -> None:
        self._due: OrderedDict[str, float] = OrderedDict()  # in order of time
        self._once: set[str] = set()

    def save_regularly(self, vehicle: str, now: float) -> None:
        self._once.discard(vehicle)
        self._due.setdefault(vehicle, now + SAVE_EVERY_S)

    def save_once(self, vehicle: str) -> None:
        """Ahead of all others."""
        self._once.add(vehicle)
        self._due[vehicle] = 0.0
        self._due.move_to_end(vehicle, last=False)

    def cancel(self, vehicle: str) -> None:
        self._due.pop(vehicle, None)
        self._once.discard(vehicle)

    def take_due(self, now: float) -> list[str]:
        due: list[str] = []
        while self._due and next(iter(self._due.values())) <= now and len(due) < _MOST_AT_ONCE:
            vehicle, _ = self._due.popitem(last=False)
            due.append(vehicle)
            if vehicle in self._once:
                self._once.remove(vehicle)
            else:
                self.save_regularly(vehicle, now)
        return due
