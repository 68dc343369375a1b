"""The loops that Python calls. Each stops when it needs Python, and goes on where it stopped."""

import enum
import math

from drivenorm.anomaly.journal import Journal, What, is_full, note, note_second
from drivenorm.anomaly.paper import judge_as_published
from drivenorm.anomaly.seconds import TRIP_GAP_S, begin_second, begin_trip, count, travel
from drivenorm.anomaly.sequence import Arrival, Sample, Samples, admit, release
from drivenorm.anomaly.vehicle import Memory, Rules, Span, Vehicle
from drivenorm.bsm import Motion
from drivenorm.jit import helper, kernel
from drivenorm.structs import Array

QUIET_S = 3.0  # on the caller's clock; well past any delay that a working link adds


class Stop(enum.IntEnum):
    DONE = 0
    JOURNAL_FULL = 1
    OUTSIDE_SPAN = 2


class Code(enum.IntEnum):
    """A status, as kernels hold it."""

    NO_DATA = 0
    LEARNING = 1
    NORMAL = 2
    ABNORMAL = 3


@kernel
def sequence(
    vehicles: Array[Vehicle], slots: Array[int], rows: Array[Motion], now: float, out: Samples
) -> int:
    """Fill `out` from the rows that have a slot, and return how many rows that took."""
    for i in range(len(rows)):
        if out.count + 2 > len(out.items):
            return i
        if slots[i] >= 0:
            vehicle = vehicles[slots[i]]
            vehicle.heard_at = now
            admit(vehicle.memory.sequence, slots[i], rows[i], out)
    return len(rows)


@kernel
def judge(vehicles: Array[Vehicle], samples: Samples, rules: Rules, journal: Journal) -> int:
    """Judge the samples from `samples.judged` on, and return why it stopped."""
    while samples.judged < samples.count:
        if is_full(journal):
            return Stop.JOURNAL_FULL.value
        sample = samples.items[samples.judged]
        vehicle, t = vehicles[sample.slot], sample.motion.t
        journal.slot = sample.slot
        _expire(vehicle, math.inf if sample.arrival == Arrival.REWOUND else t, journal)
        if not _covers(vehicle.span, t):
            return Stop.OUTSIDE_SPAN.value
        _advance(vehicle.memory, sample, journal)
        judge_as_published(vehicle, sample.motion, rules, journal)
        if sample.arrival != Arrival.LATE:
            vehicle.memory.previous = sample.motion
        samples.judged += 1
    samples.count = samples.judged = 0
    return Stop.DONE.value


@kernel
def release_quiet(
    vehicles: Array[Vehicle], first: int, last: int, now: float, out: Samples
) -> None:
    """Fill `out` with the samples that quiet vehicles still hold back, as far as it has room."""
    for slot in range(first, last):
        vehicle = vehicles[slot]
        silence = now - vehicle.heard_at
        if vehicle.present and silence >= QUIET_S and out.count < len(out.items):
            release(vehicle.memory.sequence, slot, silence, out)


@kernel
def expire_quiet(
    vehicles: Array[Vehicle], first: int, last: int, now: float, journal: Journal
) -> None:
    """Let message time run on for quiet vehicles, as far as the journal has room."""
    for slot in range(first, last):
        vehicle = vehicles[slot]
        silence = now - vehicle.heard_at
        if vehicle.present and silence >= QUIET_S and not is_full(journal):
            journal.slot = slot
            _expire(vehicle, vehicle.memory.trip.end + silence, journal)


@kernel
def update_statuses(vehicles: Array[Vehicle], last: int, now: float, changed: Array[int]) -> int:
    """List the slots whose status has changed, and return how many."""
    total = 0
    for slot in range(last):
        vehicle = vehicles[slot]
        status = _status(vehicle, now)
        if vehicle.present and status != vehicle.status:
            vehicle.status = status
            changed[total] = slot
            total += 1
    return total


@helper
def _status(vehicle: Vehicle, now: float) -> int:
    if vehicle.memory.episode.open:
        return Code.ABNORMAL.value
    if now - vehicle.heard_at >= QUIET_S or not vehicle.span.open:
        return Code.NO_DATA.value
    return Code.NORMAL.value if vehicle.has_limits else Code.LEARNING.value


@helper
def _covers(span: Span, t: float) -> bool:
    if not (span.open and span.start <= t < span.end):
        return False
    span.first, span.last = min(span.first, t), max(span.last, t)
    return True


@helper
def _expire(vehicle: Vehicle, t: float, journal: Journal) -> None:
    """End whatever has reached its deadline by `t`."""
    memory = vehicle.memory
    if memory.episode.open and t >= memory.episode.deadline:
        memory.episode.open = False
        note(journal, What.CLEARED).episode = memory.episode
    if memory.trip.open and t >= memory.trip.end + TRIP_GAP_S:
        _end_second(memory, journal)
        memory.trip.open = False
        note(journal, What.TRIP).trip = memory.trip
        vehicle.span.open = False  # the next trip gets a span, and so an interval, of its own


@helper
def _advance(memory: Memory, sample: Sample, journal: Journal) -> None:
    """Move the trip and the second on to the sample's time."""
    t = sample.motion.t
    if not memory.trip.open:
        if not memory.trip.seconds:  # the very first sample has nothing before it
            memory.previous.t = math.nan
        begin_trip(memory.trip, t)
        begin_second(memory.second, t)
    elif sample.arrival == Arrival.LATE:
        return
    elif t >= memory.second.start + 1:
        _end_second(memory, journal)
        begin_second(memory.second, t)
    travel(memory.trip, t, sample.motion.speed)
    if not math.isnan(sample.motion.speed):
        memory.second.speed = sample.motion.speed


@helper
def _end_second(memory: Memory, journal: Journal) -> None:
    count(memory.trip, memory.second)
    note_second(journal, memory.second)
