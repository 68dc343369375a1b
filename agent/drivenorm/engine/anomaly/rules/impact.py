"""Impact flags: a blow that is harder or briefer than tyres can give, and that has a witness.

The rule reads raw samples, because a crash is over in one or two and the filter would remove it.
docs/detector.md lists the witnesses.
"""

import math
from typing import NamedTuple

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.channels import median
from drivenorm.engine.anomaly.episodes import Episode, keep_worst, prolong
from drivenorm.engine.anomaly.kpis import AX, AY, MAX_STEP_S, kpi_of
from drivenorm.engine.anomaly.learning import keep_out_recent
from drivenorm.engine.anomaly.manoeuvres import describe_impact
from drivenorm.engine.anomaly.rules.rule import Rule
from drivenorm.engine.anomaly.seconds import compare
from drivenorm.engine.anomaly.sensors import RAW_SPEED, RAW_YAW, Frame
from drivenorm.engine.anomaly.vehicle import Memory, Vehicle, frame_back, limit_of
from drivenorm.engine.anomaly.witnesses import (
    LEAST_BLOW,
    NEAR,
    has_jumped,
    known,
    raw_size,
    step_at,
    usual_step,
)
from drivenorm.kernels.jit import helper, rare_helper
from drivenorm.kernels.structs import Struct

_PAST_GRIP = 12.5  # m/s²
_LEAST_STEP, _LEAST_MILD_STEP = 5.0, 6.5  # m/s² in one sample; brakes and steering are slower
_DISTURBED = 3.0  # m/s² from what went before
_LONGEST_PULSE = 3  # samples, if its peak is within the tyres' grip
_WAIT_FRAMES, _WAIT_S = 15, 3.0  # for a witness, since a speed from GNSS comes late
_LEAST_DELTA_V, _SPEED_LEAP = 1.0, 4.0  # m/s; the second within one sample
_LEAST_SPEED_CHANGE, _LEAST_TURN = 0.8, 5.0  # m/s; degrees a second in one sample
_HIGH_PEAK, _HIGH_DELTA_V = 14.7, 2.5  # 1.5 g; m/s
_HIGH = _HIGH_PEAK / LEAST_BLOW
_HOLD_S, _LONGEST_HOLD_S = 10.0, 30.0


class Watch(Struct):
    since: float  # the latest sample that may be a blow


class Blow(NamedTuple):
    """The largest recent sample, with the pulse around it."""

    back: int  # frames since its peak
    age: float
    peak: float
    step: float  # the largest in one sample
    is_lengthwise: bool
    samples: int  # that were disturbed on the peak's axis
    width: int  # samples at over half its height
    is_over: bool
    delta_vx: float  # by the accelerometers
    delta_vy: float
    speed_before: float
    speed_change: float  # that the driving around the pulse does not explain


@helper
def _judge_sample(vehicle: Vehicle, watch: Watch, episode: Episode, now: Motion) -> None:
    memory = vehicle.memory
    frame = frame_back(memory, 0)
    if _size(memory, 0) >= LEAST_BLOW:
        watch.since = now.t
    if 0 <= now.t - watch.since <= _WAIT_S:
        _weigh(vehicle, episode, now.t, False)
        # The acute rule must not take a blow for a swerve while its witness is still to come.
        frame.exempt |= raw_size(frame) >= _PAST_GRIP > raw_size(frame_back(memory, _LONGEST_PULSE))
    if episode.open:
        _take_over(vehicle, frame)
        is_slowing = frame_back(memory, 10).speed - frame.speed > 0.5
        if is_slowing and now.t < episode.start + _LONGEST_HOLD_S:
            episode.deadline = max(episode.deadline, now.t + _HOLD_S / 2)


@helper
def _judge_silence(vehicle: Vehicle, watch: Watch, episode: Episode, last: Motion) -> None:
    if 0 <= last.t - watch.since <= _WAIT_S and not episode.open:
        _weigh(vehicle, episode, last.t, True)


@rare_helper
def _weigh(vehicle: Vehicle, episode: Episode, t: float, fell_silent: bool) -> None:
    memory = vehicle.memory
    blow = _latest_blow(memory)
    speed_changed = abs(blow.speed_change) > max(
        _LEAST_SPEED_CHANGE + blow.age, usual_step(memory, RAW_SPEED, blow.back)
    )
    if not _is_impact(memory, blow, speed_changed, fell_silent):
        return
    along = max(abs(blow.delta_vx), abs(blow.speed_change) if speed_changed else 0.0)
    delta_v = math.hypot(along, blow.delta_vy)
    score = max(blow.peak / LEAST_BLOW, _HIGH * delta_v / _HIGH_DELTA_V)
    if prolong(episode, t, t + _HOLD_S, score):
        keep_out_recent(memory)
        episode.delta_vx = episode.delta_vy = 0.0
    if delta_v > math.hypot(episode.delta_vx, episode.delta_vy):
        episode.delta_vx, episode.delta_vy = math.copysign(along, blow.delta_vx), blow.delta_vy
    for back in range(blow.back + NEAR + 1):
        frame = frame_back(memory, back)
        _take_over(vehicle, frame)
        for axis in (AX, AY):
            kpi, value = kpi_of(axis, frame.raw[axis]), abs(frame.raw[axis])
            limit = limit_of(vehicle, frame, kpi)
            if value > min(limit, blow.peak / 1.5):
                keep_worst(episode.peaks[kpi], value, limit, blow.speed_before)
    memory.sensors.ax.doubt = memory.sensors.ay.doubt = 0.0  # its extreme values were no fault


@helper
def _is_impact(memory: Memory, blow: Blow, speed_changed: bool, fell_silent: bool) -> bool:
    # One garbled message can be wrong in every channel, so a lone sample waits for the next.
    if not (blow.back or blow.samples > 1 or fell_silent):
        return False
    axis, other = (AX, AY) if blow.is_lengthwise else (AY, AX)
    noise = (memory.sensors.ax if blow.is_lengthwise else memory.sensors.ay).noise
    if not blow.step > max(_LEAST_STEP, 4 * noise, 1.5 * usual_step(memory, axis, blow.back)):
        return False
    # A pothole shakes a vehicle back and forth, and leaves its velocity as it was.
    if not speed_changed and math.hypot(blow.delta_vx, blow.delta_vy) < _LEAST_DELTA_V:
        return False
    turned = has_jumped(memory, RAW_YAW, blow.back, _LEAST_TURN)
    shook = has_jumped(memory, other, blow.back, _DISTURBED)
    lasted = blow.samples > 1 and blow.is_over  # a failed sensor would not return to normal
    if blow.peak < _PAST_GRIP:
        is_brief = blow.is_over and blow.width <= _LONGEST_PULSE and blow.step > _LEAST_MILD_STEP
        witnesses = speed_changed + turned + shook + lasted
        return is_brief and (speed_changed or turned) and witnesses >= 2
    is_moving = blow.speed_before > 1.5
    was_cut_off = fell_silent and not blow.is_over and (is_moving or blow.samples > 1)
    # A blow along the vehicle that leaves its speed alone needs a second witness, unless it lasts
    # while the vehicle stands on its brakes.
    should_show = abs(blow.delta_vx) > _LEAST_DELTA_V and (is_moving or blow.samples == 1)
    is_denied = should_show and not math.isnan(blow.speed_change)
    return speed_changed or was_cut_off or turned + shook + lasted > is_denied


@helper
def _latest_blow(memory: Memory) -> Blow:
    latest, back, peak = frame_back(memory, 0), 0, 0.0
    for each in range(min(memory.frame_count, _WAIT_FRAMES)):
        size = _size(memory, each)
        if 0 <= latest.t - frame_back(memory, each).t <= _WAIT_S and size >= peak:
            back, peak = each, size
    first = back + NEAR
    before = frame_back(memory, first + 1)
    usual_ax, usual_ay = _usual(memory, AX, first + 1), _usual(memory, AY, first + 1)
    top_x, top_y = _excess(frame_back(memory, back), usual_ax, usual_ay)
    is_lengthwise, jump = abs(top_x) >= abs(top_y), math.hypot(top_x, top_y)

    samples = width = 0
    largest_step = 0.0
    delta_vx = delta_vy = explained = 0.0
    for each in range(first + 1):
        frame = frame_back(memory, each)
        lasted = min(frame.t - frame_back(memory, each + 1).t, MAX_STEP_S)
        x, y = _excess(frame, usual_ax, usual_ay)
        width += math.hypot(x, y) >= jump / 2
        is_near = each >= back - NEAR
        largest_step = max(largest_step, is_near * _step(memory, each))
        samples += is_near and abs(x if is_lengthwise else y) >= _DISTURBED
        if is_near and math.hypot(x, y) >= max(jump / 4, _DISTURBED):
            delta_vx, delta_vy, x = delta_vx + x * lasted, delta_vy + y * lasted, 0.0
        explained += (x + known(usual_ax)) * lasted
    # A vehicle that stands has no speed left to lose.
    expected = max(before.raw[RAW_SPEED] + explained, 0.0)
    speed_change = latest.raw[RAW_SPEED] - expected if before.raw[RAW_SPEED] >= 0 else math.nan
    left_x, left_y = _excess(latest, usual_ax, usual_ay)
    is_measured = not math.isnan(latest.raw[AX if is_lengthwise else AY])
    return Blow(
        back,
        latest.t - frame_back(memory, back).t,
        peak,
        largest_step if first + 3 < memory.frame_count else 0.0,  # else too little went before
        is_lengthwise,
        samples,
        width,
        math.hypot(left_x, left_y) < jump / 2 and is_measured,
        delta_vx,
        delta_vy,
        float(before.raw[RAW_SPEED]),
        speed_change,
    )


@rare_helper
def _take_over(vehicle: Vehicle, frame: Frame) -> None:
    """The frame belongs to the impact: it keeps its raw values, and no other rule judges it."""
    frame.exempt, frame.learnable, vehicle.memory.second.abnormal = True, False, True
    for axis in (AX, AY):
        value = frame.raw[axis]
        if not math.isnan(value):
            frame.values[axis], kpi = value, kpi_of(axis, value)
            limit = limit_of(vehicle, frame, kpi)
            compare(vehicle.memory.second, kpi, abs(value), limit, frame.speed)


@helper
def _size(memory: Memory, back: int) -> float:
    """How violent a frame is, in m/s². Mostly that is just its acceleration."""
    frame, step = frame_back(memory, back), _step(memory, back)
    if step < _LEAST_STEP:
        return raw_size(frame)
    x, y = _excess(frame, _usual(memory, AX, back + 2), _usual(memory, AY, back + 2))
    reversal = 0.8 * min(step, math.hypot(x, y))  # as when a braking vehicle is hit from behind
    # A short pulse can fall between two samples. The speed shows it, if the rest bears that out.
    has_leapt = abs(step_at(memory, RAW_SPEED, back)) > _SPEED_LEAP and reversal > _DISTURBED
    return max(raw_size(frame), reversal, _PAST_GRIP * has_leapt)


@helper
def _step(memory: Memory, back: int) -> float:
    return math.sqrt(step_at(memory, AX, back) ** 2 + step_at(memory, AY, back) ** 2)


@helper
def _usual(memory: Memory, axis: int, back: int) -> float:
    return median(
        frame_back(memory, back).raw[axis],
        frame_back(memory, back + 1).raw[axis],
        frame_back(memory, back + 2).raw[axis],
    )


@helper
def _excess(frame: Frame, usual_ax: float, usual_ay: float) -> tuple[float, float]:
    return known(frame.raw[AX] - usual_ax), known(frame.raw[AY] - usual_ay)


RULE = Rule(
    ("impact",),
    judge_sample=_judge_sample,
    judge_silence=_judge_silence,
    state=Watch,
    severity_scores=(0.0, _HIGH),
    is_brief=True,
    words=("forward blow", "backward blow", "rightward blow", "leftward blow"),
    describe=describe_impact,
)
