"""A vehicle's latest state, smoothed over its messages, and a grid that finds those nearby."""

import math
from typing import Annotated

from drivenorm.bsm import Bsm
from drivenorm.engine.conflict.earth import Triple, Vector, between, dot, load, locate, moved, store
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

STALE_S = 1.5
CELL_M = 600.0  # twice the distance at which two vehicles can matter to each other
_BUCKETS = 2**14
_CAR_LENGTH, _CAR_WIDTH = 4.5, 1.8
_GAIN = 0.3  # the weight of a measured position, heading or yaw rate against the predicted one
_COURSE_DEGREES = 4.5e-5  # 5 m: the least travel from which a missing heading is worked out
_JUMP_M, _JUMP_DEGREES = 6.0, 15.0  # a larger error of prediction is a jump, and is not smoothed
_SPIKE = 4.0  # m/s²: a larger change of acceleration is ignored until a second message confirms it


class Track(Struct):
    known: bool
    fresh: bool  # the latest message started the track, or restarted it after a gap
    superseded: bool  # a new id appeared in the same spot; cleared if this one is heard again
    t: float
    place: Vector
    ahead: Vector
    right: Vector
    heading: float
    aimless: bool  # it is standing still, and its heading has never been known
    anchor_lat: float  # the earlier position from which a missing heading is worked out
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
    host: int  # its slot among the hosts, or negative if it is not a host
    bucket: int  # its grid bucket plus one, so that 0 means none
    next: int  # the slot of the next track in that bucket, also plus one


class Grid(Struct):
    heads: Annotated[Array[int], _BUCKETS]


@helper
def follow(track: Track, bsm: Bsm) -> bool:
    """Update the track. False if the message is late, or lacks a position, speed or heading."""
    step = bsm.t - track.t
    continues = track.known and abs(step) <= STALE_S
    speed = _or_else(bsm.speed, track.speed if continues else math.nan)
    if (continues and step <= 0) or math.isnan(bsm.lat + bsm.lon + speed):
        return False
    reported = _or_else(bsm.heading, _course(track, bsm))
    turn = (reported - track.heading + 180) % 360 - 180
    if continues:
        measured = _or_else(bsm.yaw, _or_else(turn / step, 0.0) if speed > 2 else 0.0)
        track.yaw += _GAIN * (measured - track.yaw)
        predicted = measured * step
        error = _or_else(turn - predicted, 0.0)
        heading = track.heading + predicted + error * (_GAIN if abs(error) < _JUMP_DEGREES else 1)
        ax = _or_else(bsm.ax, track.ax + _GAIN * ((speed - track.speed) / step - track.ax))
        track.ax = ax if abs(ax - track.raw_ax) < _SPIKE else track.ax
    else:
        heading, ax = (
            _or_else(reported, 0.0 if speed < 0.5 else math.nan),
            _or_else(bsm.ax, 0.0),
        )
        if math.isnan(heading):
            return False
        track.yaw, track.ax, track.grade = _or_else(bsm.yaw, 0.0), ax, 0.0
    place, ahead, right = locate(bsm.lat, bsm.lon, heading)
    if continues:
        travelled = (speed + track.speed) / 2 * step
        expected = moved(
            moved(load(track.place), load(track.ahead), travelled / 2), ahead, travelled / 2
        )
        residual = between(expected, place)
        if dot(residual, residual) < _JUMP_M**2:
            place = moved(expected, residual, _GAIN)
        climb = _or_else(bsm.elev - track.elev - track.grade * travelled, 0.0)
        track.grade = min(
            max(track.grade + climb * (travelled > 0.1) / max(travelled, 30), -0.15), 0.15
        )
    store(track.place, place)
    store(track.ahead, ahead)
    store(track.right, right)
    track.known, track.t, track.heading, track.speed = True, bsm.t, heading % 360, speed
    track.fresh, track.superseded = not continues, False
    track.aimless = math.isnan(reported) and (track.aimless or not continues)
    track.raw_ax, track.elev = ax, bsm.elev
    track.length, track.width = _or_else(bsm.length, _CAR_LENGTH), _or_else(bsm.width, _CAR_WIDTH)
    if track.aimless:
        track.length = track.width
    return True


@helper
def _course(track: Track, bsm: Bsm) -> float:
    """The direction of the last few metres travelled, or NaN until the vehicle has gone so far."""
    if not math.isnan(bsm.heading):
        return math.nan
    north = bsm.lat - track.anchor_lat
    east = ((bsm.lon - track.anchor_lon + 180) % 360 - 180) * math.cos(math.radians(bsm.lat))
    degrees = math.hypot(north, east)
    if degrees < _COURSE_DEGREES:
        return math.nan
    track.anchor_lat, track.anchor_lon = bsm.lat, bsm.lon
    return math.degrees(math.atan2(east, north)) if degrees < 10 * _COURSE_DEGREES else math.nan


@helper
def place_at(track: Track, t: float) -> Triple:
    return moved(load(track.place), load(track.ahead), track.speed * (t - track.t))


@helper
def bucket_near(place: Triple, corner: int) -> int:
    """The hash bucket of one of the eight grid cells nearest to a place.

    Together they cover everything within half a cell of it. Corner 0 is the cell that it is in.
    """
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
def _or_else(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value
