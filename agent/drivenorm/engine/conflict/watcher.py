"""Gives tracks their slots, drives the kernels, and words their notes as events."""

import hashlib
import math
import statistics
from collections.abc import Mapping, Set
from typing import get_args

import numpy as np

from drivenorm import __version__, events
from drivenorm.bsm import Batch, Bsm, Categorical
from drivenorm.engine.conflict import encounters, threat
from drivenorm.engine.conflict.distinct import distinct
from drivenorm.engine.conflict.encounters import FORGET_S, HOLD_S, Host, Scene
from drivenorm.engine.conflict.grid import MAX_TRACKS
from drivenorm.engine.conflict.tracks import Track
from drivenorm.events import SEVERITIES, Conflict, Severity, stable_id
from drivenorm.kernels.structs import Ints, Mask, Records
from drivenorm.names import MAX_NAME_LENGTH

_FEW_ROWS = 500  # in a longer batch each vehicle has many rows, and is looked up once
_MOST_TWINS = 64  # vehicles that send under one id
_FIRST_SWEEP = 1024  # tracks
_CLOSE_S, _VERY_CLOSE_S = 1.5, 0.75
_GEOMETRIES = get_args(events.Geometry)

Owners = Mapping[int, tuple[str, str]]
"""Hosts' names and drivers, by slot."""


class Watcher:
    """It calls nothing back, so one thread can drive it while another judges the next rows."""

    def __init__(self, host_capacity: int, positions: bool = False) -> None:
        self._positions = positions
        self._tracks, self._hosts = Track.sparse(MAX_TRACKS), Host.sparse(host_capacity)
        self._scene = Scene.new()
        # As a record, since numba takes long to find the type of a named tuple at each call.
        layout = [(name, float) for name in threat.Tuning._fields]
        self._tuning = np.array([threat.TUNING], layout)[0]
        self._owners: dict[int, tuple[str, str]] = {}  # as of each host's latest message
        self._reach = 0  # one past the highest host slot ever used
        self._slots: dict[tuple[str, str], int] = {}  # by sender and temporary id
        self._twins: dict[int, list[int]] = {}  # by the slot whose name they share
        self._names: list[str] = []  # by slot
        self._free: list[int] = []
        self._pairs: dict[tuple[int, int], tuple[str, str]] = {}  # as open warnings named them
        self._sweep_at = _FIRST_SWEEP
        self._load_kernels()

    def feed(
        self,
        batch: Batch,
        hosts: Ints,
        owners: Owners,
        abnormal: Mask,
        flagged_ids: Set[str],
        now: float,
    ) -> list[Conflict]:
        """`hosts` has each row's slot as a host, and `abnormal` whether that had a flag open."""
        if batch and len(self._names) - len(self._free) >= self._sweep_at:
            # As of the first rows, since a batch can last long. One of them may have a wrong clock.
            self._sweep(statistics.median_low(batch.t[:15].tolist()))
        self._owners |= owners
        self._reach = max(self._reach, max(owners, default=-1) + 1)
        ids = batch.id or Categorical.repeat("", len(batch))
        if flagged_ids:
            is_listed = np.array([name in flagged_ids for name in ids.tolist()], bool)
            abnormal = abnormal | ((hosts < 0) & is_listed)
        bsms = np.ascontiguousarray(batch.values).view(Bsm.dtype)[:, 0]
        return self._watch(bsms, self._families(batch.sender, ids), hosts, abnormal, now)

    def hindrances(self, now: float) -> dict[int, str]:
        """By slot, why a host's conflicts are watched in part or not at all."""
        found = {}
        if now < self._scene.crowded_until:
            found = dict.fromkeys(self._owners, "too_many_neighbours")
        elif now < self._scene.unplaced_until:
            found = dict.fromkeys(self._owners, "unplaced_neighbour")
        hosts = self._hosts[: self._reach]
        (unplaced,) = ((now < hosts["unplaced_until"]) | (hosts["t"] == 0)).nonzero()
        return found | dict.fromkeys(unplaced.tolist(), "no_position")

    def expire(self, now: float) -> list[Conflict]:
        return self._expire(0, self._reach, now)

    def finish(self, host: int) -> list[Conflict]:
        return self._expire(host, host + 1, math.inf)

    def _families(self, senders: Categorical, ids: Categorical) -> Ints:
        """For each row, the first track with its sender and id."""
        if len(ids.codes) <= _FEW_ROWS:
            return self._look_up(senders, ids)
        firsts, places = distinct(senders, ids)
        return self._look_up(senders[firsts], ids[firsts]).take(places)

    def _look_up(self, senders: Categorical, ids: Categorical) -> Ints:
        known, keys = self._slots, zip(senders.tolist(), ids.tolist(), strict=True)
        return np.array([known[k] if k in known else self._admit(k) for k in keys], np.int32)

    def _load_kernels(self) -> None:
        none = np.zeros(0, np.int32)
        distinct(Categorical.of([]), Categorical.of([]))
        self._watch(np.zeros(0, Bsm.dtype), none, none, np.zeros(0, bool), 0.0)
        self._expire(0, 1, 0.0)
        self._sweep(0.0)

    def _watch(
        self, bsms: Records, families: Ints, hosts: Ints, abnormal: Mask, now: float
    ) -> list[Conflict]:
        found, row, state = [], 0, (self._tracks, self._hosts, self._scene, self._tuning)
        while True:
            row = encounters.watch(bsms, families, hosts, abnormal, row, now, *state)
            found += self._read_notes()
            if row == len(bsms):
                return found
            if self._scene.needs_twin and not self._add_twin(int(families[row])):
                families[row] = -1

    def _expire(self, first: int, last: int, now: float) -> list[Conflict]:
        found = []
        while first < last:
            first = encounters.expire_quiet(self._hosts, first, last, now, self._scene)
            found += self._read_notes()
        return found

    def _admit(self, key: tuple[str, str]) -> int:
        if len(key[1]) > MAX_NAME_LENGTH or (slot := self._new_slot(key[1] or key[0])) < 0:
            return -1
        self._slots[key] = slot
        return slot

    def _add_twin(self, first: int) -> bool:
        twins = self._twins.setdefault(first, [])
        if len(twins) == _MOST_TWINS or (slot := self._new_slot(self._names[first])) < 0:
            return False
        self._tracks["twin"][twins[-1] if twins else first] = slot + 1
        twins.append(slot)
        return True

    def _new_slot(self, name: str) -> int:
        if not self._free:
            if len(self._names) == MAX_TRACKS:
                return -1
            self._free.append(len(self._names))
            self._names.append("")
        self._names[slot := self._free.pop()] = name
        return slot

    def _sweep(self, t: float) -> None:
        """Free the slots of vehicles that have left, or have changed their id."""
        tracks = self._tracks[: len(self._names)]
        gone = (abs(tracks["placement"]["t"] - tracks["skew"] - t) > FORGET_S).tolist()
        freed = []
        for key, first in list(self._slots.items()):
            family = [first, *self._twins.get(first, ())]
            if all(gone[slot] for slot in family):
                freed += family
                del self._slots[key]
                self._twins.pop(first, None)
        encounters.forget(self._tracks, self._scene, np.array(freed, np.int64))
        self._free += freed
        self._sweep_at = min(
            max(2 * (len(self._names) - len(self._free)), _FIRST_SWEEP), MAX_TRACKS
        )

    def _read_notes(self) -> list[Conflict]:
        if not (count := self._scene.count):
            return []
        self._scene.count = 0
        return [self._event(*note) for note in np.asarray(self._scene.notes[:count])]

    def _event(self, host: int, place: int, encounter: np.void) -> Conflict:
        vehicle, driver = self._owners[host]
        raised, start = bool(encounter["raised"]), float(encounter["start"])
        if raised:
            self._pairs[host, place] = (
                self._names[encounter["own"]],
                self._names[encounter["other"]],
            )
        own, other = self._pairs[host, place] if raised else self._pairs.pop((host, place))
        state: events.State = "raised" if raised else "cleared"
        episode_id = stable_id(vehicle, f"conflict with {other}", start)
        ttc, near_crash = float(encounter["ttc"]), bool(encounter["near_crash"])
        conflict = Conflict(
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
            ttc=round(ttc, 2),
            drac=round(float(encounter["drac"]), 2),
            geometry=_GEOMETRIES[encounter["geometry"]],
            near_crash=near_crash,
            severity=_severity(ttc, near_crash),
            pair=_pair(own, other),
            path=None if raised else _path(encounter["points"][: encounter["count"]], start),
        )
        if self._positions:
            conflict.locate(*(float(encounter[name]) for name in ("lat", "lon", "heading")))
        return conflict


def _pair(own: str, other: str) -> str:
    """Two vehicles with one id, such as all zeros, cannot be told from any other two."""
    names = "\0".join(sorted([own, other])).encode()
    return "" if own == other else hashlib.blake2b(names, digest_size=2).hexdigest()


def _severity(ttc: float, near_crash: bool) -> Severity:
    return SEVERITIES[min((ttc < _CLOSE_S) + (ttc < _VERY_CLOSE_S) + near_crash, 2)]


def _path(points: Records, start: float) -> events.Path:
    columns = points["t"] - start, *(points[name] for name in ("speed", "other_speed", "x", "y"))
    return events.Path(*np.array(columns).round(2).tolist())
