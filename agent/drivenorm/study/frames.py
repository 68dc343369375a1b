"""Turns tracks into clean frames: an even 10 Hz clock, spikes removed, optional smoothing."""

import math

import numpy as np
import polars as pl

from drivenorm.engine.risk.measures import RATE
from drivenorm.engine.risk.windows import MAX_GAP_S, ON_TIME_S
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Floats, Indices, Ints, Mask

_INTERPOLATED = ("speed", "ax", "along", "across", "lat", "lon")
# A frame further than this from the line through its neighbours is a spike. In m/s and m.
SPIKE_LIMITS = {"speed": 5.0, "along": 1.0, "across": 1.0}


def resample(rows: pl.DataFrame) -> pl.DataFrame:
    """Replace `t` with `frame`, and add `begins`, true at a track's start and after a gap."""
    t, track = rows["t"].to_numpy(), rows["track"].to_numpy()
    first, counts = np.empty(len(t), np.int64), np.empty(len(t), np.int8)
    if _count_frames(t, track, first, counts):
        frames = rows.with_columns(frame=first)
    else:
        before = np.repeat(np.arange(len(t)), counts)
        frame = first[before] + np.arange(len(before)) - (np.cumsum(counts) - counts)[before]
        frames = _interpolate(rows, before, frame).with_columns(frame=frame)
    follows = (pl.col("track").diff() == 0) & (pl.col("frame").diff() == 1)
    return frames.drop("t").with_columns(begins=~follows.fill_null(False))


def _interpolate(rows: pl.DataFrame, before: Indices, frame: Indices) -> pl.DataFrame:
    earlier, later = rows[before], rows[np.minimum(before + 1, rows.height - 1)]
    elapsed = pl.Series(frame / RATE) - earlier["t"]
    on_time = elapsed.abs() <= ON_TIME_S
    share = elapsed / (later["t"] - earlier["t"])
    same_road = later["road"] == earlier["road"]
    for name in set(_INTERPOLATED) & set(rows.columns):
        value = earlier[name] + share * (later[name] - earlier[name])
        if name == "along":
            value = value.zip_with(same_road, earlier[name] + elapsed * earlier["speed"])
        elif name == "across" and "centre" in rows:
            value = value.zip_with(
                same_road & later["lane"].eq_missing(earlier["lane"]), earlier[name]
            )
        earlier = earlier.with_columns(earlier[name].zip_with(on_time, value))
    return earlier


@kernel
def _count_frames(t: Floats, track: Ints, first: Indices, counts: Array[int]) -> bool:
    """Fill in the frames from each row up to the next. True if the rows need no resampling."""
    are_frames = True
    for row in range(len(t) - 1, -1, -1):
        first[row] = math.ceil((t[row] - ON_TIME_S) * RATE)
        on_time = first[row] <= (t[row] + ON_TIME_S) * RATE
        bridged = (
            row + 1 < len(t) and track[row + 1] == track[row] and t[row + 1] - t[row] <= MAX_GAP_S
        )
        counts[row] = first[row + 1] - first[row] if bridged else int(on_time)
        are_frames &= on_time and counts[row] == 1
    return are_frames


def despike(frames: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Replace single-frame spikes with interpolated values, and count them."""
    breaks, spikes = breaks_in(frames), 0
    for name in SPIKE_LIMITS.keys() & set(frames.columns):
        values = frames[name].to_numpy(writable=True)
        if count := _despike(values, breaks, SPIKE_LIMITS[name]):
            frames = frames.with_columns(pl.Series(name, values, nan_to_null=True))
            spikes += count
    return frames, spikes


def smooth(frames: pl.DataFrame, seconds: float) -> pl.DataFrame:
    """A centred moving average of speed and position. It narrows at the ends, to add no lag."""
    breaks, reach = breaks_in(frames), round(seconds * RATE) // 2
    for name in {"speed", "along", "across", "lat", "lon"} & set(frames.columns):
        means = np.empty(frames.height)
        _centred_means(frames[name].to_numpy(writable=True), breaks, reach, means)
        frames = frames.with_columns(pl.Series(name, means, nan_to_null=True))
    return frames


def breaks_in(frames: pl.DataFrame) -> Mask:
    """The frames that start a track, follow a gap or enter another road."""
    road = frames["road"].to_numpy()
    breaks: Mask = frames["begins"].to_numpy() | np.append(True, road[1:] != road[:-1])
    return breaks


@kernel
def _despike(values: Floats, breaks: Mask, tolerance: float) -> int:
    spikes, first = 0, 0
    for end in range(1, len(values) + 1):
        if end == len(values) or breaks[end]:
            if end - first >= 5:
                spikes += _despike_stretch(values[first:end], tolerance)
            first = end
    return spikes


@helper
def _despike_stretch(values: Floats, tolerance: float) -> int:
    """A value is a spike if its three nearest neighbours lie on a line and it does not."""
    spikes, last = 0, len(values) - 1
    for own in range(len(values)):
        if own == 0:
            a, b, c = 1, 2, 3
        elif own == last:
            a, b, c = last - 1, last - 2, last - 3
        else:
            a, b, c = own - 1, own + 1, own + 2 if own + 2 <= last else own - 2
        slope = (values[b] - values[a]) / (b - a)
        expected = values[a] + slope * (own - a)
        agree = abs(values[a] + slope * (c - a) - values[c]) <= tolerance / 2
        if agree and abs(values[own] - expected) > tolerance:
            values[own] = expected
            spikes += 1
    return spikes


@kernel
def _centred_means(values: Floats, breaks: Mask, reach: int, means: Floats) -> None:
    for middle in range(len(values)):
        total, steps = values[middle], 0
        while steps < reach and middle + steps + 1 < len(values):
            if breaks[middle - steps] or breaks[middle + steps + 1]:
                break
            steps += 1
            total += values[middle - steps] + values[middle + steps]
        means[middle] = total / (2 * steps + 1)
