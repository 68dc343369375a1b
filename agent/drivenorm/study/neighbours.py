"""Finds each frame's leader from positions, and how fast the gap to it is closing."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from drivenorm.engine.conflict.earth import between, dot, locate
from drivenorm.engine.conflict.tracks import CAR_LENGTH
from drivenorm.errors import UserError
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.maths import wrapped
from drivenorm.kernels.structs import Floats, Indices, Ints, Mask
from drivenorm.physics import METRES_PER_DEGREE
from drivenorm.study.frames import SPIKE_LIMITS, breaks_in

NO_LEADER = -1
_MIN_GAP_M = 0.5
_DISCARDED_FRAMES = 20  # on either side of an impossible gap, since its tracking error spreads
_RANGE_M, _HALF_LANE_M, _SAME_WAY = 150.0, 1.8, math.cos(math.radians(30))


class Leaders(NamedTuple):
    """For each frame, the row of its leader's frame, and the bumper-to-bumper gap."""

    leader: Indices
    gap: Floats


class Closing(NamedTuple):
    on_leader: Floats
    of_follower: Floats
    impossible: int  # the number of gaps under _MIN_GAP_M


def leaders_in_lanes(frames: pl.DataFrame, lane: Indices) -> Leaders:
    along = frames["along"].to_numpy()
    keys = frames["road"].to_numpy(), lane, frames["frame"].to_numpy(), (along * 10).astype(int)
    sizes = [int(np.ptp(key)) + 1 for key in keys]
    if math.prod(sizes) >= 2**63:
        raise UserError("the frames, lanes or positions lie too far apart to be of one recording")
    sort_keys = np.zeros(len(along), np.int64)
    for key, size in zip(keys, sizes, strict=True):  # in place, since allocating is the main cost
        sort_keys *= size
        sort_keys += key
        sort_keys -= key.min()
    order = np.argsort(sort_keys)
    sort_keys //= sizes[-1]
    leaders = Leaders(np.full(len(order), NO_LEADER), np.empty(len(order)))
    _pair_with_next(order, sort_keys, along, _lengths(frames), leaders)
    return leaders


def leaders_by_position(frames: pl.DataFrame) -> tuple[Leaders, Mask]:
    """For BSMs, which have no lanes. Also returns which frames have any vehicle in range."""
    placed = frames.with_row_index().drop_nulls(["lat", "lon", "heading"]).sort("frame", "lat")
    rows = placed["index"].to_numpy().astype(np.int64)
    leaders = Leaders(np.full(frames.height, NO_LEADER), np.full(frames.height, _RANGE_M))
    has_neighbour, lengths = np.zeros(frames.height, bool), _lengths(frames)
    poses = placed["frame", "lat", "lon", "heading"].cast(pl.Float64).to_numpy(order="c")
    _look_ahead(poses, rows, leaders, has_neighbour)
    return Leaders(
        leaders.leader, leaders.gap - (lengths + lengths[leaders.leader]) / 2
    ), has_neighbour


def closing_rates(frames: pl.DataFrame, leaders: Leaders) -> Closing:
    """Speed difference over gap: 0 with no leader or an opening gap, NaN if unreliable."""
    rates = np.zeros(frames.height), np.zeros(frames.height)
    track, speed = frames["track"].to_numpy(), frames["speed"].to_numpy()
    return Closing(*rates, _closing_rates(leaders, track, speed, _spikes(frames), *rates))


def _lengths(frames: pl.DataFrame) -> Floats:
    if "length" not in frames:
        return np.full(frames.height, CAR_LENGTH)
    return frames["length"].fill_null(CAR_LENGTH).to_numpy()


def _spikes(frames: pl.DataFrame) -> Mask:
    """The frames that lie further off the line between their neighbours than is possible."""

    def deviation(name: str) -> pl.Expr:
        return (pl.col(name) - (pl.col(name).shift(1) + pl.col(name).shift(-1)) / 2).abs()

    breaks = pl.lit(pl.Series(breaks_in(frames)))
    beyond_limit = pl.any_horizontal(
        deviation(n) > SPIKE_LIMITS[n] for n in ("speed", "along") if n in frames
    )
    is_spike = frames.select((beyond_limit & ~breaks & ~breaks.shift(-1)).fill_null(False))
    return is_spike.to_series().to_numpy()


@kernel
def _pair_with_next(
    order: Indices, lanes: Indices, along: Floats, lengths: Floats, leaders: Leaders
) -> None:
    """`lanes` has a number for each lane of each road in each frame."""
    for place in range(len(order) - 1):
        own, ahead = order[place], order[place + 1]
        if lanes[own] == lanes[ahead]:
            leaders.leader[own], leaders.gap[own] = (
                ahead,
                along[ahead] - lengths[ahead] - along[own],
            )


@kernel
def _closing_rates(
    leaders: Leaders,
    track: Ints,
    speed: Floats,
    is_spike: Mask,
    on_leader: Floats,
    of_follower: Floats,
) -> int:
    impossible = 0
    for own, leader in enumerate(leaders.leader):
        if leader == NO_LEADER:
            continue
        if not leaders.gap[own] >= _MIN_GAP_M:
            impossible += 1
            _discard_around(own, track, on_leader)
            _discard_around(leader, track, of_follower)
        rate = max(speed[own] - speed[leader], 0) / leaders.gap[own]
        rate = math.nan if is_spike[own] or is_spike[leader] else rate
        on_leader[own] += rate  # added, so that a discarded frame stays NaN
        if not (rate <= of_follower[leader] or math.isnan(of_follower[leader])):
            of_follower[leader] = rate
    return impossible


@helper
def _discard_around(frame: int, track: Ints, rates: Floats) -> None:
    for near in range(
        max(frame - _DISCARDED_FRAMES, 0), min(frame + _DISCARDED_FRAMES + 1, len(rates))
    ):
        if track[near] == track[frame]:
            rates[near] = math.nan


@kernel
def _look_ahead(poses: Floats, rows: Indices, leaders: Leaders, has_neighbour: Mask) -> None:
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
            if abs(wrapped(poses[other, 2] - poses[own, 2])) > across:
                continue
            there, its_forward, _ = locate(poses[other, 1], poses[other, 2], poses[other, 3])
            away = between(place, there)
            has_neighbour[rows[own]] |= other != own and dot(away, away) < _RANGE_M**2
            in_lane = abs(dot(away, right)) < _HALF_LANE_M and dot(forward, its_forward) > _SAME_WAY
            if in_lane and 0 < dot(away, forward) < leaders.gap[rows[own]]:
                leaders.leader[rows[own]], leaders.gap[rows[own]] = rows[other], dot(away, forward)
