"""The runner: inputs and the time go in, events come out. Everything that judges goes through it.

Every verdict is reached in message time. `now` serves only to notice silence and to time the
saving, so events do not depend on pace or on how a stream is cut into batches.
"""

import bisect
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.clock import EARLIEST
from drivenorm.engine.anomaly.detector import Detector, SecondsSink
from drivenorm.engine.conflict.statuses import Statuses, hindered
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
# A tick of a merged recording is at least this long, since it costs something for each vehicle.
_TICK_ROWS, _TICK_MESSAGE_S, _MOST_TICK_ROWS = 2048, 2.0, 2**16
_TICKS_AHEAD = 16

_Step = Callable[[], list[AnyEvent]]
"""The detector has judged some input. This watches it for conflicts, and gives all its events."""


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
        self._watcher = Watcher(capacity, positions) if conflicts else None
        self._assessor = Assessor(model, capacity, detector.identify) if model else None
        self._schedule = SaveSchedule()
        self._next_tick = -math.inf
        self._topic_keys: dict[str, str] = {}  # the last key from each vehicle's topic
        self._keyed_by_rows: set[str] = set()
        self._statuses = Statuses()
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
        hindrances = self._watcher.hindrances(now) if self._watcher else {}
        slot = self._detector.slots[vehicle]
        return hindered(self._detector.status(vehicle, now), hindrances.get(slot))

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
        return self._saved(_take(self._judge(item, now)))

    def tick(self, now: float) -> list[AnyEvent]:
        """End what has run out in silence, report statuses, and save and evict what is due."""
        events: list[AnyEvent] = []
        if now >= self._next_tick:
            events = self._saved(_take([self._expire(now)]))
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
        self._begin_recording()
        if self._watcher:
            yield from self._scan_merged(fill_blank_drivers(batches))
            yield self.finish()
            return
        for parts in each_vehicle(batches):
            yield from map(self.scan_part, parts)
            yield self.finish()

    def scan_part(self, batch: Batch) -> list[AnyEvent]:
        """The next rows of one vehicle's recording, as `each_vehicle` gives them."""
        self._begin_recording()
        events = _take(self._judge(batch, 0.0))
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

    def _begin_recording(self) -> None:
        self._is_recording = True
        self._detector.follow_trouble(self._listener.status_changed)

    def _judge(self, batch: Batch, now: float) -> list[_Step]:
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
            return [self._judge_rows(batch, slots, set(by_name), now)]
        steps, judged, row = [], 0, 0
        for vehicle, key, rows in split_by_driver(batch):
            is_keyed = vehicle in known and (batch.driver or vehicle in self._keyed_by_rows)
            if is_keyed and self._detector.key_of(vehicle) != (key, False):
                steps.append(self._judge_part(batch, slots, slice(judged, row), now))
                steps.append(_ready(self._sign_on(vehicle, key, now, lapses=False)))
                judged = row
            row += len(rows)
        return [*steps, self._judge_part(batch, slots, slice(judged, row), now)]

    def _judge_part(self, batch: Batch, slots: Ints, part: slice, now: float) -> _Step:
        return self._judge_rows(batch[part], slots[part], set(slots[part].tolist()), now)

    def _judge_rows(self, batch: Batch, slots: Ints, distinct: set[int], now: float) -> _Step:
        events: list[AnyEvent] = []
        abnormal = np.zeros(len(batch), bool)
        if max(distinct, default=_IGNORED) >= 0:  # most batches of a busy feed hold only neighbours
            events = self._detector.feed(slots, motion := batch.motion, now, abnormal)
            if self._assessor:
                events = _in_order(events, self._assessor.feed(slots, motion))
        if not (watcher := self._watcher):
            return _ready(events)
        owners = {slot: self._detector.identify(slot) for slot in distinct if slot >= 0}
        return lambda: _in_order(
            events, watcher.feed(batch, slots, owners, abnormal, self.flagged_ids, now)
        )

    def _expire(self, now: float) -> _Step:
        events, watcher = self._detector.expire(now), self._watcher
        return lambda: _in_order(events, watcher.expire(now) if watcher else [])

    def _scan_merged(self, batches: Iterable[Batch]) -> Iterator[list[AnyEvent]]:
        """Conflicts need the flags, but flags need no conflicts. So a second thread follows."""
        waiting: deque[Future[tuple[list[AnyEvent], list[VehicleStatus]]]] = deque()

        def watch(
            steps: list[_Step], changes: dict[int, VehicleStatus], now: float
        ) -> tuple[list[AnyEvent], list[VehicleStatus]]:
            return _take(steps), self._with_hindrances(changes, now)

        def hand_on(most: int) -> Iterator[list[AnyEvent]]:
            while len(waiting) > most:
                events, statuses = waiting.popleft().result()
                self._report(statuses)
                yield events

        with ThreadPoolExecutor(1, "conflicts") as thread:
            for rows in _ticks(batches):
                now = float(rows.t[-1])
                steps = [*self._judge(rows, now), self._expire(now)]
                if self.dropped:
                    raise UserError(
                        "too many vehicles drive at once: raise the setting max_vehicles"
                    )
                changes = self._by_slot(self._detector.status_changes(now))
                waiting.append(thread.submit(watch, steps, changes, now))
                for vehicle in self._detector.idle(now):
                    self._evict(vehicle)
                yield from hand_on(_TICKS_AHEAD)
            yield from hand_on(0)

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
        events = _clock_checked(self._sign_on(vehicle, key, now, lapses=True))
        self._detector.save(vehicle, with_day=False)
        return events

    def _sign_on(self, vehicle: str, key: str, now: float, *, lapses: bool) -> list[AnyEvent]:
        events = self._detector.sign_on(vehicle, key, now, lapses)
        self._note_key(vehicle)
        return events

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

    def _by_slot(self, statuses: Iterable[VehicleStatus]) -> dict[int, VehicleStatus]:
        return {self._detector.slots[status.vehicle]: status for status in statuses}

    def _with_hindrances(
        self, statuses: dict[int, VehicleStatus], now: float
    ) -> list[VehicleStatus]:
        if not self._watcher:
            return list(statuses.values())
        return self._statuses.update(statuses, self._watcher.hindrances(now))

    def _report_statuses(self, now: float) -> None:
        changes = self._detector.status_changes(now)
        self._report(self._with_hindrances(self._by_slot(changes), now))
        if not self._is_recording and (outdated := self._detector.outdated()[:_MOST_REFRESHED]):
            statuses = self._by_slot(self._detector.status(vehicle, now) for vehicle in outdated)
            self._report(self._with_hindrances(statuses, now))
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


def _ticks(batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        first, t = 0, batch.t
        while first < len(t):
            least, most = (min(first + rows, len(t)) for rows in (_TICK_ROWS, _MOST_TICK_ROWS))
            end = bisect.bisect_left(t, t[first] + _TICK_MESSAGE_S, least, most)
            yield batch[first:end]
            first = end


def _ready(events: list[AnyEvent]) -> _Step:
    return lambda: events


def _take(steps: Iterable[_Step]) -> list[AnyEvent]:
    return _clock_checked([event for step in steps for event in step()])


def _clock_checked(events: list[AnyEvent]) -> list[AnyEvent]:
    """Mark the events whose times count from a boot."""
    for event in events:
        event.clock_unsynchronised = event.t < EARLIEST
    return events


def _in_order(events: list[AnyEvent], others: Sequence[AnyEvent]) -> list[AnyEvent]:
    return sorted([*events, *others], key=lambda event: event.t) if others else events
