"""Tells a real jolt from a sensor's spike by what the other raw channels did at that moment."""

import math

from drivenorm.engine.anomaly.channels import JERK_S, is_sound
from drivenorm.engine.anomaly.kpis import AX, AY, JX, JY, MAX_STEP_S
from drivenorm.engine.anomaly.sensors import RAW_YAW, ROLLING, Frame
from drivenorm.engine.anomaly.vehicle import Memory, frame_back
from drivenorm.kernels.jit import helper, rare_helper
from drivenorm.kernels.maths import or_else

LEAST_BLOW = 8.0  # m/s²
NEAR = 2  # frames on either side of a jolt that may belong to it
_BEFORE = 10  # frames that show how a channel usually moves
_STANDS_OUT = 1.5  # times its largest step in those
_KNOCK = 2.0  # m/s² in one sample


@helper
def raw_size(frame: Frame) -> float:
    return math.sqrt(known(frame.raw[AX]) ** 2 + known(frame.raw[AY]) ** 2)


@helper
def known(value: float) -> float:
    return or_else(value, 0.0)


@helper
def step_at(memory: Memory, channel: int, back: int) -> float:
    """The change of a raw channel into that frame; 0 across a gap."""
    frame, before = frame_back(memory, back), frame_back(memory, back + 1)
    change = frame.raw[channel] - before.raw[channel]
    is_known = back + 1 < memory.frame_count and 0 < frame.t - before.t <= MAX_STEP_S
    return known(change) if is_known else 0.0


@helper
def usual_step(memory: Memory, channel: int, back: int) -> float:
    """What a change near that frame must exceed to stand out from the second before."""
    first = back + NEAR + 1
    return _STANDS_OUT * _largest_step(memory, channel, first, first + _BEFORE)


@helper
def has_jumped(memory: Memory, channel: int, back: int, least: float) -> bool:
    """Whether the channel took a step that stands out, within two frames of that one."""
    step = _largest_step(memory, channel, max(back - NEAR, 0), back + NEAR + 1)
    return step > least and step > usual_step(memory, channel, back)


@helper
def keep_knocks(memory: Memory, least_turn: float, least_shake: float) -> None:
    """Give the latest frame the jerk of a knock that the filter took for a spike.

    A kerb turns the vehicle, which a pothole does not. At walking pace there are no potholes to
    rule out, and a shake on the other axis is enough.
    """
    frame = frame_back(memory, 0)
    if frame.speed < ROLLING:
        axis, jerk, witness, least = AX, JX, AY, least_shake
    else:
        axis, jerk, witness, least = AY, JY, RAW_YAW, least_turn
    step = step_at(memory, axis, 0)
    is_knock = is_sound(memory.sensors.ax if axis == AX else memory.sensors.ay) and abs(step) > max(
        _KNOCK, abs(frame.values[jerk]) * JERK_S
    )
    # Anything harder is for the impact rule, which asks for more.
    is_mild = max(raw_size(frame), raw_size(frame_back(memory, 1))) < LEAST_BLOW
    if is_knock and is_mild and has_jumped(memory, witness, 0, least):
        frame.values[jerk] = step / JERK_S


@rare_helper
def _largest_step(memory: Memory, channel: int, first: int, last: int) -> float:
    largest = 0.0
    for back in range(first, last):
        largest = max(largest, abs(step_at(memory, channel, back)))
    return largest
