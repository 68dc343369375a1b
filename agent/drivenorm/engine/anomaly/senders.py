"""Notices two senders under one name, from messages that no one vehicle could have sent in turn."""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.channels import MOST_GRIP
from drivenorm.engine.anomaly.odometer import FASTEST, is_further
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_WANDER_M, _WOBBLE = 10.0, 3.0  # what a poor unit's position and speed may do by themselves
_WEAK = 0.25  # the weight of a clash that one faulty sensor or clock can also cause
_USUAL_STEP_S, _FADES_S = 0.1, 8.0
_SUSPECT, _MIXED, _MOST = 1.5, 3.5, 6.0  # levels of `clashes`; one spike adds at most two


class Senders(Struct):
    t: float  # these two are of the last message to arrive
    speed: float
    fixed_at: float  # these three are of the last position that was new
    lat: float
    lon: float
    clashes: float  # a fading count of the messages that did not fit the one before
    mixed: bool


@helper
def note_arrival(
    senders: Senders, now: Motion, elapsed: float, overlaps: bool, follows_stray: bool
) -> None:
    """Weigh a message against the one that arrived before it.

    It moves the stream on by `elapsed`. It `overlaps` if a different message already had its time.
    It `follows_stray` if the last message leapt in time and this one did not go with it.
    """
    clash = 0.0
    if follows_stray:  # the stray's time is false, so it cannot explain a change of place or speed
        senders.t = senders.fixed_at = now.t - _USUAL_STEP_S
        clash = _WEAK
    step, change = now.t - senders.t, abs(now.speed - senders.speed)
    if not abs(now.lat) + abs(now.lon) > 0:
        if change > _WOBBLE + MOST_GRIP * abs(step):
            clash = _WEAK
    elif now.lat != senders.lat or now.lon != senders.lon:
        reach = _WANDER_M + FASTEST * abs(now.t - senders.fixed_at)
        if is_further(senders.lat, senders.lon, now, reach):
            clash = 1.0 if change > _WOBBLE else _WEAK  # a GNSS jump leaves the speed as it was
        senders.fixed_at, senders.lat, senders.lon = now.t, now.lat, now.lon
    if overlaps and step < 0:
        clash = 1.0
    senders.t, senders.speed = now.t, now.speed
    if clash or senders.clashes:
        faded = senders.clashes * math.exp(-elapsed / _FADES_S) + clash
        senders.clashes = min(faded, _MOST) if faded > 0.1 else 0.0
        senders.mixed = senders.clashes > (_SUSPECT if senders.mixed else _MIXED)


@helper
def is_suspect(senders: Senders) -> bool:
    return senders.clashes > _SUSPECT
