"""Drives the kernels over a fixed number of slots, one for each vehicle in memory."""

import math
from collections.abc import Callable

import numpy as np

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly import kernels
from drivenorm.engine.anomaly.journal import Journal
from drivenorm.engine.anomaly.kernels import LONG_STOP_S, Code, Stop
from drivenorm.engine.anomaly.limits import evidence_needed
from drivenorm.engine.anomaly.profile import Profile
from drivenorm.engine.anomaly.seconds import TRIP_GAP_S
from drivenorm.engine.anomaly.sequence import Samples
from drivenorm.engine.anomaly.table import empty_table, merged
from drivenorm.engine.anomaly.vehicle import Rules, Vehicle
from drivenorm.engine.anomaly.wording import Narrator, describe_status
from drivenorm.engine.history import History
from drivenorm.events import AnyEvent, VehicleStatus
from drivenorm.kernels.structs import Ints, Mask, Records, overwrite
from drivenorm.settings import Method

_STOOD_S = 1.0

SecondsSink = Callable[[list[str], Records], None]
"""Takes finished seconds: each one's vehicle, and its `Second` record."""


class Detector:
    def __init__(
        self,
        method: Method,
        history: History,
        capacity: int,
        on_seconds: SecondsSink | None,
    ) -> None:
        self.slots: dict[str, int] = {}
        self._profiles: dict[int, Profile] = {}
        self._method, self._history = method, history
        self._on_seconds = on_seconds
        # Untouched pages cost nothing, so slots are handed out from the low end.
        self._vehicles = Vehicle.sparse(capacity)
        self._free = list(reversed(range(capacity)))
        self._reach = 0  # one past the highest slot ever used
        self._changed = np.zeros(capacity, np.int32)
        self._rules = Rules.new(
            as_published=method.preset == "paper",
            evidence_needed=evidence_needed(method),
            n_v=method.n_v,
            n_s=method.n_s,
            n_s_kpis=method.n_s_kpis,
        )
        self._narrator = Narrator(method)
        self._samples = Samples.new()
        self._journal = Journal.new(keeps_seconds=on_seconds is not None)

    def load_kernels(self) -> None:
        """Compile or load them all now, so that no message has to wait for that."""
        self.feed(np.empty(0, np.int32), Motion.zeros(0), 0.0)
        self.expire(0.0)
        self.status_changes(0.0)
        kernels.cut_short(self._vehicles, 0, self._journal)
        merged([empty_table()])

    def admit(self, name: str, now: float) -> int | None:
        """Bring a vehicle into memory and return its slot, unless all are taken."""
        if not self._free:
            return None
        slot = self.slots[name] = self._free.pop()
        self._reach = max(self._reach, slot + 1)
        vehicle: Vehicle = self._vehicles[slot]
        vehicle.present, vehicle.heard_at = True, now
        profile = Profile(name, self._vehicles[slot : slot + 1], self._method, self._history)
        self._profiles[slot] = profile
        profile.resume()
        return slot

    def evict(self, name: str) -> None:
        self.save(name)
        slot = self.slots.pop(name)
        del self._profiles[slot]
        overwrite(self._vehicles[slot : slot + 1])
        self._free.append(slot)

    def save(self, name: str, with_day: bool = True) -> None:
        profile = self._profiles[self.slots[name]]
        profile.save_bookmark()
        if with_day:
            profile.save_day()

    def feed(self, slots: Ints, rows: Records, now: float) -> tuple[list[AnyEvent], Mask]:
        """The events, and for each row whether its vehicle then had a flag open."""
        events: list[AnyEvent] = []
        abnormal, done = np.zeros(len(rows), bool), 0
        while True:
            done = kernels.sequence(self._vehicles, slots, rows, done, now, self._samples)
            events += self._judge(abnormal)
            if done == len(rows):
                return events + self._read_journal(), abnormal

    def identify(self, slot: int) -> tuple[str, str]:
        return self._profiles[slot].name, self._profiles[slot].driver

    def expire(self, now: float) -> list[AnyEvent]:
        """End what has run out in the vehicles that have gone quiet."""
        return self._expire(0, self._reach, now)

    def finish(self, name: str) -> list[AnyEvent]:
        """End whatever is open in one vehicle, as endless silence would."""
        return self._expire(self.slots[name], self.slots[name] + 1, math.inf)

    def sign_on(self, name: str, driver: str, now: float, lapses: bool) -> list[AnyEvent]:
        return self._change_driver(self.slots[name], driver, now, lapses)

    def last_key(self, name: str) -> str:
        return self._profiles[self.slots[name]].last_key

    def status(self, name: str) -> VehicleStatus:
        """As of the last call to `status_changes`."""
        slot = self.slots[name]
        return describe_status(self._vehicles[slot], self._profiles[slot])

    def is_standing(self, name: str) -> bool | None:
        memory = self._vehicles[self.slots[name]].memory
        return (
            bool(memory.trip.end - memory.moved_at >= _STOOD_S) if memory.sequence.count else None
        )

    def status_changes(self, now: float) -> list[VehicleStatus]:
        count = kernels.update_statuses(self._vehicles, self._reach, now, self._changed)
        return [self.status(self._name(slot)) for slot in self._changed[:count].tolist()]

    def idle(self, now: float) -> list[str]:
        """The vehicles that have been silent for longer than a trip can be."""
        vehicles = self._vehicles[: self._reach]
        silent = vehicles["present"] & (now - vehicles["heard_at"] > TRIP_GAP_S)
        settled = ~vehicles["memory"]["trip"]["open"] & (vehicles["status"] == Code.NO_DATA)
        may_return = vehicles["key_lapses"] & (now - vehicles["signed_on_at"] < LONG_STOP_S)
        return list(map(self._name, np.flatnonzero(silent & settled & ~may_return).tolist()))

    def _expire(self, first: int, last: int, now: float) -> list[AnyEvent]:
        kernels.release_quiet(self._vehicles, first, last, now, self._samples)
        events = self._judge(np.zeros(0, bool)) + self._read_journal()
        kernels.expire_quiet(self._vehicles, first, last, now, self._journal)
        return events + self._read_journal()

    def _judge(self, abnormal: Mask) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        while stop := kernels.judge(
            self._vehicles, self._samples, self._rules, self._journal, abnormal
        ):
            sample = self._samples.items[self._samples.judged]
            if stop == Stop.OUTSIDE_SPAN:
                self._profiles[sample.slot].enter(float(sample.motion.t))
            elif stop == Stop.KEY_LAPSED:
                events += self._change_driver(int(sample.slot), "", 0.0, lapses=False)
            else:
                events += self._read_journal()
        return events

    def _change_driver(self, slot: int, driver: str, now: float, lapses: bool) -> list[AnyEvent]:
        events = self._read_journal()
        if driver != self._profiles[slot].driver:
            kernels.cut_short(self._vehicles, slot, self._journal)
            events += self._read_journal()
        self._profiles[slot].sign_on(driver, now, lapses)
        return events

    def _read_journal(self) -> list[AnyEvent]:
        journal = self._journal
        if self._on_seconds and journal.second_count:
            seconds = np.array(journal.seconds[: journal.second_count])
            journal.second_count = 0
            names = {slot: self._name(slot) for slot in np.unique(seconds["slot"]).tolist()}
            self._on_seconds(
                list(map(names.__getitem__, seconds["slot"].tolist())), seconds["second"]
            )
        if not journal.note_count:
            return []
        notes = np.asarray(journal.notes[: journal.note_count])
        journal.note_count = 0
        return list(self._narrator.events(notes, self._profiles))

    def _name(self, slot: int) -> str:
        return self._profiles[slot].name
