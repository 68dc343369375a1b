"""Drives the kernels over a fixed number of slots, one for each vehicle in memory."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly import kernels, wording
from drivenorm.engine.anomaly.journal import Journal
from drivenorm.engine.anomaly.kernels import StatusCode, Stop
from drivenorm.engine.anomaly.limits import MATURE_S, parameters_of, smoothed_sums
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.anomaly.profile import Profile
from drivenorm.engine.anomaly.rules import RULES
from drivenorm.engine.anomaly.seconds import TRIP_GAP_S
from drivenorm.engine.anomaly.sequence import Samples
from drivenorm.engine.anomaly.slots import Slot
from drivenorm.engine.anomaly.table import empty_table, merged
from drivenorm.engine.history import History
from drivenorm.events import AnyEvent, OpenTrip, VehicleStatus
from drivenorm.kernels.structs import Floats, Ints, Mask, Records, overwrite
from drivenorm.settings import Method

_STOOD_S = 1.0
_TRIP_STEP_S, _LEARNING_STEP_S = 300.0, 0.03 * MATURE_S  # after which a status is out of date
_TRIP_FIELDS = ["open", "start", "end", "distance", "seconds", "judged", "learning", "fault"]
_IS_BRIEF = [rule.is_brief for rule in RULES]

SecondsSink = Callable[[list[tuple[str, str]], Records], None]
"""Takes finished seconds: each one's vehicle and driver, and its `Second` record."""


class Detector:
    def __init__(
        self,
        method: Method,
        history: History,
        capacity: int,
        on_seconds: SecondsSink | None,
        positions: bool,
    ) -> None:
        self.slots: dict[str, int] = {}
        self._profiles: dict[int, Profile] = {}
        self._method, self._history, self._on_seconds = method, history, on_seconds
        self._preset = PRESETS[method.preset]
        # Untouched pages cost nothing, so slots are handed out from the low end.
        self._array = Slot.sparse(capacity)
        self._free = list(reversed(range(capacity)))
        self._reach = 0  # one past the highest slot ever used
        self._changed = np.zeros(capacity, np.int32)
        self._reported = np.zeros((3, capacity))  # each slot's `_milestones` at its last report
        self._parameters = parameters_of(method)
        self._parameters.positions = positions
        self._samples = Samples.new()
        self._journal = Journal.new(keeps_seconds=on_seconds is not None)
        self._on_trouble: Callable[[VehicleStatus], None] = lambda _: None
        self._load_kernels()

    def _load_kernels(self) -> None:
        """Compile or load them all now, so that no message has to wait for that."""
        self.feed(np.empty(0, np.int32), Motion.zeros(0), 0.0, np.zeros(0, bool))
        self.expire(0.0)
        self.status_changes(0.0)
        kernels.status_of(self._array, 0, 0.0)
        kernels.end_trip(self._array, 0, self._journal)
        smoothed_sums(merged([empty_table()]))

    def follow_trouble(self, tell: Callable[[VehicleStatus], None]) -> None:
        """Tell each change of hindrance or sensors, since one may pass within a long batch."""
        self._on_trouble, self._journal.follows_trouble = tell, True

    def admit(self, name: str, now: float) -> int | None:
        """Bring a vehicle into memory and return its slot, unless all are taken."""
        if not self._free:
            return None
        slot = self.slots[name] = self._free.pop()
        self._reach = max(self._reach, slot + 1)
        own = self._array[slot, ...]
        self._profiles[slot] = Profile(name, own, self._method, self._history, now)
        self._profiles[slot].vehicle.parameters = self._parameters
        return slot

    def evict(self, name: str) -> int:
        """Save a vehicle, free its slot, and return the day of its latest message."""
        self.save(name)
        slot = self.slots.pop(name)
        day = self._profiles.pop(slot).latest_day
        overwrite(self._array[slot : slot + 1])
        self._reported[:, slot] = 0
        self._free.append(slot)
        return day

    def save(self, name: str, with_day: bool = True) -> None:
        profile = self._profile(name)
        profile.save_checkpoint()
        if with_day:
            profile.save_day()

    def feed(self, slots: Ints, rows: Records, now: float, abnormal: Mask) -> list[AnyEvent]:
        """Also marks in `abnormal` each row whose vehicle then had a flag open."""
        events: list[AnyEvent] = []
        done = 0
        while True:
            done = kernels.sequence(self._array, slots, rows, done, now, self._samples)
            events += self._judge(abnormal)
            if done == len(rows):
                return events + self._read_journal()

    def expire(self, now: float) -> list[AnyEvent]:
        """End what has run out in the vehicles that have gone quiet."""
        return self._expire(0, self._reach, now)

    def finish(self, name: str) -> list[AnyEvent]:
        """End whatever is open in one vehicle, as endless silence would."""
        return self._expire(self.slots[name], self.slots[name] + 1, math.inf)

    def sign_on(self, name: str, driver: str, now: float, lapses: bool) -> list[AnyEvent]:
        """A change of driver ends the trip. A key that `lapses` does so after a long stop."""
        events = self._read_journal()
        if driver != self._profile(name).driver:
            kernels.end_trip(self._array, self.slots[name], self._journal)
            events += self._read_journal()
        self._profile(name).sign_on(driver, now, lapses)
        return events

    def key_of(self, name: str) -> tuple[str, bool]:
        """The driver's key, and whether it lapses."""
        profile = self._profile(name)
        return profile.driver, bool(profile.driver and profile.vehicle.memory.shift.lapses)

    def identify(self, slot: int) -> tuple[str, str]:
        return self._profiles[slot].name, self._profiles[slot].driver

    def status(self, name: str, now: float) -> VehicleStatus:
        codes = kernels.status_of(self._array, self.slots[name], now)
        return wording.status_of(self._profile(name), *codes)

    def status_changes(self, now: float) -> list[VehicleStatus]:
        """The statuses that differ from the last call's. A vehicle starts as `no_data`."""
        count = kernels.update_statuses(self._array, self._reach, now, self._changed)
        return [self.status(self._name(slot), now) for slot in self._changed[:count].tolist()]

    def outdated(self) -> list[str]:
        """The vehicles whose trip or learning has moved on since `report_trips`."""
        used = slice(self._reach)
        start, end, learned = np.abs(self._milestones(used) - self._reported[:, used])
        return self._names_where(
            (start > 0) | (end >= _TRIP_STEP_S) | (learned >= _LEARNING_STEP_S)
        )

    def report_trips(self, names: list[str]) -> Iterator[OpenTrip | None]:
        """The trip that each of these vehicles is on."""
        slots = [self.slots[name] for name in names]
        self._reported[:, slots] = self._milestones(slots)
        trips = np.asarray(self._array)["vehicle"]["memory"]["trip"][_TRIP_FIELDS][slots].tolist()
        for slot, (is_open, start, end, metres, *counts) in zip(slots, trips, strict=True):
            trip = OpenTrip(start, end, round(metres), *counts)
            trip.driver = self._profiles[slot].driver
            yield trip if is_open else None

    def reporting(self) -> list[str]:
        """The vehicles whose last reported status is not `no_data`."""
        return self._names_where(self._array[: self._reach]["status"] != StatusCode.NO_DATA)

    def in_brief_episodes(self) -> list[str]:
        is_open = self._array[: self._reach]["episodes"]["open"]
        return self._names_where(is_open @ _IS_BRIEF)

    def is_standing(self, name: str) -> bool | None:
        memory = self._profile(name).vehicle.memory
        stood_s = memory.trip.end - memory.shift.moved_at
        return bool(stood_s >= _STOOD_S) if memory.sequence.count else None

    def idle(self, now: float) -> list[str]:
        """The vehicles whose trips have ended in silence."""
        vehicles = self._array[: self._reach]["vehicle"]
        silent = vehicles["present"] & (now - vehicles["heard_at"] > TRIP_GAP_S)
        return self._names_where(silent & ~vehicles["memory"]["trip"]["open"])

    def _milestones(self, slots: slice | list[int]) -> Floats:
        """Three rows: the start and end of each slot's open trip, and its seconds of learning."""
        vehicles = np.asarray(self._array)["vehicle"]
        trip = vehicles["memory"]["trip"][slots]
        learned = np.minimum(vehicles["history_s"][slots] + vehicles["moving_s"][slots], MATURE_S)
        return np.where(trip["open"], [trip["start"], trip["end"], learned], 0.0)

    def _expire(self, first: int, last: int, now: float) -> list[AnyEvent]:
        kernels.release_quiet(self._array, first, last, now, self._samples)
        events = self._judge(np.zeros(0, bool)) + self._read_journal()
        kernels.expire_quiet(self._array, first, last, now, self._journal)
        return events + self._read_journal()

    def _judge(self, abnormal: Mask) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        while stop := self._preset.judge(self._array, self._samples, self._journal, abnormal):
            sample = self._samples.items[self._samples.judged]
            if stop == Stop.OUTSIDE_SPAN:
                self._profiles[sample.slot].enter(float(sample.motion.t))
            elif stop == Stop.NEW_TROUBLE:
                profile = self._profiles[sample.slot]
                self._on_trouble(self.status(profile.name, profile.vehicle.heard_at))
            elif stop == Stop.KEY_LAPSED:
                events += self.sign_on(self._name(sample.slot), "", 0.0, lapses=False)
            else:
                events += self._read_journal()
        return events

    def _read_journal(self) -> list[AnyEvent]:
        journal = self._journal
        if self._on_seconds and journal.second_count:
            seconds = np.array(journal.seconds[: journal.second_count])
            journal.second_count = 0
            names = {slot: self.identify(slot) for slot in np.unique(seconds["slot"]).tolist()}
            self._on_seconds(
                list(map(names.__getitem__, seconds["slot"].tolist())), seconds["second"]
            )
        if not journal.note_count:
            return []
        notes = np.asarray(journal.notes[: journal.note_count])
        journal.note_count = 0
        return list(
            wording.events_of(notes, self._profiles, self._method, self._parameters.positions)
        )

    def _profile(self, name: str) -> Profile:
        return self._profiles[self.slots[name]]

    def _name(self, slot: int) -> str:
        return self._profiles[slot].name

    def _names_where(self, chosen: Mask) -> list[str]:
        return list(map(self._name, np.flatnonzero(chosen).tolist()))
