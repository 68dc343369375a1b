"""Turns fixes at uneven times into each vehicle's footprint at every tick of one clock."""

import math
from typing import Annotated

import numpy as np

from drivenorm.engine.conflict.earth import Triple, Vector, between, dot, load, locate, moved, store
from drivenorm.kernels.jit import helper, kernel, rare_helper
from drivenorm.kernels.maths import wrapped
from drivenorm.kernels.structs import Array, Records, Struct

RATE = 10  # ticks a second
MAX_GAP_S = 2.0  # a longer silence ends a path
COURSE_S = 1.0  # the furthest look either way for a missing heading
_COURSE_M = 3.0  # a shorter move says more of the noise than of the heading
_JUMP_M = 10.0
_PATHS_A_NAME = 8
_ON_TICK = 0.01  # of a tick: Unix times are not exact as floats


class Fix(Struct):
    """One report of a vehicle. Its heading, speed and elevation may be NaN."""

    name: int
    t: float
    north: float  # degrees on the Earth, and otherwise metres
    east: float
    elev: float
    heading: float  # where the nose points
    speed: float
    reverse: bool
    length: float
    width: float
    lead: float  # the metres by which the position is ahead of the centre
    place: Vector
    path: int


class Footprint(Struct):
    """The rectangle that a vehicle covers at one tick, and how fast it moves."""

    centre: Vector
    ahead: Vector
    right: Vector
    speed: float  # negative in reverse
    half_length: float
    half_width: float
    elev: float


class Path(Struct):
    """A vehicle's footprints, from tick `first` to tick `last`."""

    name: int
    first: int
    last: int
    base: int  # plus a tick, this is the row of its footprint
    stride: float  # the most metres that it moves in a tick


class _Ends(Struct):
    rows: Annotated[Array[int], _PATHS_A_NAME]


def follow(fixes: Records, on_earth: bool) -> tuple[Records, Records, Records]:
    """From fixes in time order: the paths, their footprints, and the fixes with gaps filled."""
    fixes = fixes.take(np.argsort(fixes["name"], kind="stable"))
    _link(fixes, on_earth, _Ends.new())
    numbers = fixes["path"]
    if (np.diff(numbers, prepend=0) < 0).any():
        fixes = fixes.take(np.argsort(numbers, kind="stable")[(numbers < 0).sum() :])
    bounds = np.append(np.flatnonzero(np.diff(fixes["path"], prepend=-1)), len(fixes))
    paths = np.zeros(len(bounds) - 1, Path.dtype)
    paths["name"] = fixes["name"][bounds[:-1]]
    paths["first"] = np.ceil(fixes["t"][bounds[:-1]] * RATE - _ON_TICK)
    paths["last"] = np.floor(fixes["t"][bounds[1:] - 1] * RATE + _ON_TICK)
    counts = paths["last"] - paths["first"] + 1
    paths["base"] = np.cumsum(counts) - counts - paths["first"]
    footprints = np.zeros(counts.sum(), Footprint.dtype)
    _resample(fixes, bounds, on_earth, paths, footprints)
    return paths[counts > 0], footprints, fixes


@rare_helper
def _frame(north: float, east: float, heading: float, earth: bool) -> tuple[Triple, Triple, Triple]:
    if earth:
        return locate(north, east, heading)
    sin, cos = math.sin(math.radians(heading)), math.cos(math.radians(heading))
    return (east, north, 0.0), (sin, cos, 0.0), (cos, -sin, 0.0)


@helper
def distance(a: Vector, b: Vector) -> float:
    offset = between(load(a), load(b))
    return math.sqrt(dot(offset, offset))


@kernel
def _link(fixes: Array[Fix], on_earth: bool, ends: _Ends) -> None:
    """Give each fix to the nearest path of its name that could have reached it, or to a new one.

    So a wild fix, or another vehicle with the same id, drags no path across the road.
    A repeated fix gets the path -1.
    """
    paths = known = 0
    for row in range(len(fixes)):
        fix = fixes[row]
        store(fix.place, _frame(fix.north, fix.east, 0.0, on_earth)[0])
        if row and fix.name != fixes[row - 1].name:
            known = 0
        nearest, least, oldest = -1, math.inf, 0
        for slot in range(known):
            end = fixes[ends.rows[slot]]
            gap, metres = fix.t - end.t, distance(end.place, fix.place)
            speed = 70.0 if math.isnan(fix.speed + end.speed) else max(fix.speed, end.speed)
            if gap <= MAX_GAP_S + 1e-3 and metres < min(least, _JUMP_M + 1.5 * speed * gap):
                nearest, least = slot, metres
            if ends.rows[slot] < ends.rows[oldest]:
                oldest = slot
        if nearest < 0:
            nearest = known if known < _PATHS_A_NAME else oldest
            known = max(known, nearest + 1)
            fix.path, paths = paths, paths + 1
        elif fix.t == fixes[ends.rows[nearest]].t:
            fix.path = -1
            continue
        else:
            fix.path = fixes[ends.rows[nearest]].path
        ends.rows[nearest] = row


@helper
def _fill(fixes: Array[Fix], first: int, last: int, on_earth: bool) -> None:
    """Work out missing speeds and headings from the positions before and after."""
    for row in range(first, last + 1):
        fix = fixes[row]
        if not math.isnan(fix.speed + fix.heading):
            continue
        low, high = max(row - 1, first), min(row + 1, last)
        while distance(fixes[low].place, fixes[high].place) < _COURSE_M:
            earlier = low > first and fix.t - fixes[low - 1].t < COURSE_S + 1e-3
            later = high < last and fixes[high + 1].t - fix.t < COURSE_S + 1e-3
            if not (earlier or later):
                break
            low, high = low - earlier, high + later
        metres = distance(fixes[low].place, fixes[high].place)
        if math.isnan(fix.speed):
            fix.speed = metres / (fixes[high].t - fixes[low].t) if high > low else 0.0
        if math.isnan(fix.heading) and metres >= _COURSE_M:
            _, north, east = _frame(fix.north, fix.east, 0.0, on_earth)
            move = between(load(fixes[low].place), load(fixes[high].place))
            course = math.degrees(math.atan2(dot(move, east), dot(move, north)))
            fix.heading = course + 180 * fix.reverse
        elif math.isnan(fix.heading) and row > first:
            fix.heading = fixes[row - 1].heading
    for row in range(last - 1, first - 1, -1):
        if math.isnan(fixes[row].heading):
            fixes[row].heading = fixes[row + 1].heading


@kernel
def _resample(
    fixes: Array[Fix],
    bounds: Array[int],
    on_earth: bool,
    paths: Array[Path],
    footprints: Array[Footprint],
) -> None:
    for number in range(len(paths)):
        path, row, last = paths[number], bounds[number], bounds[number + 1] - 1
        _fill(fixes, row, last, on_earth)
        for tick in range(path.first, path.last + 1):
            while row < last and fixes[row + 1].t * RATE <= tick + _ON_TICK:
                row += 1
            before, after = fixes[row], fixes[min(row + 1, last)]
            share = max(tick / RATE - before.t, 0.0) / (after.t - before.t) if row < last else 0.0
            footprint = footprints[path.base + tick]
            _interpolate(before, after, share, on_earth, footprint)
            if tick > path.first:
                stride = distance(footprints[path.base + tick - 1].centre, footprint.centre)
                path.stride = max(path.stride, stride)


@helper
def _interpolate(
    before: Fix, after: Fix, share: float, on_earth: bool, footprint: Footprint
) -> None:
    heading = before.heading + share * wrapped(after.heading - before.heading)
    aimless = math.isnan(heading)
    _, ahead, right = _frame(before.north, before.east, 0.0 if aimless else heading, on_earth)
    place = moved(load(before.place), between(load(before.place), load(after.place)), share)
    store(footprint.centre, moved(place, ahead, -before.lead))
    store(footprint.ahead, ahead)
    store(footprint.right, right)
    start, end = before.speed * (1 - 2 * before.reverse), after.speed * (1 - 2 * after.reverse)
    footprint.speed, footprint.elev = start + share * (end - start), before.elev
    footprint.half_length, footprint.half_width = before.length / 2, before.width / 2
    if aimless and on_earth:  # in a road's own axes, north is along the road
        footprint.half_length, footprint.speed = footprint.half_width, 0.0
