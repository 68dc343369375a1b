"""Decides when each vehicle in memory is saved."""

SAVE_EVERY_S = 50.0
_MOST_AT_ONCE = 200  # a fleet that appeared all at once must not stall the input all at once


class Checkpoints:
    def __init__(self) -> None:
        self._due: dict[str, float] = {}  # in order of time

    def schedule(self, vehicle: str, now: float) -> None:
        self._due.setdefault(vehicle, now + SAVE_EVERY_S)

    def cancel(self, vehicle: str) -> None:
        self._due.pop(vehicle, None)

    def take_due(self, now: float) -> list[str]:
        """The vehicles to save now. Each is due again in SAVE_EVERY_S."""
        due: list[str] = []
        for vehicle, at in self._due.items():
            if at > now or len(due) == _MOST_AT_ONCE:
                break
            due.append(vehicle)
        for vehicle in due:
            self.cancel(vehicle)
            self.schedule(vehicle, now)
        return due
