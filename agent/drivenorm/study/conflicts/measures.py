"""Time to collision, DRAC and post-encroachment time, for one second of a pair."""

import math

from drivenorm.engine.conflict.earth import Triple, Vector, between, dot, load, moved, store
from drivenorm.engine.conflict.prediction import (
    MAX_DRAC,
    Body,
    Geometry,
    geometry_at,
    time_to_contact,
)
from drivenorm.kernels.jit import helper, kernel, rare_helper
from drivenorm.kernels.structs import Array, Struct
from drivenorm.study.conflicts.footprints import RATE, Footprint, Path
from drivenorm.study.conflicts.index import Pair

_ONE_SWEEP_S = 0.25
_SIDEWAYS = 0.75  # of their half widths: so far off line, one enters the other's trail by its side
_INSIDE = 1e-3  # of a tick: keeps rounding from parting two rectangles that just touch


class Moment(Struct):
    """When a measure was least. `value` is infinite if it never existed."""

    value: float
    t: float
    geometry: int
    place: Vector
    speed_a: float
    speed_b: float


class Meeting(Struct):
    """One second of a pair, or an encounter that is made of such seconds."""

    a: int
    b: int
    second: int
    start: float  # infinite while they only follow each other
    end: float
    ttc: Moment
    pet: Moment
    drac: float
    entry: float  # when the first of them left the first ground that they share here
    entry_geometry: int
    shared: float  # the last time at which one was on the other's trail
    encroaches: bool


@helper
def clear(meeting: Meeting) -> None:
    meeting.start, meeting.end, meeting.encroaches = math.inf, -math.inf, False
    meeting.ttc.value, meeting.pet.value, meeting.drac = math.inf, math.inf, 0.0


@kernel
def measure(
    pairs: Array[Pair],
    paths: Array[Path],
    footprints: Array[Footprint],
    horizon: float,
    lags: int,
    max_height: float,
    meetings: Array[Meeting],
) -> int:
    """Write a meeting for each pair that has a measure, and return how many there are."""
    count = 0
    for pair in pairs:
        a, b, meeting = paths[pair.a], paths[pair.b], meetings[count]
        clear(meeting)
        meeting.a, meeting.b, meeting.second = a.name, b.name, pair.second
        meeting.shared = -math.inf
        for tick in range(pair.second * RATE, (pair.second + 1) * RATE):
            has_a, has_b = a.first <= tick <= a.last, b.first <= tick <= b.last
            if pair.closing and has_a and has_b:
                one, other = footprints[a.base + tick], footprints[b.base + tick]
                if not abs(one.elev - other.elev) > max_height:
                    _note_course(meeting, one, other, tick / RATE, horizon)
            if pair.a_on_trail and has_a:
                _note_trail(meeting, b, a, footprints, tick, lags, max_height)
            if pair.b_on_trail and has_b:
                _note_trail(meeting, a, b, footprints, tick, lags, max_height)
        count += min(meeting.ttc.value, meeting.pet.value) < math.inf
    return count


@helper
def _body(footprint: Footprint, frame: Footprint, shift: float, speed: float) -> Body:
    """Seen from `frame`, `shift` metres further on. In reverse it is turned about."""
    offset = moved(
        between(load(frame.centre), load(footprint.centre)), load(footprint.ahead), shift
    )
    ahead, right, way = load(frame.ahead), load(frame.right), -1.0 if speed < 0 else 1.0
    cos, sin = way * dot(load(footprint.ahead), ahead), way * dot(load(footprint.ahead), right)
    x, y = dot(offset, ahead), dot(offset, right)
    return Body(
        x, y, cos, sin, abs(speed), 0.0, 0.0, footprint.half_length, footprint.half_width, 0.0
    )


@rare_helper
def _contact(
    a: Footprint, a_shift: float, a_move: float, b: Footprint, b_shift: float, b_move: float
) -> float:
    """The share of their moves, in metres, after which they touch.

    A sweep is exact for straight moves, so they are sped up until a single one covers them.
    """
    first = _body(a, a, a_shift, a_move / _ONE_SWEEP_S)
    second = _body(b, a, b_shift, b_move / _ONE_SWEEP_S)
    return time_to_contact(first, second, _ONE_SWEEP_S) / _ONE_SWEEP_S


@helper
def _geometry(a: Footprint, b: Footprint) -> int:
    return geometry_at(_body(a, a, 0.0, 0.0), _body(b, a, 0.0, 0.0), 0.0)


@helper
def _midway(a: Footprint, a_shift: float, b: Footprint, b_shift: float) -> Triple:
    one = moved(load(a.centre), load(a.ahead), a_shift)
    return moved(one, between(one, moved(load(b.centre), load(b.ahead), b_shift)), 0.5)


@helper
def _note_course(meeting: Meeting, a: Footprint, b: Footprint, t: float, horizon: float) -> None:
    ttc = horizon * _contact(a, 0.0, a.speed * horizon, b, 0.0, b.speed * horizon)
    if ttc == math.inf:
        return
    meeting.start, meeting.end = min(meeting.start, t), t
    if ttc > 0:
        squared = (
            a.speed**2 + b.speed**2 - 2 * a.speed * b.speed * dot(load(a.ahead), load(b.ahead))
        )
        drac = min(math.sqrt(max(squared, 0.0)) / (2 * ttc), MAX_DRAC)
        meeting.drac = max(meeting.drac, drac)
    least = meeting.ttc
    if ttc < least.value:
        least.value, least.t, least.geometry = ttc, t, _geometry(a, b)
        least.speed_a, least.speed_b = abs(a.speed), abs(b.speed)
        store(least.place, _midway(a, a.speed * ttc, b, b.speed * ttc))


@helper
def _step_back(path: Path, footprints: Array[Footprint], tick: int) -> float:
    """The metres ahead at which it was a tick earlier."""
    footprint, before = (
        footprints[path.base + tick],
        footprints[path.base + max(tick - 1, path.first)],
    )
    return dot(between(load(footprint.centre), load(before.centre)), load(footprint.ahead))


@rare_helper
def _note_trail(
    meeting: Meeting,
    first: Path,
    second: Path,
    footprints: Array[Footprint],
    tick: int,
    lags: int,
    max_height: float,
) -> None:
    """Go back along the path of `first`, to when it last touched where `second` is now."""
    now = footprints[second.base + tick]
    then, earliest = min(tick, first.last), max(tick - lags + 1, first.first)
    while then >= earliest:
        past = footprints[first.base + then]
        seen = _body(past, now, 0.0, 0.0)
        clearance = abs(seen.x) - now.half_length - past.half_length - past.half_width
        if clearance > first.stride:  # it cannot have been here in the ticks that this takes
            then -= max(int(min(clearance / (first.stride + 1e-9), lags)), 1)
            continue
        back = _step_back(first, footprints, then)
        width = now.half_width + past.half_width + (past.half_length + abs(back)) * abs(seen.sin)
        share = _contact(now, 0.0, 0.0, past, 0.0, back) if abs(seen.y) <= width else math.inf
        if share <= 1:
            break
        then -= 1
    else:
        return
    if abs(now.elev - past.elev) > max_height:
        return
    geometry = _geometry(now, past)
    if geometry == Geometry.REAR_END.value and first.last < second.first:
        return  # this may be one vehicle, which has changed its id

    # The second arrived some time between the last tick and this one.
    step = _step_back(second, footprints, tick)
    arrival = _contact(now, step, -step, past, back * (share + _INSIDE), 0.0)
    left, arrived = then - share, tick - 1 + (min(arrival, 1.0) if step else 1.0)
    if meeting.shared == -math.inf:
        sideways = abs(seen.y) > _SIDEWAYS * (now.half_width + past.half_width)
        merges = sideways and geometry == Geometry.REAR_END.value
        meeting.entry_geometry = Geometry.LANE_CHANGE.value if merges else geometry
        meeting.entry = left / RATE
    meeting.shared = tick / RATE
    pet, least = max(arrived - left, 0.0) / RATE, meeting.pet
    if pet < least.value:
        least.value, least.t, least.geometry = pet, arrived / RATE, geometry
        a, b = (past, now) if first.name == meeting.a else (now, past)
        least.speed_a, least.speed_b = abs(a.speed), abs(b.speed)
        store(least.place, _midway(now, 0.0, past, back * share))
