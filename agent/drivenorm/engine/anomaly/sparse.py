"""Accelerations from a feed whose messages are too far apart for the filters.

Each is the median of three estimates, which no single spike survives: this sample's reading, the
last one's, and what another sensor implies.
"""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.channels import GAP_S, JERK_S, MOST_GRIP, median
from drivenorm.kernels.jit import helper
from drivenorm.kernels.maths import wrapped
from drivenorm.kernels.structs import Struct

_LONGEST_STEP_S = 2.05
_WHOLE_STOP_S = 1.2  # most of a hard stop fits between two messages this far apart
_LASTS_S = 1.5  # a unit in dense traffic returns to 10 Hz for a hard stop, and the filters refill


class Sparse(Struct):
    """The last sample."""

    t: float
    speed: float
    heading: float
    forward: float
    sideways: float
    ax: float  # these two as estimated
    ay: float
    slope: float  # of the speed, since the sample before
    earlier_slope: float
    step: float
    until: float  # when the feed stops counting as sparse


@helper
def estimate(
    last: Sparse, now: Motion, forward: float, sideways: float, turning: float
) -> tuple[float, float, float, float]:
    """ax, ay, jx and jy from unfiltered readings. `turning` is speed times yaw rate.

    All are NaN unless the feed is sparse, as opposed to having one gap.
    """
    step, ax, ay, slope = now.t - last.t, math.nan, math.nan, math.nan
    if math.isnan(sideways):
        sideways, turning = turning, math.nan
    if step > GAP_S / 3 and last.step > GAP_S / 3:
        last.until = now.t + _LASTS_S
    if 0 < step <= _LONGEST_STEP_S and 0 < last.until - now.t <= _LASTS_S:
        slope = _beyond_rounding(last.speed, now.speed) / step
        ax = _agreed(forward, last.forward, slope)
        by_speed = _agreed(0.0, 2 * last.slope, slope)  # one lone step in the speed is a glitch
        if by_speed * last.earlier_slope < -(by_speed**2):  # it is only coming back from a leap
            by_speed = 0.0
        is_doubtful = forward == last.forward or ax * by_speed < 0  # stuck, or reversed
        if math.isnan(forward) or (is_doubtful and abs(by_speed) > abs(ax)):
            ax = by_speed
        if _was_whole_stop(last, slope) and not abs(ax) > abs(last.slope):
            ax = last.slope
        if math.isnan(turning):
            turn = math.radians(wrapped(now.heading - last.heading))
            turning = now.speed * turn / step
        ay = _agreed(sideways, last.sideways, turning)
    last.t, last.speed, last.heading, last.step = now.t, now.speed, now.heading, step
    last.forward, last.sideways = forward, sideways
    last.earlier_slope, last.slope = last.slope, slope
    # The change took anything from JERK_S to the whole step, so their geometric mean is taken.
    duration = math.sqrt(max(step, JERK_S) * JERK_S)
    jx, jy = (ax - last.ax) / duration, (ay - last.ay) / duration
    last.ax, last.ay = ax, ay
    return ax, ay, jx, jy


@helper
def _beyond_rounding(before: float, after: float) -> float:
    """The change of speed. Some logs give whole numbers, where a change of 1 may be almost none."""
    change = after - before
    if change and before % 1 == 0 and after % 1 == 0:
        return change - math.copysign(1.0, change)
    return change


@helper
def _was_whole_stop(last: Sparse, slope: float) -> bool:
    """Whether the speed fell over the last long step. A spike would rise before it or after it."""
    rise = max(last.earlier_slope, 0.0) + max(slope, 0.0)
    return last.step > _WHOLE_STOP_S and 4 * rise < -last.slope < MOST_GRIP


@helper
def _agreed(reading: float, last_reading: float, implied: float) -> float:
    if math.isnan(reading + last_reading):
        return math.nan
    return median(reading, last_reading, implied if abs(implied) < MOST_GRIP else 0.0)
