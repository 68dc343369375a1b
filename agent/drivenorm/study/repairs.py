"""Takes tracking errors and noise out of frames, before they are measured."""

import numpy as np
import polars as pl

from drivenorm.engine.risk.measures import RATE
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Floats, Mask

# The furthest that one frame can lie from the course of those around it, in m/s and m.
LARGEST_JOLTS = {"speed": 5.0, "along": 1.0, "across": 1.0}


def mend(frames: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Put single wild values back on course, and count them."""
    breaks, mended = breaks_in(frames), 0
    for name in LARGEST_JOLTS.keys() & set(frames.columns):
        values = frames[name].to_numpy(writable=True)
        if count := _mend(values, breaks, LARGEST_JOLTS[name]):
            frames, mended = (
                frames.with_columns(pl.Series(name, values, nan_to_null=True)),
                mended + count,
            )
    return frames, mended


def smooth(frames: pl.DataFrame, seconds: float) -> pl.DataFrame:
    """A centred mean of speed and place. It narrows toward each end, so that nothing lags."""
    breaks, reach = breaks_in(frames), round(seconds * RATE) // 2
    for name in {"speed", "along", "across", "lat", "lon"} & set(frames.columns):
        means = np.empty(frames.height)
        _centred_means(frames[name].to_numpy(writable=True), breaks, reach, means)
        frames = frames.with_columns(pl.Series(name, means, nan_to_null=True))
    return frames


def breaks_in(frames: pl.DataFrame) -> Mask:
    """The frames whose place does not follow on from that of the frame before."""
    road = frames["road"].to_numpy()
    breaks: Mask = frames["begins"].to_numpy() | np.append(True, road[1:] != road[:-1])
    return breaks


@kernel
def _mend(values: Floats, breaks: Mask, tolerance: float) -> int:
    mended, first = 0, 0
    for end in range(1, len(values) + 1):
        if end == len(values) or breaks[end]:
            if end - first >= 5:
                mended += _mend_stretch(values[first:end], tolerance)
            first = end
    return mended


@helper
def _mend_stretch(values: Floats, tolerance: float) -> int:
    """A value is wild if the three that are nearest to it agree on a line, and it lies off that."""
    mended, last = 0, len(values) - 1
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
            mended += 1
    return mended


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
