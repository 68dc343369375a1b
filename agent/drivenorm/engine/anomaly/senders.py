"""Notices two senders under one name, from messages that no one vehicle could have sent in turn."""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.channels import MOST_GRIP
from drivenorm.engine.anomaly.odometer import FASTEST, metres_between
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_WANDER_M, _WOBBLE = 10.0, 3.0  # what a poor unit's position and speed may do by themselves
_SPEED_WEIGHT = 0.25  # a rough log's speed leaps too, so it takes many more of those
_USUAL_STEP_S, _LEAP_S, _FADES_S = 0.1, 5.0, 8.0
_SUSPECT, _MIXED, _MOST = 1.5, 3.5, 6.0  # clashes; a spike or a clock's step makes at most two


class Senders(Struct):
    t: float  # these two are of the last message to arrive
    speed: float
    fixed_at: float  # these three are of the last position that was new
    lat: float
    lon: float
    clashes: float  # recent ones
    mixed: bool


@helper
def note_arrival(
    senders: Senders, now: Motion, progress: float, overlaps: bool, follows_stray: bool
) -> None:
    """`progress` is how far it moves the stream on. It `overlaps` if another had its time.

    A stray is a message whose time proved false, so that time explains no difference.
    """
    if follows_stray:
        senders.t = senders.fixed_at = now.t - _USUAL_STEP_S
    step, clash = now.t - senders.t, 0.0
    if not abs(now.lat) + abs(now.lon) > 0:
        clash = _SPEED_WEIGHT * (abs(now.speed - senders.speed) > _WOBBLE + MOST_GRIP * abs(step))
    elif now.lat != senders.lat or now.lon != senders.lon:
        reach = _WANDER_M + FASTEST * abs(now.t - senders.fixed_at)
        clash = metres_between(senders.lat, senders.lon, now) > reach
        senders.fixed_at, senders.lat, senders.lon = now.t, now.lat, now.lon
    if overlaps and step < 0:
        clash = 1.0
    senders.t, senders.speed = now.t, now.speed
    if clash or senders.clashes:
        elapsed = progress if 0 < progress < _LEAP_S else 0.0  # a leap may be the other's clock
        faded = senders.clashes * math.exp(-elapsed / _FADES_S) + clash
        senders.clashes = min(faded, _MOST) if faded > 0.1 else 0.0
        senders.mixed = senders.clashes > (_SUSPECT if senders.mixed else _MIXED)


@helper
def is_suspect(senders: Senders) -> bool:
    return senders.clashes > _SUSPECT
