"""Finds each frame's leader from positions, and how fast the gap to it is closing."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from drivenorm.engine.conflict.earth import between, dot, locate
from drivenorm.errors import UserError
from drivenorm.formats.units import METRES_PER_DEGREE
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Floats, Indices, Ints, Mask
from drivenorm.study.repairs import LARGEST_JOLTS, breaks_in

USUAL_LENGTH_M = 4.5
NOBODY = -1
_LEAST_GAP_M = 0.5
_DOUBTED_FRAMES = 20  # on either side of an impossible gap, whose approach is as wrong as it is
_RANGE_M, _HALF_LANE_M, _SAME_WAY = 150.0, 1.8, math.cos(math.radians(30))


class Pairs(NamedTuple):
    """For each frame, that of its leader, and the net gap to it."""

    leader: Indices
    gap: Floats


class Closing(NamedTuple):
    on_leader: Floats
    of_follower: Floats
    impossible: int  # gaps


def pairs_in_lanes(frames: pl.DataFrame, lane: Indices) -> Pairs:
    along = frames["along"].to_numpy()
    keys = frames["road"].to_numpy(), lane, frames["frame"].to_numpy(), (along * 10).astype(int)
    sizes = [int(np.ptp(key)) + 1 for key in keys]
    if math.prod(sizes) >= 2**63:
        raise UserError("the frames, lanes or positions lie too far apart to be of one recording")
    places = np.zeros(len(along), np.int64)
    for key, size in zip(keys, sizes, strict=True):  # in place, since fresh memory is what costs
        places *= size
        places += key
        places -= key.min()
    order = np.argsort(places)
    places //= sizes[-1]
    pairs = Pairs(np.full(len(order), NOBODY), np.empty(len(order)))
    _pair_successive(order, places, along, _lengths(frames), pairs)
    return pairs


def pairs_on_earth(frames: pl.DataFrame) -> tuple[Pairs, Mask]:
    """For BSMs, which give centres and no lanes. Also, which frames have any vehicle in range."""
    placed = frames.with_row_index().drop_nulls(["lat", "lon", "heading"]).sort("frame", "lat")
    rows = placed["index"].to_numpy().astype(np.int64)
    pairs = Pairs(np.full(frames.height, NOBODY), np.full(frames.height, _RANGE_M))
    in_company, lengths = np.zeros(frames.height, bool), _lengths(frames)
    poses = placed["frame", "lat", "lon", "heading"].cast(pl.Float64).to_numpy(order="c")
    _look_ahead(poses, rows, pairs, in_company)
    return Pairs(pairs.leader, pairs.gap - (lengths + lengths[pairs.leader]) / 2), in_company


def closing_rates(frames: pl.DataFrame, pairs: Pairs) -> Closing:
    """Speed difference over gap: 0 where that is negative or absent, NaN where it is doubted."""
    rates = np.zeros(frames.height), np.zeros(frames.height)
    track, speed = frames["track"].to_numpy(), frames["speed"].to_numpy()
    return Closing(*rates, _close(pairs, track, speed, _jolted(frames), *rates))


def _lengths(frames: pl.DataFrame) -> Floats:
    if "length" not in frames:
        return np.full(frames.height, USUAL_LENGTH_M)
    return frames["length"].fill_null(USUAL_LENGTH_M).to_numpy()


def _jolted(frames: pl.DataFrame) -> Mask:
    """The frames that lie off the line between their neighbours, as no vehicle can."""

    def jolt(name: str) -> pl.Expr:
        return (pl.col(name) - (pl.col(name).shift(1) + pl.col(name).shift(-1)) / 2).abs()

    breaks = pl.lit(pl.Series(breaks_in(frames)))
    wild = pl.any_horizontal(jolt(n) > LARGEST_JOLTS[n] for n in ("speed", "along") if n in frames)
    jolted = frames.select((wild & ~breaks & ~breaks.shift(-1)).fill_null(False))
    return jolted.to_series().to_numpy()


@kernel
def _pair_successive(
    order: Indices, lanes: Indices, along: Floats, lengths: Floats, pairs: Pairs
) -> None:
    """`lanes` has a number for each lane of each road in each frame."""
    for place in range(len(order) - 1):
        own, ahead = order[place], order[place + 1]
        if lanes[own] == lanes[ahead]:
            pairs.leader[own], pairs.gap[own] = ahead, along[ahead] - lengths[ahead] - along[own]


@kernel
def _close(
    pairs: Pairs, track: Ints, speed: Floats, jolted: Mask, on_leader: Floats, of_follower: Floats
) -> int:
    impossible = 0
    for own, leader in enumerate(pairs.leader):
        if leader == NOBODY:
            continue
        if not pairs.gap[own] >= _LEAST_GAP_M:
            impossible += 1
            _doubt_around(own, track, on_leader)
            _doubt_around(leader, track, of_follower)
        rate = max(speed[own] - speed[leader], 0) / pairs.gap[own]
        rate = math.nan if jolted[own] or jolted[leader] else rate
        on_leader[own] += rate  # a sum, so that what is doubted stays so
        if not (rate <= of_follower[leader] or math.isnan(of_follower[leader])):
            of_follower[leader] = rate
    return impossible


@helper
def _doubt_around(frame: int, track: Ints, rates: Floats) -> None:
    for near in range(
        max(frame - _DOUBTED_FRAMES, 0), min(frame + _DOUBTED_FRAMES + 1, len(rates))
    ):
        if track[near] == track[frame]:
            rates[near] = math.nan


@kernel
def _look_ahead(poses: Floats, rows: Indices, pairs: Pairs, in_company: Mask) -> None:
    """`poses` are frame, latitude, longitude and heading, sorted, so the near ones are adjacent."""
    first, reach = 0, _RANGE_M / METRES_PER_DEGREE
    for own in range(len(poses)):
        frame, lat = poses[own, 0], poses[own, 1]
        place, forward, right = locate(lat, poses[own, 2], poses[own, 3])
        across = reach / math.cos(math.radians(lat))
        while poses[first, 0] < frame or poses[first, 1] < lat - reach:
            first += 1
        for other in range(first, len(poses)):
            if poses[other, 0] > frame or poses[other, 1] > lat + reach:
                break
            if abs((poses[other, 2] - poses[own, 2] + 180) % 360 - 180) > across:
                continue
            there, its_forward, _ = locate(poses[other, 1], poses[other, 2], poses[other, 3])
            away = between(place, there)
            in_company[rows[own]] |= other != own and dot(away, away) < _RANGE_M**2
            in_lane = abs(dot(away, right)) < _HALF_LANE_M and dot(forward, its_forward) > _SAME_WAY
            if in_lane and 0 < dot(away, forward) < pairs.gap[rows[own]]:
                pairs.leader[rows[own]], pairs.gap[rows[own]] = rows[other], dot(away, forward)
