"""Puts each vehicle's messages in order: drops repeats and wrong times, and marks late ones."""

import enum
import math
from typing import Annotated

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.seconds import TRIP_GAP_S
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Single, Struct

LATE_S = 5.0  # further back than this, a message is not late: its clock has jumped
LEAP_S = 2.0  # further ahead than this, a message waits for the next to confirm it
IMPLAUSIBLE_S = 366 * 86_400.0  # further away than this, a message is never believed on its own
RESENT = 100  # this many messages from earlier in the trip are taken for repeats, and dropped
RING = 64
_SET_BACK = 4  # this many out of order in a row mean that the clock was set back


class Arrival(enum.IntEnum):
    IN_ORDER = 0
    LATE = 1
    REWOUND = 2  # the stream starts again at an earlier time
    CAUGHT_UP = 3  # in order, but more has happened than its time says: the clock was set back


class Sample(Struct):
    slot: int
    row: int  # in its batch; a held sample takes the row of the message that released it
    arrival: int
    motion: Motion


class Samples(Struct):
    """A block of sequenced samples, small enough to stay in the processor's cache."""

    count: int
    judged: int
    items: Annotated[Array[Sample], 4096]


class Sequence(Struct):
    count: int
    latest: float
    times: Annotated[Array[float], RING]  # a ring buffer, in order of arrival
    since: float  # the start of the present trip
    resent: int
    checksums: Annotated[Array[Single], RING]  # of the messages at `times`
    behind: int  # messages in a row that were older, and no repeats
    holding: bool
    held: Motion


@helper
def admit(sequence: Sequence, slot: int, motion: Motion, out: Samples) -> None:
    """Append up to two samples: one that was held back, and this one."""
    if sequence.count and motion.t < sequence.latest:
        sequence.behind += not _repeats(sequence, motion)
    if sequence.count and sequence.since <= motion.t < sequence.latest - LATE_S:
        sequence.resent += 1
        if sequence.resent <= RESENT:
            return
    else:
        sequence.resent = 0
    if sequence.holding:
        if motion.t == sequence.held.t:
            return
        if _confirms(sequence, motion.t):
            _append(sequence, slot, sequence.held, out)
        sequence.holding = False
    if not sequence.count or not -LATE_S <= motion.t - sequence.latest <= LEAP_S:
        sequence.held = motion
        sequence.holding = True
    elif motion.t > sequence.latest or not _seen(sequence, motion.t):
        _append(sequence, slot, motion, out)


@helper
def release(sequence: Sequence, slot: int, silence: float, out: Samples) -> None:
    """No message follows for now, so a held one is accepted unless its time is implausible."""
    if sequence.holding and not (
        sequence.count and _is_implausible(sequence.held.t, sequence.latest)
    ):
        _append(sequence, slot, sequence.held, out)
        sequence.holding = False
    if silence >= TRIP_GAP_S:
        sequence.since = sequence.latest


@helper
def _confirms(sequence: Sequence, t: float) -> bool:
    """Whether a message at `t` follows on from the held one, and not from the stream before."""
    held = sequence.held.t
    if _is_implausible(held, t) or t < held - LATE_S:
        return False
    if not sequence.count or held > sequence.latest:
        return not sequence.count or t > held or held - t < t - sequence.latest
    return t < sequence.latest - LATE_S


@helper
def _is_implausible(t: float, other: float) -> bool:
    return abs(t - other) > IMPLAUSIBLE_S


@helper
def _seen(sequence: Sequence, t: float) -> bool:
    for i in range(min(sequence.count, RING)):  # noqa: SIM110 - numba has no generators
        if sequence.times[i] == t:
            return True
    return False


@helper
def _repeats(sequence: Sequence, motion: Motion) -> bool:
    for i in range(min(sequence.count, RING)):
        if sequence.times[i] == motion.t:
            return not abs(sequence.checksums[i] - _checksum(motion)) > 1e-3
    return False


@helper
def _checksum(motion: Motion) -> float:
    return motion.speed + (0.0 if math.isnan(motion.ax) else motion.ax)


@helper
def _append(sequence: Sequence, slot: int, motion: Motion, out: Samples) -> None:
    sample = out.items[out.count]
    out.count += 1
    sample.slot = slot
    sample.motion = motion
    if not sequence.count or motion.t > sequence.latest:
        stepped = sequence.behind >= _SET_BACK
        sample.arrival, sequence.behind = Arrival.CAUGHT_UP if stepped else Arrival.IN_ORDER, 0
    elif motion.t >= sequence.latest - LATE_S:
        sample.arrival = Arrival.LATE
    else:
        sample.arrival = Arrival.REWOUND
        sequence.count = sequence.behind = 0
    if not sequence.count or motion.t >= sequence.latest + TRIP_GAP_S:
        sequence.since = motion.t
    if sample.arrival != Arrival.LATE:
        sequence.latest = motion.t
    sequence.times[sequence.count % RING] = motion.t
    sequence.checksums[sequence.count % RING] = _checksum(motion)
    sequence.count += 1
