"""Finds each frame's leader from positions, and how fast the gap to it is closing."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from drivenorm.conflict.earth import between, dot, locate
from drivenorm.errors import UserError
from drivenorm.formats.units import METRES_PER_DEGREE
from drivenorm.jit import kernel
from drivenorm.structs import Floats, Indices, Mask

USUAL_LENGTH_M = 4.5
_LEAST_GAP_M = 0.5
_LARGEST_JOLT_M = 1.0  # of position from its course, within one frame
_LARGEST_JOLT_MS = 5.0  # of speed
_DOUBTED_FRAMES = 20  # on either side of an impossible gap, whose approach is as wrong as it is
_RANGE_M, _HALF_LANE_M, _SAME_WAY = 150.0, 1.8, math.cos(math.radians(30))


class Pairs(NamedTuple):
    """Frames of followers and of their leaders, with the net gap between each two."""

    follower: Indices
    leader: Indices
    gap: Floats


class Closing(NamedTuple):
    on_leader: Floats
    of_follower: Floats
    impossible: int  # gaps


def pairs_in_lanes(frames: pl.DataFrame, lane: Indices) -> Pairs:
    along = frames["along"].to_numpy()
    keys = [
        frames["road"].to_numpy(),
        lane,
        frames["frame"].to_numpy(),
        (along * 10).astype(np.int64),
    ]
    keys = [key - key.min() for key in keys]
    sizes = [int(key.max()) + 1 for key in keys]
    if math.prod(sizes) >= 2**63:
        raise UserError("the frames, lanes or positions lie too far apart to be of one recording")
    places = np.ravel_multi_index(keys, sizes)
    order = np.argsort(places)
    share_a_lane = np.flatnonzero(np.diff(places[order] // sizes[-1]) == 0)
    follower, leader = order[share_a_lane], order[share_a_lane + 1]
    return Pairs(follower, leader, (along - _lengths(frames))[leader] - along[follower])


def pairs_on_earth(frames: pl.DataFrame) -> tuple[Pairs, Mask]:
    """For BSMs, which give centres and no lanes. Also, which frames have any vehicle in range."""
    placed = frames.with_row_index().drop_nulls(["lat", "lon", "heading"]).sort("frame", "lat")
    rows = placed["index"].to_numpy().astype(np.int64)
    ahead, distance = np.full(len(rows), -1), np.full(len(rows), _RANGE_M)
    in_company = np.zeros(frames.height, bool)
    poses = placed["frame", "lat", "lon", "heading"].cast(pl.Float64).to_numpy(order="c")
    _look_ahead(poses, rows, ahead, distance, in_company)
    follower, leader, lengths = rows[ahead >= 0], ahead[ahead >= 0], _lengths(frames)
    gap = distance[ahead >= 0] - (lengths[follower] + lengths[leader]) / 2
    return Pairs(follower, leader, gap), in_company


def closing_rates(frames: pl.DataFrame, pairs: Pairs) -> Closing:
    """Speed difference over gap: 0 where that is negative or absent, NaN where it is doubted."""
    speed, jolted = frames["speed"].to_numpy(), _jolted(frames)
    impossible = ~(pairs.gap >= _LEAST_GAP_M)
    rates = np.maximum(speed[pairs.follower] - speed[pairs.leader], 0)
    rates /= np.maximum(pairs.gap, _LEAST_GAP_M)
    rates[jolted[pairs.follower] | jolted[pairs.leader]] = np.nan

    def by_frame(own: Indices) -> Floats:
        spread = np.zeros(frames.height)
        spread[own] = rates
        track, wrong = frames["track"].to_numpy(), own[impossible]
        for step in range(-_DOUBTED_FRAMES, _DOUBTED_FRAMES + 1):
            near = np.clip(wrong + step, 0, len(track) - 1)
            spread[near[track[near] == track[wrong]]] = np.nan
        return spread

    return Closing(by_frame(pairs.follower), by_frame(pairs.leader), int(impossible.sum()))


def _lengths(frames: pl.DataFrame) -> Floats:
    if "length" not in frames:
        return np.full(frames.height, USUAL_LENGTH_M)
    return frames["length"].fill_null(USUAL_LENGTH_M).to_numpy()


def _jolted(frames: pl.DataFrame) -> Mask:
    """The frames that lie off the line between their neighbours, as no vehicle can."""

    def jolt(name: str) -> pl.Expr:
        return (pl.col(name) - (pl.col(name).shift(1) + pl.col(name).shift(-1)) / 2).abs()

    breaks = pl.col("begins") | (pl.col("road") != pl.col("road").shift())
    wild = jolt("speed") > _LARGEST_JOLT_MS
    if "along" in frames:
        wild |= jolt("along") > _LARGEST_JOLT_M
    jolted = frames.select((wild & ~breaks & ~breaks.shift(-1)).fill_null(False))
    return jolted.to_series().to_numpy()


@kernel
def _look_ahead(
    poses: Floats, rows: Indices, ahead: Indices, distance: Floats, in_company: Mask
) -> None:
    """`poses` are frame, latitude, longitude and heading, sorted, so the near ones are adjacent."""
    first, reach = 0, _RANGE_M / METRES_PER_DEGREE
    for own in range(len(poses)):
        frame, lat = poses[own, 0], poses[own, 1]
        place, forward, right = locate(lat, poses[own, 2], poses[own, 3])
        while poses[first, 0] < frame or poses[first, 1] < lat - reach:
            first += 1
        for other in range(first, len(poses)):
            if poses[other, 0] > frame or poses[other, 1] > lat + reach:
                break
            there, its_forward, _ = locate(poses[other, 1], poses[other, 2], poses[other, 3])
            away = between(place, there)
            in_company[rows[own]] |= other != own and dot(away, away) < _RANGE_M**2
            in_lane = abs(dot(away, right)) < _HALF_LANE_M and dot(forward, its_forward) > _SAME_WAY
            if in_lane and 0 < dot(away, forward) < distance[own]:
                ahead[own], distance[own] = rows[other], dot(away, forward)
