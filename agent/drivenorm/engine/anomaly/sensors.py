"""Conditioning: a vehicle's raw channels to its best estimate of speed, acceleration and jerk."""

import math
from typing import Annotated

from drivenorm.bsm import MAX_ACCELERATION, Motion
from drivenorm.engine.anomaly import channels
from drivenorm.engine.anomaly.channels import (
    MISSING_S,
    MOST_GRIP,
    Channel,
    Condition,
    Filter,
    is_lively,
    is_sound,
    unfiltered,
)
from drivenorm.engine.anomaly.kpis import AX, AY, JX, JY
from drivenorm.engine.anomaly.odometer import Odometer, follow_position
from drivenorm.engine.anomaly.sparse import Sparse, estimate
from drivenorm.kernels.jit import helper
from drivenorm.kernels.maths import or_else, wrapped
from drivenorm.kernels.structs import Array, Single, Struct
from drivenorm.physics import TIGHTEST_TURN_M

CHANNELS = ("speed", "ax", "ay", "yaw")
RAW_SPEED, RAW_YAW = 2, 3  # in a frame's raw values, after AX and AY
DOUBLED_S = 0.07  # a sample this soon after the last is the same one again
_SECOND = 10  # samples
_TRACK = 32
ROLLING = 3.0  # m/s; below it, heading and the direction of travel are in doubt
_MAY_REVERSE_BELOW = 7.0  # m/s
_SPEED_STUCK_S = 10.0
_LARGEST_WOBBLE = 6.0  # m/s; more is a spike, which the filter removes
_WILD_YAW = 200.0  # degrees a second


class Frame(Struct):
    """The vehicle's motion at one sample. NaN where no healthy sensor gives the value."""

    t: float
    speed: Single
    values: Annotated[Array[Single], 4]  # by measure
    raw: Annotated[Array[Single], 4]  # unfiltered: ax and ay less their bias, speed, yaw rate
    noise_limits: Annotated[Array[Single], 2]  # for jerk, lengthwise and sideways
    learnable: bool
    exempt: bool  # from the acute rule, as after the clock was set back


class Fix(Struct):
    t: float
    speed: float
    heading: float


class Sensors(Struct):
    t: float
    speed: float
    speed_filter: Filter
    speed_missing_s: float
    speed_contradicted_s: float
    speed_wobble: float  # how far it jumps back and forth
    speed_step: float  # its latest change, and when that was
    speed_step_at: float
    ax_trend: float  # the slow part of `ax`, which a hill can cause even at a standstill
    fixes: int
    track: Annotated[Array[Fix], _TRACK]
    track_ax: float  # the accelerations that the last second of speed and heading imply
    track_ay: float
    ax: Channel
    ay: Channel
    yaw: Channel
    odometer: Odometer
    last: Sparse
    lateral_from_yaw: bool
    conditions: Annotated[Array[int], len(CHANNELS)]
    fault: bool


@helper
def sense(sensors: Sensors, motion: Motion, frame: Frame) -> None:
    t = motion.t
    step = t - sensors.t if 0 < t - sensors.t <= channels.GAP_S else 0.1
    sensors.t = t
    follow_position(sensors.odometer, motion)
    _follow_speed(sensors, motion, step)
    _follow_track(sensors, motion)
    per_degree = _per_degree(sensors)

    channels.observe(sensors.ax, t, step, _in_range(motion.ax), 1.0, sensors.track_ax)
    _observe_yaw(sensors, motion, step)
    turning = channels.level(sensors.yaw, t, per_degree)
    channels.observe(
        sensors.ay, t, step, _in_range(motion.ay), 1.0, or_else(turning, sensors.track_ay)
    )

    frame.t, frame.speed = t, sensors.speed
    frame.raw[AX], frame.raw[AY] = (
        unfiltered(sensors.ax, motion.ax),
        unfiltered(sensors.ay, motion.ay),
    )
    frame.raw[RAW_SPEED] = motion.speed
    frame.raw[RAW_YAW] = (
        motion.yaw if abs(motion.yaw) < _WILD_YAW and is_sound(sensors.yaw) else math.nan
    )
    frame.learnable = sensors.speed >= 1 and is_sound(sensors.ax)
    _fill(frame, AX, JX, sensors.ax, channels.level(sensors.ax, t, 1.0), 1.0)
    if math.isnan(frame.values[AX]) or not is_lively(sensors.ax, t):
        by_speed = _slope_of_speed(sensors)
        if not math.isnan(by_speed) and not abs(frame.values[AX]) > abs(by_speed):
            frame.values[AX] = by_speed
    # The accelerometer sees a swerve better, unless its value has stopped changing.
    sideways = channels.level(sensors.ay, t, 1.0)
    sensors.lateral_from_yaw = not math.isnan(turning) and (
        math.isnan(sideways) or not is_lively(sensors.ay, t)
    )
    if sensors.lateral_from_yaw:
        _fill(frame, AY, JY, sensors.yaw, turning, per_degree)
    else:
        _fill(frame, AY, JY, sensors.ay, sideways, 1.0)
    _fill_if_sparse(sensors, motion, frame)


@helper
def _fill_if_sparse(sensors: Sensors, motion: Motion, frame: Frame) -> None:
    turning = unfiltered(sensors.yaw, frame.raw[RAW_YAW]) * _per_degree(sensors)
    ax, ay, jx, jy = estimate(sensors.last, motion, frame.raw[AX], frame.raw[AY], turning)
    may_be_stuck = not is_lively(sensors.ax, motion.t) and abs(ax) > abs(frame.values[AX])
    if (math.isnan(frame.values[AX]) or may_be_stuck) and not math.isnan(sensors.speed + ax):
        frame.values[AX], frame.values[JX], frame.learnable = ax, jx, False
    if math.isnan(frame.values[AY]) and sensors.speed > ROLLING and not math.isnan(ay):
        frame.values[AY], frame.values[JY], frame.learnable = ay, jy, False
        sensors.lateral_from_yaw = math.isnan(frame.raw[AY])


@helper
def restart(sensors: Sensors) -> None:
    """Forget the last trip's samples, and keep the calibration, as a checkpoint does."""
    for channel in (sensors.ax, sensors.ay, sensors.yaw):
        channel.filter.count = channel.tally.count = 0
    sensors.speed_filter.count = sensors.fixes = 0


@helper
def steady_accelerations(sensors: Sensors) -> tuple[float, float]:
    """Forward and rightward, over the second that is ending."""
    forward = channels.steady_part(sensors.ax, 1.0)
    if sensors.lateral_from_yaw:
        return forward, channels.steady_part(sensors.yaw, _per_degree(sensors))
    return forward, channels.steady_part(sensors.ay, 1.0)


@helper
def end_second(sensors: Sensors) -> None:
    """Calibrate each channel against its witness, and update their conditions."""
    if sensors.speed > ROLLING and not _may_be_reversing(sensors):
        per_degree = _per_degree(sensors)
        trusted = is_sound(sensors.yaw) and sensors.yaw.doubt < 0.5
        turning = channels.second_mean(sensors.yaw, per_degree) if trusted else math.nan
        # A speed that stands still, or comes in steps, lags too far behind to be a witness.
        flows = (
            _fix_back(sensors, 0).speed
            != _fix_back(sensors, 4).speed
            != _fix_back(sensors, 8).speed
        )
        channels.calibrate(sensors.ax, 1.0, sensors.track_ax if flows else math.nan)
        channels.calibrate(sensors.ay, 1.0, or_else(sensors.track_ay, turning))
        if not math.isnan(sensors.track_ay):
            channels.calibrate(sensors.yaw, per_degree, sensors.track_ay)
    sensors.ax.tally.count = sensors.ay.tally.count = sensors.yaw.tally.count = 0

    speed = _speed_condition(sensors)
    ax, ay = channels.condition(sensors.ax), channels.condition(sensors.ay)
    yaw = channels.condition(sensors.yaw)
    for place, condition in enumerate((speed, ax, ay, yaw)):
        sensors.conditions[place] = condition
    # Most units have no lateral accelerometer. That is no fault while the yaw rate stands in.
    broken = max(speed, ax, ay, yaw) > Condition.UNAVAILABLE.value
    needed = speed if _is_receiver_only(sensors) else max(speed, ax, min(ay, yaw))
    sensors.fault = broken or needed == Condition.UNAVAILABLE.value


@helper
def _is_receiver_only(sensors: Sensors) -> bool:
    """A bare GNSS receiver has no inertial sensor to lose. A calibration outlasts a restart."""
    for channel in (sensors.ax, sensors.ay, sensors.yaw):
        if channel.calibrations or channel.filter.t:
            return False
    return True


@helper
def _may_be_reversing(sensors: Sensors) -> bool:
    """Speed has no sign, so in reverse a sound `ax` opposes it as a reversed sensor would."""
    opposes = channels.second_mean(sensors.ax, 1.0) * sensors.track_ax < -0.5
    return opposes and sensors.speed < _MAY_REVERSE_BELOW


@helper
def _per_degree(sensors: Sensors) -> float:
    """Lateral acceleration for each degree a second of yaw."""
    return math.radians(sensors.speed)


@helper
def _in_range(acceleration: float) -> float:
    is_past = abs(acceleration) > MAX_ACCELERATION
    return math.copysign(MAX_ACCELERATION, acceleration) if is_past else acceleration


@helper
def _fill(
    frame: Frame, measure: int, jerk: int, channel: Channel, level: float, scale: float
) -> None:
    frame.values[measure] = level
    frame.values[jerk] = math.nan if math.isnan(level) else channels.slope(channel, frame.t, scale)


@helper
def _speed_condition(sensors: Sensors) -> int:
    if sensors.speed_missing_s > MISSING_S:
        return Condition.UNAVAILABLE.value
    stuck = sensors.speed_contradicted_s > _SPEED_STUCK_S
    return Condition.STUCK.value if stuck else sensors.odometer.condition


@helper
def _follow_speed(sensors: Sensors, motion: Motion, step: float) -> None:
    """The last speed serves through a short lapse."""
    filter_ = sensors.speed_filter
    if math.isnan(motion.speed):
        sensors.speed_missing_s += step
    else:
        sensors.speed_missing_s = 0.0
        if motion.speed != filter_.last:
            sensors.speed_contradicted_s = 0.0
            _follow_wobble(sensors, motion.t, motion.speed - filter_.last)
        elif is_sound(sensors.ax) and abs(motion.ax - sensors.ax_trend) > 1:
            sensors.speed_contradicted_s += step
        sensors.ax_trend += or_else(motion.ax - sensors.ax_trend, 0.0) / 50
        sensors.speed = or_else(channels.push(filter_, motion.t, motion.speed), motion.speed)
    if not filter_.count or _speed_condition(sensors) != Condition.HEALTHY.value:
        sensors.speed = math.nan


@helper
def _follow_wobble(sensors: Sensors, t: float, step: float) -> None:
    """No vehicle reverses a change of speed within half a second, but a rough log does."""
    last = sensors.speed_step
    if step * last < 0 and t - sensors.speed_step_at < 0.55 and abs(step) < _LARGEST_WOBBLE:
        sensors.speed_wobble += max(min(abs(step), abs(last)) - sensors.speed_wobble, 0) / 2
    sensors.speed_wobble *= 0.99
    sensors.speed_step, sensors.speed_step_at = step, t


@helper
def _follow_track(sensors: Sensors, motion: Motion) -> None:
    fix = sensors.track[sensors.fixes % _TRACK]
    sensors.fixes += 1
    fix.t, fix.heading = motion.t, motion.heading
    fix.speed = math.nan if sensors.speed_missing_s else sensors.speed
    earlier = _fix_back(sensors, _SECOND)
    elapsed = fix.t - earlier.t
    sensors.track_ax = sensors.track_ay = math.nan
    if sensors.fixes > _SECOND and 0 < elapsed < 2.5:
        sensors.track_ax = (fix.speed - earlier.speed) / elapsed
        if fix.speed > ROLLING:
            turn = wrapped(fix.heading - earlier.heading)
            sensors.track_ay = fix.speed * math.radians(turn) / elapsed


@helper
def _fix_back(sensors: Sensors, back: int) -> Fix:
    return sensors.track[(sensors.fixes - 1 - back) % _TRACK]


@helper
def _slope_of_speed(sensors: Sensors) -> float:
    """Stands in for a failed `ax`. One lone step in the speed is a glitch, and gives NaN."""
    now, half = _fix_back(sensors, 0).speed, _fix_back(sensors, _SECOND // 2).speed
    one, two = _fix_back(sensors, _SECOND).speed, _fix_back(sensors, 2 * _SECOND).speed
    slope, change = sensors.track_ax, now - one
    gradual = 0.25 < (now - half) / change < 0.75
    repeated = sensors.fixes > 2 * _SECOND and (one - two) / change > 0.3
    believable = abs(slope) < 2 or (abs(slope) < MOST_GRIP and (gradual or repeated))
    beyond_wobble = max(abs(slope) - 2 * sensors.speed_wobble, 0.0)  # either end may be off
    return math.copysign(beyond_wobble, slope) if believable else math.nan


@helper
def _observe_yaw(sensors: Sensors, motion: Motion, step: float) -> None:
    yaw, speed = motion.yaw, sensors.speed
    rate = math.radians(abs(yaw))
    if rate > 0.2 + speed / TIGHTEST_TURN_M or rate * speed > MOST_GRIP:
        if speed > ROLLING:
            channels.doubt(sensors.yaw, 1)
        return  # at a standstill, even a healthy yaw rate from GPS is erratic
    witness = or_else(sensors.track_ay, channels.level(sensors.ay, sensors.ay.filter.t, 1.0))
    scale = or_else(_per_degree(sensors), 0.0)
    channels.observe(
        sensors.yaw, motion.t, step, yaw, scale, witness if speed > ROLLING else math.nan
    )
