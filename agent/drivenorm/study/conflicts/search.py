"""Goes through a scene's fixes a stretch at a time, so memory does not grow with its length."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from drivenorm.kernels.structs import Records
from drivenorm.study.conflicts.encounters import QUIET_S, join
from drivenorm.study.conflicts.footprints import COURSE_S, MAX_GAP_S, RATE, Fix, follow
from drivenorm.study.conflicts.index import near_pairs
from drivenorm.study.conflicts.measures import Meeting, measure

# Lower thresholds only choose among rows, and change no measure.
_LEAST_HORIZON_S, _LEAST_TRAIL_S = 10.0, 5.0
_SETTLED_S = 2 * MAX_GAP_S + COURSE_S  # a footprint depends on fixes up to this far from it
_NEVER = 2**60


@dataclass(frozen=True)
class Criteria:
    ttc: float = 3.0
    pet: float = 5.0
    drac: float = math.inf
    following: bool = False  # whether the PET of plain following lists a pair
    max_height: float = math.inf


def search(chunks: Iterable[Records], on_earth: bool, criteria: Criteria) -> Iterator[Records]:
    """Yields encounters as they end, whatever their measures. The fixes must be in time order."""
    horizon = max(criteria.ttc, _LEAST_HORIZON_S)
    lags = math.ceil(max(criteria.pet, _LEAST_TRAIL_S) * RATE) + 2
    fixes, unfinished, done = np.zeros(0, Fix.dtype), np.zeros(0, Meeting.dtype), -_NEVER
    parts = (chunk for chunk in chunks if len(chunk))
    for chunk, following in itertools.pairwise(itertools.chain(parts, [None])):
        assert chunk is not None
        until = _NEVER if following is None else math.floor(following["t"][0] - _SETTLED_S)
        fixes = _joined(fixes, chunk)
        paths, footprints, filled = follow(fixes, on_earth)
        found = [unfinished]
        for pairs in near_pairs(paths, footprints, range(done, until), horizon, lags):
            room = np.empty(len(pairs), Meeting.dtype)
            count = measure(pairs, paths, footprints, horizon, lags, criteria.max_height, room)
            found.append(room[:count].copy())
        rows = _encounters(_joined(*found), len(unfinished), criteria.following)
        goes_on = rows["second"] >= until - QUIET_S - lags / RATE - 1
        goes_on[:-1] &= (np.diff(rows["a"]) != 0) | (np.diff(rows["b"]) != 0)
        yield rows[~goes_on & (rows["start"] < math.inf)]
        unfinished, done = rows[goes_on], until
        fixes = _tail(fixes, filled, until - lags / RATE - _SETTLED_S, until)


def _joined(*parts: Records) -> Records:
    """As bytes, because numpy would copy records a field at a time."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _encounters(meetings: Records, carried: int, following: bool) -> Records:
    order = np.lexsort((meetings["second"], meetings["b"], meetings["a"]))
    out = np.zeros(len(meetings), Meeting.dtype)
    return out[: join(meetings.take(order), order < carried, following, out)]


def _tail(fixes: Records, filled: Records, start: float, settled: float) -> Records:
    """What the next stretch needs. A vehicle that stands keeps the heading worked out for it."""
    older = filled[(start <= filled["t"]) & (filled["t"] < settled)]
    return _joined(older.take(np.argsort(older["t"], kind="stable")), fixes[fixes["t"] >= settled])
