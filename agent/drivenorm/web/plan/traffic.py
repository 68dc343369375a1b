"""Where the vehicles are around a host, by the conflict engine's own tracks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivenorm.bsm import Batch, Bsm
from drivenorm.engine.conflict.earth import between, dot, load
from drivenorm.engine.conflict.tracks import STALE_S, Track, follow, place_at
from drivenorm.kernels.jit import kernel
from drivenorm.kernels.structs import Array, Floats, Records
from drivenorm.names import NEIGHBOUR

_MAX_VEHICLES = 20_000
_FARTHEST_THREAT_M = 400.0
_MOST_DELAY_S = 0.35  # a greater difference between two units' times is their clocks'


class Sighting(NamedTuple):
    """A vehicle in the host's frame, in metres, degrees and m/s."""

    name: str
    right: float
    ahead: float
    turn: float
    length: float
    width: float
    speed: float
    threat: str = ""  # what a warning calls it, if one does


@kernel
def _follow_all(
    bsms: Array[Bsm], slots: Array[int], tracks: Array[Track], heard_at: Array[float], now: float
) -> None:
    for row in range(len(bsms)):
        if slots[row] >= 0 and follow(tracks[slots[row]], bsms[row]):
            heard_at[slots[row]] = now


@kernel
def _sight_all(
    tracks: Array[Track], slots: Array[int], heard_at: Array[float], now: float, rows: Floats
) -> None:
    """Fill a row for each slot with a Sighting's numbers, or inf if far. The host is first."""
    host, host_heard_at = tracks[slots[0]], heard_at[slots[0]]
    # Every track is brought to the present, so that messages out of step cause no jumps.
    host_t = host.t + now - host_heard_at
    origin, right, ahead = place_at(host, host_t), load(host.right), load(host.ahead)
    for row in range(len(slots)):
        track = tracks[slots[row]]
        own_t = track.t + now - heard_at[slots[row]]
        t = host_t if abs(own_t - host_t) < _MOST_DELAY_S else own_t
        offset, course = between(origin, place_at(track, t)), load(track.ahead)
        if dot(offset, offset) > _FARTHEST_THREAT_M**2:
            rows[row] = math.inf
            continue
        rows[row, 0], rows[row, 1] = dot(offset, right), dot(offset, ahead)
        rows[row, 2] = math.degrees(math.atan2(dot(course, right), dot(course, ahead)))
        rows[row, 3], rows[row, 4], rows[row, 5] = track.length, track.width, track.speed


class Traffic:
    def __init__(self) -> None:
        self._tracks, self._heard_at = Track.sparse(_MAX_VEHICLES), np.zeros(_MAX_VEHICLES)
        self._slots: dict[tuple[str, str], int] = {}  # by sender, and id if it is only a neighbour
        self._ids: dict[int, str] = {}  # by slot, the latest
        self._free = list(reversed(range(_MAX_VEHICLES)))

    def load_kernels(self) -> None:
        self._follow(np.zeros(0, Bsm.dtype), [], 0.0)
        self._sight([0], 0.0)

    @property
    def hosts(self) -> list[str]:
        return sorted(sender for sender, _ in self._slots if sender != NEIGHBOUR)

    def take(self, batch: Batch, now: float) -> None:
        ids, slots = batch.id.tolist() if batch.id else [""] * len(batch), []
        for sender, id_ in zip(batch.sender.tolist(), ids, strict=True):
            key = sender, id_ if sender == NEIGHBOUR else ""
            if key not in self._slots and self._free:
                self._slots[key] = self._free.pop()
            slots.append(slot := self._slots.get(key, -1))
            self._ids[slot] = id_
        self._follow(np.ascontiguousarray(batch.values).view(Bsm.dtype)[:, 0], slots, now)

    def forget_quiet(self, now: float) -> None:
        is_quiet = (now - self._heard_at > STALE_S).tolist()
        for key in [key for key, slot in self._slots.items() if is_quiet[slot]]:
            self._free.append(slot := self._slots.pop(key))
            self._tracks["known"][slot] = False

    def around(self, host: str, reach: float, threats: set[str], now: float) -> list[Sighting]:
        """The host, and then those within `reach` or among `threats`. Empty if it is not placed."""
        is_fresh = now - self._heard_at <= STALE_S
        if (own := self._slots.get((host, ""))) is None or not is_fresh[own]:
            return []
        others = [
            (key, slot) for key, slot in self._slots.items() if slot != own and is_fresh[slot]
        ]
        keys, slots = zip(((host, ""), own), *others, strict=True)
        rows = self._sight(slots, now)
        distances = np.hypot(rows[:, 0], rows[:, 1])
        warned_of = {}
        near = np.flatnonzero(np.isfinite(distances)).tolist()
        for threat in threats:
            named = [i for i in near[1:] if threat in (keys[i][0], self._ids[slots[i]])]
            if len(named) == 1:  # of several that share an id, we cannot tell which is meant
                warned_of[named[0]] = threat
        return [
            Sighting._make([keys[i][1] or keys[i][0], *rows[i].tolist(), warned_of.get(i, "")])
            for i in near
            if distances[i] < reach or i in warned_of
        ]

    def _follow(self, bsms: Records, slots: list[int], now: float) -> None:
        _follow_all(bsms, np.array(slots, np.int64), self._tracks, self._heard_at, now)

    def _sight(self, slots: Sequence[int], now: float) -> Floats:
        rows = np.empty((len(slots), 6))
        _sight_all(self._tracks, np.array(slots, np.int64), self._heard_at, now, rows)
        return rows
