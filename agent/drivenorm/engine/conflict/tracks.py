"""A vehicle's latest state, smoothed over its messages, and a grid that finds those nearby."""

import math
from typing import Annotated

from drivenorm.engine.conflict.earth import Triple, Vector, between, dot, load, locate, moved, store
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

STALE_S = 1.5
CELL_M = 600.0  # twice the distance at which two vehicles can matter to each other
_BUCKETS = 2**14
_CAR_LENGTH, _CAR_WIDTH = 4.5, 1.8
_TRUST = 0.3  # in a new position, heading or yaw rate, against the one foreseen
_COURSE_DEGREES = 4.5e-5  # 5 m
_JUMP_M, _JUMP_DEGREES, _SPIKE = 6.0, 15.0, 4.0


class Report(Struct):
    """A row of a batch."""

    t: float
    speed: float
    heading: float
    ax: float
    ay: float
    yaw: float
    lat: float
    lon: float
    elev: float
    length: float
    width: float
    hard_braking: float


class Track(Struct):
    known: bool
    fresh: bool  # its latest message was its first
    superseded: bool  # by a new id in the same spot, until it is heard again
    t: float
    place: Vector
    ahead: Vector
    right: Vector
    heading: float
    aimless: bool  # it stands, and has never had a heading
    anchor_lat: float  # from where a missing heading is measured
    anchor_lon: float
    speed: float
    ax: float
    raw_ax: float
    yaw: float  # degrees a second
    elev: float
    grade: float
    length: float
    width: float
    abnormal: bool
    host: int  # its slot as a host, or negative
    bucket: int  # these two are one more than an index, so that 0 is none
    next: int


class Grid(Struct):
    heads: Annotated[Array[int], _BUCKETS]


@helper
def follow(track: Track, report: Report) -> bool:
    """Take in a message, unless it is late or says too little, and say whether it was taken."""
    step = report.t - track.t
    goes_on = track.known and abs(step) <= STALE_S
    speed = _given(report.speed, track.speed if goes_on else math.nan)
    if (goes_on and step <= 0) or math.isnan(report.lat + report.lon + speed):
        return False
    reported = _given(report.heading, _course(track, report))
    turn = (reported - track.heading + 180) % 360 - 180
    if goes_on:
        measured = _given(report.yaw, _given(turn / step, 0.0) if speed > 2 else 0.0)
        track.yaw += _TRUST * (measured - track.yaw)
        foreseen = measured * step
        error = _given(turn - foreseen, 0.0)
        heading = track.heading + foreseen + error * (_TRUST if abs(error) < _JUMP_DEGREES else 1)
        ax = _given(report.ax, track.ax + _TRUST * ((speed - track.speed) / step - track.ax))
        track.ax = ax if abs(ax - track.raw_ax) < _SPIKE else track.ax
    else:
        heading, ax = (
            _given(reported, 0.0 if speed < 0.5 else math.nan),
            _given(report.ax, 0.0),
        )
        if math.isnan(heading):
            return False
        track.yaw, track.ax, track.grade = _given(report.yaw, 0.0), ax, 0.0
    place, ahead, right = locate(report.lat, report.lon, heading)
    if goes_on:
        travelled = (speed + track.speed) / 2 * step
        expected = moved(
            moved(load(track.place), load(track.ahead), travelled / 2), ahead, travelled / 2
        )
        surprise = between(expected, place)
        if dot(surprise, surprise) < _JUMP_M**2:
            place = moved(expected, surprise, _TRUST)
        climb = _given(report.elev - track.elev - track.grade * travelled, 0.0)
        track.grade = min(
            max(track.grade + climb * (travelled > 0.1) / max(travelled, 30), -0.15), 0.15
        )
    store(track.place, place)
    store(track.ahead, ahead)
    store(track.right, right)
    track.known, track.t, track.heading, track.speed = True, report.t, heading % 360, speed
    track.fresh, track.superseded = not goes_on, False
    track.aimless = math.isnan(reported) and (track.aimless or not goes_on)
    track.raw_ax, track.elev = ax, report.elev
    track.length, track.width = _given(report.length, _CAR_LENGTH), _given(report.width, _CAR_WIDTH)
    if track.aimless:
        track.length = track.width
    return True


@helper
def _course(track: Track, report: Report) -> float:
    """The heading by the last few metres travelled, or NaN until there are enough."""
    if not math.isnan(report.heading):
        return math.nan
    north = report.lat - track.anchor_lat
    east = ((report.lon - track.anchor_lon + 180) % 360 - 180) * math.cos(math.radians(report.lat))
    degrees = math.hypot(north, east)
    if degrees < _COURSE_DEGREES:
        return math.nan
    track.anchor_lat, track.anchor_lon = report.lat, report.lon
    return math.degrees(math.atan2(east, north)) if degrees < 10 * _COURSE_DEGREES else math.nan


@helper
def place_at(track: Track, t: float) -> Triple:
    return moved(load(track.place), load(track.ahead), track.speed * (t - track.t))


@helper
def bucket_near(place: Triple, corner: int) -> int:
    """One of the eight cells that together hold all within half a cell. Corner 0 is its own."""
    key = 0
    for axis, prime in enumerate((73_856_093, 19_349_663, 83_492_791)):
        position = place[axis] / CELL_M
        cell = math.floor(position)
        if corner >> axis & 1:
            cell += 1 if position - cell >= 0.5 else -1
        key += cell * prime
    return key % _BUCKETS


@helper
def file_in_grid(grid: Grid, tracks: Array[Track], slot: int) -> None:
    track = tracks[slot]
    bucket = bucket_near(load(track.place), 0)
    if bucket + 1 != track.bucket:
        remove_from_grid(grid, tracks, slot)
        track.bucket, track.next = bucket + 1, grid.heads[bucket]
        grid.heads[bucket] = slot + 1


@helper
def remove_from_grid(grid: Grid, tracks: Array[Track], slot: int) -> None:
    track = tracks[slot]
    if not track.bucket:
        return
    link = grid.heads[track.bucket - 1]
    if link == slot + 1:
        grid.heads[track.bucket - 1] = track.next
    else:
        while tracks[link - 1].next != slot + 1:
            link = tracks[link - 1].next
        tracks[link - 1].next = track.next
    track.bucket = 0


@helper
def _given(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value
