"""Gives tracks their slots, drives the kernels, and words their notes as events."""

import math
from collections.abc import Callable, Set
from typing import get_args

import numpy as np

from drivenorm import __version__, events
from drivenorm.bsm import Batch, Bsm, Categorical
from drivenorm.engine.conflict import encounters
from drivenorm.engine.conflict.encounters import HOLD_S, Host, Journal, Row
from drivenorm.engine.conflict.tracks import Grid, Track
from drivenorm.events import Conflict, stable_id
from drivenorm.kernels.structs import Ints, Mask, Records
from drivenorm.settings import MAX_NAME_LENGTH

MAX_TRACKS = 2**15  # heard within _FORGET_S; further ones are not followed
_FORGET_S = 10.0
_GEOMETRIES = get_args(events.Geometry)

Identify = Callable[[int], tuple[str, str]]
"""A host's name and driver, from its slot."""


class Watcher:
    def __init__(self, host_capacity: int, identify: Identify) -> None:
        self._identify = identify
        self._tracks, self._grid = Track.zeros(MAX_TRACKS), Grid.new()
        self._hosts, self._journal = Host.zeros(host_capacity), Journal.new()
        self._reach = 0  # one past the highest host slot ever used
        self._slots: dict[tuple[str, str], int] = {}  # by sender and temporary id
        self._names: list[str] = []  # by slot
        self._free: list[int] = []
        self._others: dict[tuple[int, int], str] = {}  # as each open warning first named them
        self._sweep_at = 1024
        self._load_kernels()

    def _load_kernels(self) -> None:
        self._watch(np.zeros(0, Bsm.dtype), Row.zeros(0), 0.0)
        self._expire(0, 1, 0.0)
        self._sweep(0.0)

    def feed(
        self, batch: Batch, hosts: Ints, abnormal: Mask, flagged_ids: Set[str], now: float
    ) -> list[Conflict]:
        """`hosts` has each row's slot as a host, and `abnormal` whether that had a flag open."""
        if len(self._slots) >= self._sweep_at:
            self._sweep(float(np.median(batch.t)))
        ids = (batch.id or Categorical.repeat("", len(batch))).tolist()
        known = self._slots
        keys = zip(batch.sender.tolist(), ids, strict=True)
        rows = Row.zeros(len(batch))
        rows["track"] = [known[key] if key in known else self._admit(key) for key in keys]
        rows["host"], rows["abnormal"] = hosts, abnormal
        if flagged_ids:
            rows["abnormal"] |= (hosts < 0) & np.array([id_ in flagged_ids for id_ in ids], bool)
        self._reach = max(self._reach, int(hosts.max(initial=-1)) + 1)
        return self._watch(np.ascontiguousarray(batch.values).view(Bsm.dtype)[:, 0], rows, now)

    def expire(self, now: float) -> list[Conflict]:
        return self._expire(0, self._reach, now)

    def finish(self, host: int) -> list[Conflict]:
        return self._expire(host, host + 1, math.inf)

    def _watch(self, reports: Records, rows: Records, now: float) -> list[Conflict]:
        found, state = [], (self._tracks, self._grid, self._hosts, self._journal)
        while True:
            taken = encounters.watch(reports, rows, now, *state)
            found += self._read_journal()
            if taken == len(rows):
                return found
            reports, rows = reports[taken:], rows[taken:]

    def _expire(self, first: int, last: int, now: float) -> list[Conflict]:
        found = []
        while first < last:
            first = encounters.expire_quiet(self._hosts, first, last, now, self._journal)
            found += self._read_journal()
        return found

    def _admit(self, key: tuple[str, str]) -> int:
        if len(self._slots) == MAX_TRACKS or len(key[1]) > MAX_NAME_LENGTH:
            return -1
        if not self._free:
            self._free.append(len(self._names))
            self._names.append("")
        slot = self._slots[key] = self._free.pop()
        self._names[slot] = key[1] or key[0]
        return slot

    def _sweep(self, t: float) -> None:
        """Free the slots of vehicles that have left, or have changed their id."""
        gone = (abs(self._tracks["t"][: len(self._names)] - t) > _FORGET_S).tolist()
        freed = [slot for slot in self._slots.values() if gone[slot]]
        encounters.forget(self._tracks, self._grid, np.array(freed, np.int64))
        self._slots = {key: slot for key, slot in self._slots.items() if not gone[slot]}
        self._free += freed
        self._sweep_at = min(max(2 * len(self._slots), 1024), MAX_TRACKS)

    def _read_journal(self) -> list[Conflict]:
        if not (count := self._journal.count):
            return []
        self._journal.count = 0
        return [self._event(*note) for note in np.asarray(self._journal.notes[:count])]

    def _event(self, host: int, place: int, encounter: np.void) -> Conflict:
        vehicle, driver = self._identify(host)
        raised, start = bool(encounter["raised"]), float(encounter["start"])
        if raised:
            other = self._others[host, place] = self._names[encounter["other"]]
        else:
            other = self._others.pop((host, place))
        state: events.State = "raised" if raised else "cleared"
        episode_id = stable_id(vehicle, f"conflict with {other}", start)
        return Conflict(
            schema=events.SCHEMA,
            event_id=f"{episode_id}-{state}",
            vehicle=vehicle,
            driver=driver or None,
            t=start if raised else float(encounter["last"]) + HOLD_S,
            release=__version__,
            episode_id=episode_id,
            state=state,
            start=start,
            other=other,
            ttc=round(float(encounter["ttc"]), 2),
            drac=round(float(encounter["drac"]), 2),
            geometry=_GEOMETRIES[encounter["geometry"]],
            near_crash=bool(encounter["near_crash"]),
        )
