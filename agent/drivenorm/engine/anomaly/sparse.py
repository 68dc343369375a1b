"""Accelerations from a feed whose messages are too far apart for the filters.

Each is the median of three estimates, which no single spike survives: this sample's reading, the
last one's, and what the change of speed or heading between them implies.
"""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.channels import GAP_S, JERK_S, MOST_GRIP, median
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_LONGEST_STEP_S = 2.05
_LASTS_S = 1.5  # a unit in dense traffic returns to 10 Hz for a hard stop, and the filters refill


class Sparse(Struct):
    """The last sample."""

    t: float
    speed: float
    heading: float
    forward: float
    sideways: float
    ax: float  # as estimated
    slope: float  # of the speed, into it
    step: float
    until: float  # the feed counts as sparse


@helper
def estimate(
    last: Sparse, now: Motion, forward: float, sideways: float
) -> tuple[float, float, float]:
    """From unfiltered readings: ax, ay, and the least jerk that explains the change in ax.

    All are NaN unless the feed is sparse, as opposed to having one gap.
    """
    step, ax, ay, slope = now.t - last.t, math.nan, math.nan, math.nan
    if step > GAP_S / 3 and last.step > GAP_S / 3:
        last.until = now.t + _LASTS_S
    if 0 < step <= _LONGEST_STEP_S and 0 < last.until - now.t <= _LASTS_S:
        slope = (now.speed - last.speed) / step
        ax = _agreed(forward, last.forward, slope)
        if math.isnan(forward):  # one lone step in the speed is a glitch
            ax = _agreed(0.0, 2 * last.slope, slope)
        turn = math.radians((now.heading - last.heading + 180) % 360 - 180)
        ay = _agreed(sideways, last.sideways, now.speed * turn / step)
    last.t, last.speed, last.heading, last.step = now.t, now.speed, now.heading, step
    last.forward, last.sideways, last.slope = forward, sideways, slope
    jx, last.ax = (ax - last.ax) / max(step, JERK_S), ax
    return ax, ay, jx


@helper
def _agreed(reading: float, last_reading: float, implied: float) -> float:
    if math.isnan(reading + last_reading):
        return math.nan
    return median(reading, last_reading, implied if abs(implied) < MOST_GRIP else 0.0)
