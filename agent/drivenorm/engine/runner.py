"""The runner: inputs and the time go in, events come out. Everything that judges goes through it.

Every verdict is reached in message time. `now` serves only to notice silence and to time the
saving, so events do not depend on pace or on how a stream is cut into batches.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.clock import EARLIEST
from drivenorm.engine.anomaly.detector import Detector, SecondsSink
from drivenorm.engine.conflict.watcher import Watcher
from drivenorm.engine.history import History
from drivenorm.engine.risk.assessor import Assessor
from drivenorm.engine.risk.model import Model, read_live_model
from drivenorm.engine.schedule import SaveSchedule
from drivenorm.engine.sign_ons import SignOn, fill_blank_drivers, split_by_driver
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent, Conflict, Risk, Status, VehicleStatus
from drivenorm.kernels.structs import Ints
from drivenorm.names import NEIGHBOUR
from drivenorm.settings import Method, Settings

TICK_S = 0.5
_IGNORED, _NO_ROOM = -1, -2  # in place of a slot
_MOST_EVICTIONS, _MOST_SAVED_IN_EPISODES = 200, 20  # in one tick, so that no call takes long
_MOST_REFRESHED = 500  # statuses, likewise
_MOST_KEYS = 200_000
_ROWS_PER_TICK, _ROWS_PER_STATUS = 2048, 8192  # of a recording, with conflicts and without


class Listener:
    """Hears what becomes of each vehicle. This one ignores it."""

    def status_changed(self, status: VehicleStatus) -> None:
        pass

    def evicted(self, vehicle: str) -> None:
        """It has left memory, and stays in the history."""

    def erased(self, vehicle: str) -> None:
        """It has left the history too."""


class Runner:
    """Judges `host` alone, or else every sender, with up to `capacity` in memory at once.

    Without `positions`, none is put in an event or saved.
    A live feed calls `feed` and `tick`. A recording calls `scan`.
    """

    def __init__(
        self,
        method: Method,
        history: History,
        *,
        host: str | None = None,
        capacity: int = 1,
        conflicts: bool = False,
        positions: bool = True,
        model: Model | None = None,
        on_seconds: SecondsSink | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.dropped = 0  # messages of vehicles for which there was no room
        self.flagged_ids: frozenset[str] = frozenset()  # the neighbours on the cloud's list
        self._host, self._history, self._listener = host, history, listener or Listener()
        self._detector = detector = Detector(method, history, capacity, on_seconds, positions)
        self._watcher = Watcher(capacity, detector.identify, positions) if conflicts else None
        self._assessor = Assessor(model, capacity, detector.identify) if model else None
        self._schedule = SaveSchedule()
        self._next_tick = -math.inf
        self._topic_keys: dict[str, str] = {}  # the last key from each vehicle's topic
        self._keyed_by_rows: set[str] = set()
        self._unplaced: set[int] = set()  # the hosts' slots, when statuses were last reported
        self._is_recording = False
        self._days_ended: set[int] = set()  # the days of the vehicles that have left memory
        self._prune_at: int | None = None

    @classmethod
    def live(
        cls,
        settings: Settings,
        history: History,
        listener: Listener | None = None,
        *,
        positions: bool,
    ) -> Self:
        """One vehicle among its neighbours if the settings name it, or else a fleet."""
        host = settings.vehicle
        return cls(
            settings,
            history,
            host=host,
            capacity=1 if host else settings.max_vehicles,
            conflicts=bool(host) and settings.conflicts,
            positions=positions,
            model=read_live_model(settings.risk_model),
            listener=listener,
        )

    @property
    def watches_neighbours(self) -> bool:
        return self._watcher is not None

    @property
    def vehicles(self) -> list[str]:
        """Those in memory."""
        return list(self._detector.slots)

    def status(self, vehicle: str, now: float) -> VehicleStatus:
        if vehicle not in self._detector.slots:
            return VehicleStatus(vehicle, Status.NO_DATA)
        unplaced = self._watcher.unplaced(now) if self._watcher else set()
        return self._with_position(self._detector.status(vehicle, now), unplaced)

    def driver_of(self, vehicle: str) -> str:
        return self._detector.key_of(vehicle)[0] if vehicle in self._detector.slots else ""

    def is_standing(self, vehicle: str) -> bool | None:
        """As of its latest message; None before the first."""
        return self._detector.is_standing(vehicle)

    def resume(self, now: float) -> None:
        """Load the host, or the vehicles that were left on a trip, so that silence can end it."""
        names = [self._host] if self._host else self._history.on_trip()
        loaded = [vehicle for vehicle in names if self._slot_of(vehicle, now) >= 0]
        self._report([VehicleStatus(vehicle, Status.NO_DATA) for vehicle in loaded])

    def feed(self, item: Batch | SignOn, now: float = 0.0) -> list[AnyEvent]:
        if isinstance(item, SignOn):
            return self._saved(self._sign_on_by_topic(item, now))
        return self._saved(self._judge(item, now))

    def tick(self, now: float) -> list[AnyEvent]:
        """End what has run out in silence, report statuses, and save and evict what is due."""
        events: list[AnyEvent] = []
        if now >= self._next_tick:
            events = self._saved(self._expire(now))
            self._next_tick = now + TICK_S
            self._report_statuses(now)
            # A crash is when the power goes, so the evidence is saved as it grows.
            for vehicle in self._detector.in_brief_episodes()[:_MOST_SAVED_IN_EPISODES]:
                self._detector.save(vehicle, with_day=False)
            if not self._host:
                self._prune()
                self._evict_idle(now)
        for vehicle in self._schedule.take_due(now):
            self._detector.save(vehicle)
        return events

    def scan(self, batches: Iterable[Batch]) -> Iterator[list[AnyEvent]]:
        """Judge a recording to its end.

        With conflicts, the batches hold all vehicles merged by time. Without, they come as
        `each_vehicle` needs them.
        """
        self._is_recording = True
        if self._watcher:
            yield from map(self._judge_in_message_time, fill_blank_drivers(batches))
            yield self.finish()
            return
        for parts in each_vehicle(batches):
            yield from map(self.scan_part, parts)
            yield self.finish()

    def scan_part(self, batch: Batch) -> list[AnyEvent]:
        """The next rows of one vehicle's recording, as `each_vehicle` gives them."""
        self._is_recording = True
        events: list[AnyEvent] = []
        for first in range(0, len(batch), _ROWS_PER_STATUS):
            events += self._judge(batch[first : first + _ROWS_PER_STATUS], 0.0)
            self._report_statuses(0.0)
        return events

    def finish(self) -> list[AnyEvent]:
        """The input has ended: end every flag, conflict and trip, and save and evict everyone."""
        events: list[AnyEvent] = []
        for vehicle in self.vehicles:
            events += _in_order(self._detector.finish(vehicle), self._end_conflicts(vehicle))
            self._evict(vehicle)
        return _clock_checked(events)

    def save(self) -> None:
        """Write every vehicle in memory to the history. Flags and trips stay open."""
        for vehicle in self.vehicles:
            self._detector.save(vehicle)

    def stop(self) -> list[AnyEvent]:
        """Save for a restart. Neighbours are not saved, so conflicts end here."""
        self.save()
        self._report([VehicleStatus(name, Status.NO_DATA) for name in self._detector.reporting()])
        return _clock_checked(
            [event for name in self.vehicles for event in self._end_conflicts(name)]
        )

    def _judge(self, batch: Batch, now: float) -> list[AnyEvent]:
        senders = batch.sender.compact()
        known = self._detector.slots
        if self._host in known:  # its neighbours need no call each
            by_name = [known.get(name, _IGNORED) for name in senders.names]
        else:
            by_name = [known[n] if n in known else self._slot_of(n, now) for n in senders.names]
        slots = np.array(by_name, np.int32)[senders.codes]
        if _NO_ROOM in by_name:
            self.dropped += int(np.count_nonzero(slots == _NO_ROOM))
        if not (batch and (batch.driver or self._keyed_by_rows)):
            return self._judge_rows(batch, slots, now)
        events: list[AnyEvent] = []
        for vehicle, key, rows in split_by_driver(batch):
            if vehicle in known and (batch.driver or vehicle in self._keyed_by_rows):
                events += self._sign_on(vehicle, key, now, lapses=False)
            events += self._judge_rows(rows, slots[: len(rows)], now)
            slots = slots[len(rows) :]
        return events

    def _judge_rows(self, batch: Batch, slots: Ints, now: float) -> list[AnyEvent]:
        motion = batch.motion
        events, abnormal = self._detector.feed(slots, motion, now)
        if self._assessor:
            events = _in_order(events, self._assessor.feed(slots, motion))
        if self._watcher:
            conflicts = self._watcher.feed(batch, slots, abnormal, self.flagged_ids, now)
            events = _in_order(events, conflicts)
        return _clock_checked(events)

    def _judge_in_message_time(self, batch: Batch) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        for first in range(0, len(batch), _ROWS_PER_TICK):
            rows = batch[first : first + _ROWS_PER_TICK]
            now = float(rows.t[-1])
            events += self._judge(rows, now)
            if self.dropped:
                raise UserError("too many vehicles drive at once: raise the setting max_vehicles")
            events += self._expire(now)
            self._report_statuses(now)
            for vehicle in self._detector.idle(now):
                self._evict(vehicle)
        return events

    def _expire(self, now: float) -> list[AnyEvent]:
        conflicts = self._watcher.expire(now) if self._watcher else []
        return _clock_checked(_in_order(self._detector.expire(now), conflicts))

    def _end_conflicts(self, vehicle: str) -> list[Conflict]:
        return self._watcher.finish(self._detector.slots[vehicle]) if self._watcher else []

    def _sign_on_by_topic(self, sign_on: SignOn, now: float) -> list[AnyEvent]:
        vehicle, key, retained = sign_on
        # The broker repeats a retained key at each reconnect, perhaps long after its driver left.
        is_repeat = retained and self._topic_keys.get(vehicle) == key
        if is_repeat or self._slot_of(vehicle, now) < 0:
            return []
        if key:
            self._topic_keys[vehicle] = key
            if len(self._topic_keys) > _MOST_KEYS:
                del self._topic_keys[next(iter(self._topic_keys))]
        events = self._sign_on(vehicle, key, now, lapses=True)
        self._detector.save(vehicle, with_day=False)
        return events

    def _sign_on(self, vehicle: str, key: str, now: float, *, lapses: bool) -> list[AnyEvent]:
        events = self._detector.sign_on(vehicle, key, now, lapses)
        self._note_key(vehicle)
        return _clock_checked(events)

    def _note_key(self, vehicle: str) -> None:
        """A key holds only while the rows repeat it, unless a live feed has it from the topic."""
        key, is_from_topic = self._detector.key_of(vehicle)
        if key and (self._is_recording or not is_from_topic):
            self._keyed_by_rows.add(vehicle)
        else:
            self._keyed_by_rows.discard(vehicle)

    def _saved(self, events: list[AnyEvent]) -> list[AnyEvent]:
        """A vehicle is saved with its events, so that a raised flag clears after a power cut."""
        for vehicle in {e.vehicle for e in events if not isinstance(e, Risk | Conflict)}:
            self._detector.save(vehicle, with_day=False)
            self._next_tick = -math.inf  # its status has probably changed
        return events

    def _with_position(self, status: VehicleStatus, unplaced: set[int]) -> VehicleStatus:
        if status.status != Status.NO_DATA and self._detector.slots[status.vehicle] in unplaced:
            status.reason, status.unwatched = status.reason or "no_position", True
        return status

    def _status_changes(self, now: float) -> list[VehicleStatus]:
        changes = {change.vehicle: change for change in self._detector.status_changes(now)}
        if self._watcher:
            before, self._unplaced = self._unplaced, self._watcher.unplaced(now)
            if changed := before ^ self._unplaced:
                for vehicle in self._detector.reporting():
                    if self._detector.slots[vehicle] in changed:
                        changes[vehicle] = self._detector.status(vehicle, now)
        return [self._with_position(change, self._unplaced) for change in changes.values()]

    def _report_statuses(self, now: float) -> None:
        changes = self._status_changes(now)
        self._report(changes)
        if not self._is_recording:
            outdated = self._detector.outdated()[:_MOST_REFRESHED]
            statuses = (self._detector.status(vehicle, now) for vehicle in outdated)
            self._report([self._with_position(status, self._unplaced) for status in statuses])
        for change in changes:
            if change.status == Status.NO_DATA:  # the ignition may be about to cut our power
                self._schedule.save_once(change.vehicle)
            else:
                self._schedule.save_regularly(change.vehicle, now)

    def _report(self, statuses: list[VehicleStatus]) -> None:
        """A live status carries its trip so far, so that a store has the hours of its flags."""
        if statuses and not self._is_recording:
            trips = self._detector.report_trips([status.vehicle for status in statuses])
            for status, trip in zip(statuses, trips, strict=True):
                status.trip = trip
        for status in statuses:
            self._listener.status_changed(status)

    def _slot_of(self, vehicle: str, now: float) -> int:
        """Loads the vehicle from the history if need be."""
        if vehicle in self._detector.slots:
            return self._detector.slots[vehicle]
        if vehicle == NEIGHBOUR or self._host not in (None, vehicle):
            return _IGNORED
        if (slot := self._detector.admit(vehicle, now)) is None:
            return _NO_ROOM
        self._note_key(vehicle)
        if self._assessor:
            self._assessor.forget(slot)
        return slot

    def _evict_idle(self, now: float) -> None:
        days = {self._evict(vehicle) for vehicle in self._detector.idle(now)[:_MOST_EVICTIONS]}
        if new_days := days - self._days_ended:
            self._days_ended |= new_days
            self._prune_at = max(days)  # at the next tick, when they have been written

    def _evict(self, vehicle: str) -> int:
        """Returns the day of its latest message."""
        self._schedule.cancel(vehicle)
        self._keyed_by_rows.discard(vehicle)
        self._listener.evicted(vehicle)
        return self._detector.evict(vehicle)

    def _prune(self) -> None:
        """Erase the senders that came once and never again, as temporary ids do."""
        if self._prune_at is not None:
            for vehicle in set(self._history.visitors(self._prune_at)) - set(self.vehicles):
                self._history.erase(vehicle)
                self._listener.erased(vehicle)
            self._prune_at = None


def each_vehicle(batches: Iterable[Batch]) -> Iterator[Iterator[Batch]]:
    """Each vehicle's batches in turn, with blank drivers filled in.

    Each batch holds one vehicle, and a vehicle's batches come together and in time order.
    """
    for _, own in itertools.groupby(batches, lambda batch: batch.sender.first):
        yield fill_blank_drivers(own)


def _clock_checked(events: list[AnyEvent]) -> list[AnyEvent]:
    """Mark the events whose times count from a boot."""
    for event in events:
        event.clock_unsynchronised = event.t < EARLIEST
    return events


def _in_order(events: list[AnyEvent], others: Sequence[AnyEvent]) -> list[AnyEvent]:
    return sorted([*events, *others], key=lambda event: event.t) if others else events
