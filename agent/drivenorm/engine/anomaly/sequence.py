"""Puts each vehicle's messages in order: drops repeats and wrong times, and marks late ones."""

import enum
from typing import Annotated

from drivenorm.bsm import Motion
from drivenorm.clock import DAY_S
from drivenorm.engine.anomaly.bursts import Bursts, spread
from drivenorm.engine.anomaly.seconds import TRIP_GAP_S
from drivenorm.engine.anomaly.senders import Senders, is_suspect, note_arrival
from drivenorm.kernels.jit import helper
from drivenorm.kernels.maths import or_else
from drivenorm.kernels.structs import Array, Short, Struct

LATE_S = 5.0  # further back than this, a message is not late: its clock has jumped
LEAP_S = 2.0  # further ahead than this, a message waits for the next to confirm it
IMPLAUSIBLE_S = 366.0 * DAY_S  # further away than this, a message is never believed on its own
RESENT = 100  # this many messages from earlier in the trip are taken for repeats, and dropped
RING = 64
_SET_BACK = 4  # this many out of order in a row mean that the clock was set back
_JITTER_S = 0.5  # how far a link or a rough clock may shuffle one sender's messages
_TENTHS = 1024  # of a second: how far back a repeat can be told from a new message
_LAPS, _DIGESTS = 127, 251  # their product fits in a mark's 16 bits


class Arrival(enum.IntEnum):
    IN_ORDER = 0
    LATE = 1
    REWOUND = 2  # the stream starts again at an earlier time
    CAUGHT_UP = 3  # in order, but more has happened than its time says: the clock was set back


class Sample(Struct):
    slot: int
    row: int  # in its batch; a held sample takes the row of the message that released it
    arrival: int
    mixed: bool  # with another sender's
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
    marks: Annotated[Array[Short], _TENTHS]  # of the first message in each tenth of a second
    last_digest: int
    since: float  # the start of the present trip
    resent: int
    behind: int  # messages in a row that were older, and no repeats
    overlaps: int  # tenths of a second in a row that came again with different values
    overlapped: int  # the last such tenth
    repeated: int  # the last tenth that came again with the same values
    holding: bool
    held: Motion
    incoming: Motion
    bursts: Bursts
    senders: Senders


@helper
def admit(sequence: Sequence, slot: int, message: Motion, out: Samples) -> None:
    """Append up to two samples: one that was held back, and this one."""
    digest = _digest(message)
    sequence.incoming = message
    motion = sequence.incoming
    motion.t = spread(sequence.bursts, message.t, digest == sequence.last_digest)
    sequence.last_digest = digest
    is_behind = sequence.count > 0 and motion.t < sequence.latest
    overlaps = _follow_overlaps(sequence, motion.t, digest, is_behind)
    confirms = sequence.holding and _confirms(sequence, motion.t)
    follows_stray = sequence.holding and not confirms
    elapsed = motion.t - sequence.latest
    if not 0 < elapsed <= LEAP_S:  # until it is confirmed, a leap may be another sender's clock
        elapsed = LEAP_S if confirms else 0.0
    note_arrival(sequence.senders, motion, elapsed, overlaps, follows_stray)
    if sequence.overlaps >= _SET_BACK and not is_suspect(sequence.senders):
        sequence.holding = False
        _append(sequence, slot, motion, True, out)
        return
    if sequence.count and sequence.since <= motion.t < sequence.latest - LATE_S:
        sequence.resent += 1
        if sequence.resent <= RESENT:
            return
    else:
        sequence.resent = 0
    if sequence.holding:
        if motion.t == sequence.held.t:
            return
        if confirms:
            _append(sequence, slot, sequence.held, False, out)
        sequence.holding = False
    if not sequence.count or not -LATE_S <= motion.t - sequence.latest <= LEAP_S:
        sequence.held = motion
        sequence.holding = True
    elif motion.t > sequence.latest or not _seen(sequence, motion.t):
        _append(sequence, slot, motion, False, out)


@helper
def release(sequence: Sequence, slot: int, silence: float, out: Samples) -> None:
    """No message follows for now, so a held one is accepted unless its time is implausible."""
    if sequence.holding and not (
        sequence.count and _is_implausible(sequence.held.t, sequence.latest)
    ):
        _append(sequence, slot, sequence.held, False, out)
        sequence.holding = False
    if silence >= TRIP_GAP_S:
        sequence.since = sequence.latest


@helper
def _follow_overlaps(sequence: Sequence, t: float, digest: int, is_behind: bool) -> bool:
    """Whether a message is out of order, and neither a repeat nor merely late.

    A repeat has the values that its time had before. After a clock's step back, the values differ.
    """
    if not is_behind:
        sequence.overlaps = 0
        return False
    tenth = _tenth(t)
    before, mark = sequence.marks[tenth % _TENTHS], _mark(tenth, digest)
    # Of a fast feed's several messages in a tenth, only the first has a mark. It decides for all.
    if before == mark or tenth == sequence.repeated:
        sequence.overlaps, sequence.repeated = 0, tenth
        return False
    sequence.behind += 1
    is_taken = before // _DIGESTS == mark // _DIGESTS
    if is_taken and (tenth > sequence.overlapped or not sequence.overlaps):
        sequence.overlaps, sequence.overlapped = sequence.overlaps + 1, tenth
    shuffled_s = _JITTER_S + max(sequence.bursts.gap, 0.0)
    return sequence.latest - t > (shuffled_s if is_taken else LATE_S)


@helper
def _tenth(t: float) -> int:
    return int(t * 10 + 0.25)  # rounding may leave a time just short of its tenth


@helper
def _digest(motion: Motion) -> int:
    """A hash of a message's values, too short to give its position away."""
    total = 0.0
    for value in (motion.speed, 3 * motion.ax, 7 * motion.yaw, 1e4 * motion.lat, 1e4 * motion.lon):
        total += or_else(value, 0.0)
    return int(total * 1000) % _DIGESTS


@helper
def _mark(tenth: int, digest: int) -> int:
    """The digest, with the ring's lap to tell it from an older mark. An unused mark is 0."""
    return (tenth // _TENTHS % _LAPS + 1) * _DIGESTS + digest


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
def _append(sequence: Sequence, slot: int, motion: Motion, rewinds: bool, out: Samples) -> None:
    sample = out.items[out.count]
    out.count += 1
    sample.slot, sample.mixed = slot, sequence.senders.mixed
    sample.motion = motion
    if not sequence.count or motion.t > sequence.latest:
        stepped = sequence.behind >= _SET_BACK
        sample.arrival, sequence.behind = Arrival.CAUGHT_UP if stepped else Arrival.IN_ORDER, 0
    elif motion.t >= sequence.latest - LATE_S and not rewinds:
        sample.arrival = Arrival.LATE
    else:
        sample.arrival = Arrival.REWOUND
        sequence.count = sequence.behind = sequence.overlaps = sequence.resent = 0
    tenth = _tenth(motion.t)
    if not sequence.count or tenth > _tenth(sequence.latest):
        sequence.marks[tenth % _TENTHS] = _mark(tenth, _digest(motion))
    if not sequence.count or motion.t >= sequence.latest + TRIP_GAP_S:
        sequence.since = motion.t
    if sample.arrival != Arrival.LATE:
        sequence.latest = motion.t
    sequence.times[sequence.count % RING] = motion.t
    sequence.count += 1
