"""Notices when a vehicle keeps sending, and its messages do not say where it is."""

from drivenorm.bsm import Bsm
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_UNPLACED_S = 5.0
_LONGEST_STEP_S = 3.0  # a silence counts for no more
_MOVING = 3.0  # m/s; at this speed even a coarse position changes within _UNPLACED_S


class Placement(Struct):
    t: float  # these four are the latest message's, whether or not a track took it
    heard_at: float  # on the caller's clock
    lat: float
    lon: float
    unplaced_s: float


@helper
def stays_unplaced(placement: Placement, bsm: Bsm, is_followed: bool, now: float) -> bool:
    """Take in a message, and say whether the position has long been missing or stuck."""
    is_stuck = bsm.lat == placement.lat and bsm.lon == placement.lon and bsm.speed >= _MOVING
    if is_followed and not is_stuck and abs(bsm.lat) + abs(bsm.lon) > 0:
        placement.unplaced_s = 0.0
    else:  # if its clock stands still, the caller's counts
        step = bsm.t - placement.t if bsm.t > placement.t else now - placement.heard_at
        placement.unplaced_s += min(max(step, 0.0), _LONGEST_STEP_S) * (placement.t > 0)
    placement.t, placement.heard_at, placement.lat, placement.lon = bsm.t, now, bsm.lat, bsm.lon
    return placement.unplaced_s > _UNPLACED_S
