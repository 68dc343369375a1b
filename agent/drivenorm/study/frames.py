"""Puts tracks on an even 10 Hz clock, which MOR2 and the search for neighbours need."""

import math

import numpy as np
import polars as pl

from drivenorm.engine.risk.measures import RATE
from drivenorm.engine.risk.windows import MAX_GAP_S, ON_TIME_S
from drivenorm.kernels.jit import kernel
from drivenorm.kernels.structs import Array, Floats, Indices, Ints

_GRADUAL = ("speed", "ax", "along", "across", "lat", "lon")


def resample(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with `frame` in place of `t`, and `begins` where a frame has none just before it."""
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
    for name in set(_GRADUAL) & set(rows.columns):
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
    """Note the frames from each row up to the next, and say whether the rows are the frames."""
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
