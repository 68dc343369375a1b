"""The loops that Python calls. Each stops when it needs Python, and goes on where it stopped."""

import enum
import math
from collections.abc import Callable

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.blindness import (
    Hindrance,
    hindrance,
    is_blind,
    note_heard,
    note_judged,
    note_step,
)
from drivenorm.engine.anomaly.journal import Happening, Journal, is_full, note, note_second
from drivenorm.engine.anomaly.minutes import add_second, copy_minutes
from drivenorm.engine.anomaly.seconds import TRIP_GAP_S, begin_second, begin_trip, count, travel
from drivenorm.engine.anomaly.sequence import Arrival, Sample, Samples, admit, release
from drivenorm.engine.anomaly.slots import (
    Slot,
    clear_all,
    clear_expired,
    follow_episodes,
    judge_silence,
)
from drivenorm.engine.anomaly.vehicle import Memory, Span, Vehicle
from drivenorm.engine.sign_ons import has_lapsed, note_motion
from drivenorm.kernels.jit import helper, kernel, rare_helper
from drivenorm.kernels.structs import Array

QUIET_S = 3.0  # on the runner's clock; well past any delay that a working link adds
_POSE_LASTS_S = 2.0
_DOUBTED_S = 1.5  # as far as the default detector looks back

JudgeBlock = Callable[[Array[Slot], Samples, Journal, Array[bool]], int]


class Stop(enum.IntEnum):
    DONE = 0
    JOURNAL_FULL = 1
    OUTSIDE_SPAN = 2
    KEY_LAPSED = 3
    NEW_TROUBLE = 4


class StatusCode(enum.IntEnum):
    NO_DATA = 0
    LEARNING = 1
    NORMAL = 2
    ABNORMAL = 3
    SENSOR_FAULT = 4
    NOT_JUDGED = 5


@kernel
def sequence(
    slots: Array[Slot],
    places: Array[int],
    rows: Array[Motion],
    first: int,
    now: float,
    out: Samples,
) -> int:
    """Fill `out` from the rows that have a slot, from `first` on, and say where it stopped."""
    for i in range(first, len(rows)):
        if out.count + 2 > len(out.items):
            return i
        if places[i] >= 0:
            vehicle = slots[places[i]].vehicle
            note_heard(vehicle.blindness, now - vehicle.heard_at)
            vehicle.heard_at = now
            before = out.count
            admit(vehicle.memory.sequence, places[i], rows[i], out)
            for added in range(before, out.count):
                out.items[added].row = i
    return len(rows)


def judging_loop(judge: Callable[[Slot, Sample], bool]) -> JudgeBlock:
    """The loop over a block of samples, for a preset's `judge`, which says if it took the sample.

    It goes on from `samples.judged`, marks the rows that had a flag open, and returns a `Stop`.
    """

    @helper
    def loop(
        slots: Array[Slot],
        samples: Samples,
        journal: Journal,
        abnormal: Array[bool],
    ) -> int:
        while samples.judged < samples.count:
            if is_full(journal):
                return Stop.JOURNAL_FULL.value
            sample = samples.items[samples.judged]
            slot, t = slots[sample.slot], sample.motion.t
            vehicle, memory = slot.vehicle, slot.vehicle.memory
            journal.slot = sample.slot
            ends_second = memory.trip.open and t >= memory.second.start + 1
            if ends_second and journal.follows_trouble and _has_new_trouble(slot):
                return Stop.NEW_TROUBLE.value
            _expire(slot, math.inf if sample.arrival == Arrival.REWOUND else t, journal)
            if has_lapsed(memory.shift, t, vehicle.heard_at):
                return Stop.KEY_LAPSED.value
            if not _covers(vehicle.span, t):
                return Stop.OUTSIDE_SPAN.value
            _advance(slot, sample, journal)
            if sample.arrival == Arrival.CAUGHT_UP:
                memory.previous.t, memory.doubted_until = math.nan, t + _DOUBTED_S
            if judge(slot, sample):
                follow_episodes(slot, journal)
                if memory.second.judged:
                    note_judged(vehicle.blindness)
            if sample.arrival != Arrival.LATE:
                memory.previous = sample.motion
            if sample.row < len(abnormal):
                abnormal[sample.row] = vehicle.open_episodes > 0
            samples.judged += 1
        samples.count = samples.judged = 0
        return Stop.DONE.value

    return loop


@kernel
def release_quiet(slots: Array[Slot], first: int, last: int, now: float, out: Samples) -> None:
    """Fill `out` with the samples that quiet vehicles still hold back, as far as it has room."""
    for place in range(first, last):
        vehicle = slots[place].vehicle
        silence = now - vehicle.heard_at
        if vehicle.present and silence >= QUIET_S and out.count < len(out.items):
            release(vehicle.memory.sequence, place, silence, out)


@kernel
def expire_quiet(slots: Array[Slot], first: int, last: int, now: float, journal: Journal) -> None:
    """Let message time run on for quiet vehicles, as far as the journal has room."""
    for place in range(first, last):
        vehicle = slots[place].vehicle
        silence = now - vehicle.heard_at
        if vehicle.present and silence >= QUIET_S and not is_full(journal):
            journal.slot = place
            _expire(slots[place], vehicle.memory.trip.end + silence, journal)


@kernel
def end_trip(slots: Array[Slot], place: int, journal: Journal) -> None:
    """End a vehicle's flags and trip at its latest sample, because its driver has changed."""
    journal.slot = place
    _end_trip(slots[place], slots[place].vehicle.memory.trip.end, journal)


@kernel
def status_of(slots: Array[Slot], place: int, now: float) -> tuple[int, int]:
    """A `StatusCode` and a `Hindrance`."""
    return _status(slots[place].vehicle, now)


@kernel
def update_statuses(slots: Array[Slot], last: int, now: float, changed: Array[int]) -> int:
    """List the slots whose status, hindrance or sensors have changed, and return how many."""
    total = 0
    for place in range(last):
        slot = slots[place]
        status, conditions = _status_and_conditions(slot.vehicle, now)
        if slot.vehicle.present and (status != slot.status or conditions != slot.conditions):
            slot.status, slot.conditions = status, conditions
            changed[total] = place
            total += 1
    return total


@helper
def _has_new_trouble(slot: Slot) -> bool:
    """Whether its hindrance or its sensors have changed since the last call."""
    slot.vehicle.blindness.unjudged_s = 0.0  # in a recording, only the messages' time counts
    status, conditions = _status_and_conditions(slot.vehicle, slot.vehicle.heard_at)
    before, slot.trouble = slot.trouble, 2 * conditions + (status == StatusCode.SENSOR_FAULT.value)
    return slot.trouble != before


@helper
def _status_and_conditions(vehicle: Vehicle, now: float) -> tuple[int, int]:
    """The second packs the hindrance and each sensor's condition."""
    status, conditions = _status(vehicle, now)
    for condition in vehicle.memory.sensors.conditions:
        conditions = 8 * conditions + condition
    return status, conditions


@helper
def _status(vehicle: Vehicle, now: float) -> tuple[int, int]:
    blind, cause = is_blind(vehicle.blindness), hindrance(vehicle.blindness)
    mixed = vehicle.memory.sequence.senders.mixed
    if mixed:
        blind, cause = True, Hindrance.TWO_SENDERS.value
    if vehicle.open_episodes:
        return StatusCode.ABNORMAL.value, cause
    if now - vehicle.heard_at >= QUIET_S or not (vehicle.span.open or blind):
        return StatusCode.NO_DATA.value, Hindrance.NONE.value
    if vehicle.memory.sensors.fault and not mixed:
        return StatusCode.SENSOR_FAULT.value, cause
    if cause == Hindrance.NO_VALUES.value and not vehicle.mature:  # the paper's first day
        return StatusCode.LEARNING.value, Hindrance.NONE.value
    if blind:
        return StatusCode.NOT_JUDGED.value, cause
    return StatusCode.NORMAL.value if vehicle.mature else StatusCode.LEARNING.value, cause


@helper
def _covers(span: Span, t: float) -> bool:
    if not (span.open and span.start <= t < span.end):
        return False
    span.first, span.last = min(span.first, t), max(span.last, t)
    return True


@helper
def _expire(slot: Slot, t: float, journal: Journal) -> None:
    """End whatever has reached its deadline by `t`."""
    memory, trip = slot.vehicle.memory, slot.vehicle.memory.trip
    if trip.open and trip.end + QUIET_S <= t and not memory.is_silent:
        memory.is_silent = True
        judge_silence(slot, memory.previous)
        follow_episodes(slot, journal)
    clear_expired(slot, t, journal)
    if trip.open and trip.end + TRIP_GAP_S <= t:
        _end_trip(slot, trip.end + TRIP_GAP_S, journal)


@rare_helper
def _end_trip(slot: Slot, t: float, journal: Journal) -> None:
    clear_all(slot, t, journal)
    memory = slot.vehicle.memory
    if memory.trip.open:
        _end_second(slot, journal)
        memory.trip.open = False
        entry = note(journal, Happening.TRIP)
        entry.t, entry.trip = t, memory.trip
        copy_minutes(entry.minutes, slot.minutes)
    slot.vehicle.span.open = False  # so that the next trip is a new interval of the day's coverage


@helper
def _advance(slot: Slot, sample: Sample, journal: Journal) -> None:
    """Move the trip and the second on to the sample's time."""
    vehicle, memory = slot.vehicle, slot.vehicle.memory
    t, speed = sample.motion.t, sample.motion.speed
    if not memory.trip.open:
        if not memory.previous.t:  # the very first sample has nothing before it
            memory.previous.t = math.nan
        begin_trip(memory.trip, t)
        slot.minutes.count = 0
        begin_second(memory.second, t, not vehicle.mature)
    elif sample.arrival == Arrival.LATE:
        return
    elif t >= memory.second.start + 1:
        _end_second(slot, journal)
        begin_second(memory.second, t, not vehicle.mature)
    note_step(vehicle.blindness, t - memory.trip.end)
    travel(memory.trip, t, speed)
    memory.is_silent = False
    if not math.isnan(speed):
        memory.second.speed = speed
    note_motion(memory.shift, t, speed)
    if vehicle.parameters.positions:
        _follow_pose(memory, sample.motion)


@helper
def _follow_pose(memory: Memory, now: Motion) -> None:
    pose = memory.pose
    if abs(now.lat) + abs(now.lon) > 0:
        pose.lat, pose.lon, pose.heading, memory.posed_at = now.lat, now.lon, now.heading, now.t
    elif abs(now.t - memory.posed_at) > _POSE_LASTS_S:
        pose.lat = pose.lon = pose.heading = 0.0
    memory.second.pose = pose


@helper
def _end_second(slot: Slot, journal: Journal) -> None:
    memory = slot.vehicle.memory
    add_second(slot.minutes, slot.vehicle, memory.second)
    count(memory.trip, memory.second)
    note_second(journal, memory.second)
