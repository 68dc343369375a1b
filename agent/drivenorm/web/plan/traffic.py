"""Where the vehicles are around a host, by the conflict engine's own tracks."""

from typing import NamedTuple

import numpy as np

from drivenorm.bsm import Batch, Bsm
from drivenorm.engine.conflict.tracks import STALE_S, Track, follow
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


class Traffic:
    def __init__(self) -> None:
        self._tracks, self._heard_at = Track.sparse(_MAX_VEHICLES), np.zeros(_MAX_VEHICLES)
        self._slots: dict[tuple[str, str], int] = {}  # by sender, and id if it is only a neighbour
        self._ids: dict[int, str] = {}  # by slot, the latest
        self._free = list(reversed(range(_MAX_VEHICLES)))

    def load_kernel(self) -> None:
        self._follow(np.zeros(0, Bsm.dtype), [], 0.0)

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
        tracks, heard_at = np.asarray(self._tracks)[list(slots)], self._heard_at[list(slots)]
        # Bring every track to the present, so that messages out of step cause no jumps.
        by_time, by_arrival = tracks["t"][0] - tracks["t"], heard_at[0] - heard_at
        behind_s = np.where(abs(by_time - by_arrival) < _MOST_DELAY_S, by_time, by_arrival)
        metres = tracks["speed"] * (behind_s + now - heard_at[0])
        courses = _vectors(tracks["ahead"])
        places = _vectors(tracks["place"]) + courses * metres[:, None]
        frame = np.column_stack([_vectors(tracks["right"])[0], courses[0]])
        offsets = places - places[0]
        distances, turns = np.linalg.norm(offsets, axis=1), np.arctan2(*(courses @ frame).T)
        sizes = tracks["length"], tracks["width"], tracks["speed"]
        rows = np.column_stack([offsets @ frame, np.degrees(turns), *sizes])
        warned_of = {}
        near = np.flatnonzero(distances < _FARTHEST_THREAT_M).tolist()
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


def _vectors(column: Records) -> Floats:
    return np.column_stack([column["x"], column["y"], column["z"]])
