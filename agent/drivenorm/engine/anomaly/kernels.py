"""The loops that Python calls. Each stops when it needs Python, and goes on where it stopped."""

import enum
import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.default import judge_by_default
from drivenorm.engine.anomaly.episodes import Episode
from drivenorm.engine.anomaly.journal import Journal, What, is_full, note, note_second
from drivenorm.engine.anomaly.paper import judge_as_published
from drivenorm.engine.anomaly.seconds import TRIP_GAP_S, begin_second, begin_trip, count, travel
from drivenorm.engine.anomaly.sequence import Arrival, Sample, Samples, admit, release
from drivenorm.engine.anomaly.trace import Trace
from drivenorm.engine.anomaly.vehicle import Memory, Rules, Span, Vehicle
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array

LONG_STOP_S = 900.0
_DOUBTED_S = 1.5  # as far as the default detector looks back
QUIET_S = 3.0  # on the caller's clock; well past any delay that a working link adds


class Stop(enum.IntEnum):
    DONE = 0
    JOURNAL_FULL = 1
    OUTSIDE_SPAN = 2
    KEY_LAPSED = 3


class Code(enum.IntEnum):
    """A status, as kernels hold it."""

    NO_DATA = 0
    LEARNING = 1
    NORMAL = 2
    ABNORMAL = 3
    SENSOR_FAULT = 4


@kernel
def sequence(
    vehicles: Array[Vehicle],
    slots: Array[int],
    rows: Array[Motion],
    first: int,
    now: float,
    out: Samples,
) -> int:
    """Fill `out` from the rows with a slot, from `first` on, and say where it stopped."""
    for i in range(first, len(rows)):
        if out.count + 2 > len(out.items):
            return i
        if slots[i] >= 0:
            vehicle = vehicles[slots[i]]
            vehicle.heard_at = now
            before = out.count
            admit(vehicle.memory.sequence, slots[i], rows[i], out)
            for added in range(before, out.count):
                out.items[added].row = i
    return len(rows)


@kernel
def judge(
    vehicles: Array[Vehicle],
    samples: Samples,
    rules: Rules,
    journal: Journal,
    abnormal: Array[bool],
) -> int:
    """Judge from `samples.judged` on, note the abnormal rows, and say why it stopped."""
    while samples.judged < samples.count:
        if is_full(journal):
            return Stop.JOURNAL_FULL.value
        sample = samples.items[samples.judged]
        vehicle, t = vehicles[sample.slot], sample.motion.t
        journal.slot = sample.slot
        _expire(vehicle, math.inf if sample.arrival == Arrival.REWOUND else t, journal)
        if vehicle.key_lapses and _stopped_for(vehicle, t) > LONG_STOP_S:
            return Stop.KEY_LAPSED.value
        if not _covers(vehicle.span, t):
            return Stop.OUTSIDE_SPAN.value
        _advance(vehicle, sample, journal)
        if sample.arrival == Arrival.CAUGHT_UP:
            vehicle.memory.previous.t, vehicle.memory.doubted_until = math.nan, t + _DOUBTED_S
        if rules.as_published:
            judge_as_published(vehicle, sample.motion, rules, journal)
        elif sample.arrival != Arrival.LATE:
            judge_by_default(vehicle, sample.motion, rules, journal)
        if sample.arrival != Arrival.LATE:
            vehicle.memory.previous = sample.motion
        if sample.row < len(abnormal):
            abnormal[sample.row] = vehicle.memory.episode.open or vehicle.memory.spell.open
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
def cut_short(vehicles: Array[Vehicle], slot: int, journal: Journal) -> None:
    """End a vehicle's flags and trip at its latest sample, because its driver has changed."""
    vehicle = vehicles[slot]
    journal.slot = slot
    _end_all(vehicle, vehicle.memory.trip.end, journal)


@kernel
def update_statuses(vehicles: Array[Vehicle], last: int, now: float, changed: Array[int]) -> int:
    """List the slots whose status or sensors have changed, and return how many."""
    total = 0
    for slot in range(last):
        vehicle = vehicles[slot]
        status, conditions = _status(vehicle, now), 0
        for condition in vehicle.memory.sensors.conditions:
            conditions = 8 * conditions + condition
        if vehicle.present and (status != vehicle.status or conditions != vehicle.conditions):
            vehicle.status, vehicle.conditions = status, conditions
            changed[total] = slot
            total += 1
    return total


@helper
def _status(vehicle: Vehicle, now: float) -> int:
    if vehicle.memory.episode.open or vehicle.memory.spell.open:
        return Code.ABNORMAL.value
    if now - vehicle.heard_at >= QUIET_S or not vehicle.span.open:
        return Code.NO_DATA.value
    if vehicle.memory.sensors.fault:
        return Code.SENSOR_FAULT.value
    return Code.NORMAL.value if vehicle.mature else Code.LEARNING.value


@helper
def _covers(span: Span, t: float) -> bool:
    if not (span.open and span.start <= t < span.end):
        return False
    span.first, span.last = min(span.first, t), max(span.last, t)
    return True


@helper
def _stopped_for(vehicle: Vehicle, t: float) -> float:
    moved_at = vehicle.memory.moved_at
    return vehicle.heard_at - vehicle.signed_on_at if math.isnan(moved_at) else t - moved_at


@helper
def _expire(vehicle: Vehicle, t: float, journal: Journal) -> None:
    """End whatever has reached its deadline by `t`, earliest first."""
    memory = vehicle.memory
    episode, spell = memory.episode, memory.spell
    if spell.open and spell.deadline <= min(t, episode.deadline):
        _clear(spell, memory.spell_trace, spell.deadline, journal)
    if episode.open and episode.deadline <= t:
        _clear(episode, memory.trace, episode.deadline, journal)
    if spell.open and spell.deadline <= t:
        _clear(spell, memory.spell_trace, spell.deadline, journal)
    if memory.trip.open and memory.trip.end + TRIP_GAP_S <= t:
        _end_all(vehicle, memory.trip.end + TRIP_GAP_S, journal)


@helper
def _clear(episode: Episode, trace: Trace, t: float, journal: Journal) -> None:
    episode.open = False
    entry = note(journal, What.CLEARED)
    entry.t, entry.episode = t, episode
    if trace.count:
        entry.trace = trace


@helper
def _end_all(vehicle: Vehicle, t: float, journal: Journal) -> None:
    memory = vehicle.memory
    if memory.episode.open:
        _clear(memory.episode, memory.trace, t, journal)
    if memory.spell.open:
        _clear(memory.spell, memory.spell_trace, t, journal)
    if memory.trip.open:
        _end_second(memory, journal)
        memory.trip.open = False
        entry = note(journal, What.TRIP)
        entry.t, entry.trip = t, memory.trip
    vehicle.span.open = False  # the next trip gets a span, and so an interval, of its own


@helper
def _advance(vehicle: Vehicle, sample: Sample, journal: Journal) -> None:
    """Move the trip and the second on to the sample's time."""
    memory, t, speed = vehicle.memory, sample.motion.t, sample.motion.speed
    if not memory.trip.open:
        if not memory.trip.seconds:  # the very first sample has nothing before it
            memory.previous.t = math.nan
        begin_trip(memory.trip, t)
        begin_second(memory.second, t, not vehicle.mature)
    elif sample.arrival == Arrival.LATE:
        return
    elif t >= memory.second.start + 1:
        _end_second(memory, journal)
        begin_second(memory.second, t, not vehicle.mature)
    travel(memory.trip, t, speed)
    if not math.isnan(speed):
        memory.second.speed = speed
    if not speed < 1 or math.isnan(memory.moved_at):
        memory.moved_at = t


@helper
def _end_second(memory: Memory, journal: Journal) -> None:
    count(memory.trip, memory.second)
    note_second(journal, memory.second)
