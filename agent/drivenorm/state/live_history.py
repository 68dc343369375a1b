"""The daemon's history: the stored one, and the changes that the disk has not yet taken."""

from typing import NamedTuple

from drivenorm.engine.history import Checkpoint, Day
from drivenorm.state.history import StoredHistory

_MOST_UNSAVED_DAYS = 12_000


class HistoryChanges(NamedTuple):
    erased: set[str]
    days: list[tuple[str, Day]]
    checkpoints: dict[str, Checkpoint]

    def write(self, stored: StoredHistory) -> None:
        for vehicle in self.erased:
            stored.erase(vehicle)
        for vehicle, day in self.days:
            stored.save_day(vehicle, day)
        stored.overwrite_checkpoints(self.checkpoints)


class LiveHistory:
    """What is saved stays in memory until its `changes` have been committed."""

    def __init__(self, stored: StoredHistory) -> None:
        self.stored = stored
        self._days: dict[str, dict[tuple[int, str], Day]] = {}
        self._checkpoints: dict[str, Checkpoint] = {}
        self._erased: set[str] = set()

    def days(self, vehicle: str, first: int, last: int) -> list[Day]:
        stored = self.stored.days(vehicle, first, last)
        if not (unsaved := self._days.get(vehicle)):
            return stored
        days = {(day.number, day.driver): day for day in stored} | unsaved
        return [days[key] for key in sorted(days) if first <= key[0] <= last]

    def save_day(self, vehicle: str, day: Day) -> None:
        self._days.setdefault(vehicle, {})[day.number, day.driver] = day.copy()

    def checkpoint(self, vehicle: str) -> Checkpoint | None:
        return self._checkpoints.get(vehicle) or self.stored.checkpoint(vehicle)

    def save_checkpoint(self, vehicle: str, checkpoint: Checkpoint) -> None:
        self._checkpoints[vehicle] = checkpoint

    def on_trip(self) -> list[str]:
        return self.stored.on_trip()

    def visitors(self, today: int) -> list[str]:
        return [name for name in self.stored.visitors(today) if name not in self._checkpoints]

    def erase(self, vehicle: str) -> None:
        self._erased.add(vehicle)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._days or self._checkpoints or self._erased)

    def changes(self) -> HistoryChanges:
        days = [(vehicle, day) for vehicle, own in self._days.items() for day in own.values()]
        return HistoryChanges(set(self._erased), days, dict(self._checkpoints))

    def note_committed(self, changes: HistoryChanges) -> None:
        """What was saved again during the write stays for the next."""
        self._erased -= changes.erased
        for vehicle, day in changes.days:
            if (own := self._days.get(vehicle, {})).get((day.number, day.driver)) is day:
                del own[day.number, day.driver]
                if not own:
                    del self._days[vehicle]
        for vehicle, checkpoint in changes.checkpoints.items():
            if self._checkpoints.get(vehicle) is checkpoint:
                del self._checkpoints[vehicle]

    def shed(self) -> None:
        """Drop the oldest unsaved days past a bound, so that a full disk cannot fill the memory."""
        excess = sum(map(len, self._days.values())) - _MOST_UNSAVED_DAYS
        while excess > 0:
            vehicle = next(iter(self._days))
            excess -= len(self._days.pop(vehicle))
            self._checkpoints.pop(vehicle, None)
