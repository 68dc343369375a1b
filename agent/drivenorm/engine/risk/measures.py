"""The five measures of driving risk: Table 1 of Zhu et al. (2022), over a stretch of frames."""

import math
from typing import NamedTuple

import numpy as np

from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Floats, Indices, Mask

RATE = 10  # frames a second
MEASURES = ("mor1", "mor2", "mor3", "mor4", "mor5")
MIN_DISTANCE_M = 10.0  # a vehicle that covers less is standing, and its ratios mean nothing


class Signals(NamedTuple):
    """The inputs of the measures, with a value for each frame. NaN means unknown."""

    speed: Floats
    travelled: Floats  # metres since the frame before
    closing: Floats  # inverse time to collision with the leader; 0 if the gap is not closing
    follower_closing: Floats  # the follower's inverse time to collision with this vehicle
    offset: Floats  # from the centre of the lane
    changes_lane: Mask


def measure(signals: Signals, spans: Indices) -> Floats:
    """MOR1 to MOR5 for each span of frames, given as a half-open range."""
    measures = np.full((len(spans), len(MEASURES)), np.nan)
    _measure(signals, spans, measures)
    return measures


@kernel
def _measure(signals: Signals, spans: Indices, measures: Floats) -> None:
    for span in range(len(spans)):
        first, end = spans[span, 0], spans[span, 1]
        following, insertion = math.nan, 0.0
        offsets = distance = changes = 0.0
        for frame in range(first, end):
            following = _nanmax(following, signals.closing[frame])
            offsets += abs(signals.offset[frame])
            distance += signals.travelled[frame] * (frame > first)
            if signals.changes_lane[frame]:
                changes += 1
                nearer = _nanmax(signals.closing[frame], signals.follower_closing[frame])
                insertion = _nanmax(insertion, nearer)
        measures[span, 0], measures[span, 4] = following, insertion
        if distance >= MIN_DISTANCE_M:
            measures[span, 1] = offsets / distance
            measures[span, 2] = speed_variation(signals.speed[first:end])
            measures[span, 3] = changes / distance


@helper
def speed_variation(speeds: Floats) -> float:
    """MOR3: the population standard deviation of speed, over its mean."""
    mean, squares = total(speeds) / len(speeds), 0.0
    for speed in speeds:
        squares += (speed - mean) ** 2
    return math.sqrt(squares / len(speeds)) / mean


@helper
def total(values: Floats) -> float:
    """A plain loop, because `np.sum` would make numba load its compiler at every start."""
    result = 0.0
    for value in values:
        result += value
    return result


@helper
def _nanmax(a: float, b: float) -> float:
    return b if math.isnan(a) or b > a else a
