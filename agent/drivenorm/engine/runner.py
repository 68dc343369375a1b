"""The engine: batches and the time go in, events come out. Synchronous, with no I/O of its own.

Every verdict is reached in message time. `now`, on any steady clock, serves only to notice that
a stream has gone quiet, so events do not depend on pace or on how a stream is cut into batches.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.clock import EARLIEST
from drivenorm.engine.anomaly.detector import Detector, SecondsSink
from drivenorm.engine.conflict.watcher import Watcher
from drivenorm.engine.history import History
from drivenorm.engine.risk.assessor import Assessor
from drivenorm.engine.risk.model import Model
from drivenorm.events import AnyEvent, VehicleStatus
from drivenorm.settings import NEIGHBOUR, Method, Settings

_IGNORED, _NO_ROOM = -1, -2  # in place of a slot
_MOST_EVICTIONS = 200  # at a time, so that no call takes long


class Engine:
    """Judges `host` alone, or else every sender, with up to `capacity` in memory at once."""

    def __init__(
        self,
        method: Method,
        history: History,
        *,
        host: str | None = None,
        capacity: int = 1,
        conflicts: bool = False,
        model: Model | None = None,
        on_seconds: SecondsSink | None = None,
    ) -> None:
        self.dropped = 0  # messages of vehicles for which there was no room
        self.flagged_ids: frozenset[str] = frozenset()  # the neighbours on the cloud's list
        self._host = host
        self._detector = Detector(method, history, capacity, on_seconds)
        self._detector.load_kernels()
        self._watcher = None
        if conflicts:
            self._watcher = Watcher(capacity, self._detector.identify)
            self._watcher.load_kernels()
        self._assessor = None
        if model:
            self._assessor = Assessor(model, capacity, self._detector.identify)
            self._assessor.load_kernels()

    @classmethod
    def for_stream(cls, settings: Settings, history: History, model: Model | None) -> Self:
        """One vehicle among its neighbours if the settings name it, or else a fleet."""
        host = settings.vehicle
        return cls(
            settings,
            history,
            host=host,
            capacity=1 if host else settings.max_vehicles,
            conflicts=bool(host) and settings.conflicts,
            model=model,
        )

    @property
    def watches_neighbours(self) -> bool:
        return self._watcher is not None

    @property
    def vehicles(self) -> list[str]:
        """Those in memory."""
        return list(self._detector.slots)

    def feed(self, batch: Batch, now: float = 0.0) -> list[AnyEvent]:
        known, senders = self._detector.slots, batch.sender.compact()
        by_name = [
            known[name] if name in known else self._slot_for(name, now) for name in senders.names
        ]
        slots = np.array(by_name, np.int32)[senders.codes]
        if _NO_ROOM in by_name:
            self.dropped += int(np.count_nonzero(slots == _NO_ROOM))
        motion = batch.motion
        events, abnormal = self._detector.feed(slots, motion, now)
        if self._assessor:
            events = _in_order(events, self._assessor.feed(slots, motion))
        if self._watcher:
            conflicts = self._watcher.feed(batch, slots, abnormal, self.flagged_ids, now)
            events = _in_order(events, conflicts)
        return _dated(events)

    def tick(self, now: float) -> list[AnyEvent]:
        """Clear the flags and conflicts, and end the trips of vehicles that have gone quiet."""
        conflicts = self._watcher.expire(now) if self._watcher else []
        return _dated(_in_order(self._detector.expire(now), conflicts))

    def sign_on(
        self, vehicle: str, driver: str, now: float = 0.0, *, lapses: bool = True
    ) -> list[AnyEvent]:
        """Say who drives from the next message on; "" is nobody in particular.

        A change ends the trip. A key that `lapses` does so after a long stop.
        """
        self.admit(vehicle, now)
        if vehicle not in self._detector.slots:
            return []
        return _dated(self._detector.sign_on(vehicle, driver, now, lapses))

    def is_last_key(self, vehicle: str, driver: str, now: float) -> bool:
        """Whether this is the driver who signed on last, even if the key has lapsed since."""
        self.admit(vehicle, now)
        return vehicle in self._detector.slots and self._detector.last_key(vehicle) == driver

    def status(self, vehicle: str) -> VehicleStatus:
        return self._detector.status(vehicle)

    def is_standing(self, vehicle: str) -> bool | None:
        """As of its latest message; None before the first."""
        return self._detector.is_standing(vehicle)

    def status_changes(self, now: float) -> list[VehicleStatus]:
        """The statuses that differ from the last call's. A vehicle starts as `no_data`."""
        return self._detector.status_changes(now)

    def admit(self, vehicle: str, now: float) -> None:
        """Bring a vehicle in from history, as its first message would."""
        if vehicle not in self._detector.slots:
            self._slot_for(vehicle, now)

    def save(self, vehicle: str, *, with_day: bool = True) -> None:
        """Write the vehicle's place in its stream, and what it has learned today, to history."""
        self._detector.save(vehicle, with_day)

    def retire(self, vehicle: str) -> list[AnyEvent]:
        """The vehicle's stream has ended: close what is open, save it, and free its memory."""
        if vehicle not in self._detector.slots:
            return []
        events = _in_order(self._detector.finish(vehicle), self.clear_conflicts(vehicle))
        self._detector.evict(vehicle)
        return _dated(events)

    def clear_conflicts(self, vehicle: str) -> list[AnyEvent]:
        """Neighbours are not saved, so a vehicle's conflicts end when the engine does."""
        slot = self._detector.slots[vehicle]
        return _dated(list(self._watcher.finish(slot))) if self._watcher else []

    def evict_idle(self, now: float) -> list[str]:
        """Save some vehicles whose trips have ended, free their memory, and name them."""
        idle = self._detector.idle(now)[:_MOST_EVICTIONS]
        for vehicle in idle:
            self._detector.evict(vehicle)
        return idle

    def _slot_for(self, newcomer: str, now: float) -> int:
        if newcomer == NEIGHBOUR or self._host not in (None, newcomer):
            return _IGNORED
        slot = self._detector.admit(newcomer, now)
        if slot is None:
            return _NO_ROOM
        if self._assessor:
            self._assessor.forget(slot)
        return slot


def _dated(events: list[AnyEvent]) -> list[AnyEvent]:
    for event in events:
        event.clock_unsynchronised = event.t < EARLIEST
    return events


def _in_order(events: list[AnyEvent], others: Sequence[AnyEvent]) -> list[AnyEvent]:
    return sorted([*events, *others], key=lambda event: event.t) if others else events
