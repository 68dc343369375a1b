"""Checks the reported speed against the distance that the positions cover."""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.channels import Condition
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct
from drivenorm.physics import METRES_PER_DEGREE

_LEG_S, _LONGEST_LEG_S = 2.0, 5.0
_SLOWEST, FASTEST = 3.0, 90.0  # m/s; outside them, positions wander or leap
_LEAST_RATIO, _MOST_RATIO = 0.25, 1.8  # miles an hour give 2.2
_LEGS = 3  # in a row, to mark the speed as faulty, or as healthy again


class Odometer(Struct):
    """One leg of about two seconds."""

    t: float  # these three where it began
    lat: float
    lon: float
    last_lat: float
    last_lon: float
    total: float  # of the reported speeds
    count: int
    against: int  # legs that contradicted the speed, less those that bore it out
    condition: int


@helper
def _metres_between(lat: float, lon: float, now: Motion) -> float:
    """Good to a percent nearby. It costs a fraction of the conflict engine's exact geometry."""
    east = (now.lon - lon) * math.cos(math.radians(now.lat))
    return math.sqrt((now.lat - lat) ** 2 + east**2) * METRES_PER_DEGREE


@helper
def is_further(lat: float, lon: float, now: Motion, metres: float) -> bool:
    """An upper bound on the distance nearly always settles it, without a cosine."""
    at_most = (abs(now.lat - lat) + abs(now.lon - lon)) * METRES_PER_DEGREE
    return at_most > metres and _metres_between(lat, lon, now) > metres


@helper
def follow_position(leg: Odometer, now: Motion) -> None:
    leg.total, leg.count = leg.total + now.speed, leg.count + 1
    is_new_fix = now.lat != leg.last_lat or now.lon != leg.last_lon
    leg.last_lat, leg.last_lon = now.lat, now.lon
    elapsed = now.t - leg.t
    if not is_new_fix or 0 <= elapsed < _LEG_S:
        return
    speed = _metres_between(leg.lat, leg.lon, now) / elapsed
    ratio = leg.total / leg.count / speed
    if _SLOWEST < speed < FASTEST and elapsed < _LONGEST_LEG_S and not math.isnan(ratio):
        agrees = _LEAST_RATIO < ratio < _MOST_RATIO
        leg.against = max(leg.against - 1, 0) if agrees else min(leg.against + 1, _LEGS)
        if leg.against == _LEGS:
            leg.condition = Condition.IMPLAUSIBLE.value if ratio else Condition.STUCK.value
        elif not leg.against:
            leg.condition = Condition.HEALTHY.value
    leg.t, leg.lat, leg.lon, leg.total, leg.count = now.t, now.lat, now.lon, 0.0, 0
