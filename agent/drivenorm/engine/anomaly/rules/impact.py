"""Impact flags: a blow that is harder or briefer than tyres can give, and that has a witness.

The rule reads raw samples, because a crash is over in one or two and the filter would remove it.
docs/detector.md lists the witnesses.
"""

import math
from typing import NamedTuple

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.channels import MOST_GRIP, median
from drivenorm.engine.anomaly.episodes import Episode, keep_worst, prolong
from drivenorm.engine.anomaly.kpis import AX, AY, kpi_of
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
    usual_step,
)
from drivenorm.kernels.jit import helper, rare_helper
from drivenorm.kernels.structs import Struct

_LEAST_JUMP, _DISTURBED = 5.0, 3.0  # m/s² from what went before
_LONGEST_PULSE = 3  # samples, for a peak that tyres could give
_WAIT_S = 0.95  # for a witness; a speed from GNSS can be that late
_LEAST_SPEED_CHANGE, _LEAST_TURN = 0.8, 5.0  # m/s; degrees a second in one sample
_HIGH_PEAK, _HIGH_DELTA_V = 14.7, 2.5  # 1.5 g; m/s
_HIGH = _HIGH_PEAK / LEAST_BLOW
_HOLD_S, _LONGEST_HOLD_S = 10.0, 30.0


class Watch(Struct):
    until: float  # a recent sample may be a blow


class Blow(NamedTuple):
    """The largest recent sample, with the pulse around it."""

    back: int  # frames since its peak
    peak: float
    jump: float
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
    if raw_size(frame) >= LEAST_BLOW:
        watch.until = now.t + _WAIT_S
    if 0 <= watch.until - now.t < 2 * _WAIT_S:
        _weigh(vehicle, episode, now.t, False)
        # The acute rule must not take a blow for a swerve while its witness is still to come.
        frame.exempt |= raw_size(frame) >= MOST_GRIP > raw_size(frame_back(memory, _LONGEST_PULSE))
    if episode.open:
        _take_over(vehicle, frame)
        is_slowing = frame_back(memory, 10).speed - frame.speed > 0.5
        if is_slowing and now.t < episode.start + _LONGEST_HOLD_S:
            episode.deadline = max(episode.deadline, now.t + _HOLD_S / 2)


@helper
def _judge_silence(vehicle: Vehicle, watch: Watch, episode: Episode, last: Motion) -> None:
    if 0 <= watch.until - last.t < 2 * _WAIT_S and not episode.open:
        _weigh(vehicle, episode, last.t, True)


@rare_helper
def _weigh(vehicle: Vehicle, episode: Episode, t: float, fell_silent: bool) -> None:
    memory = vehicle.memory
    blow = _latest_blow(memory)
    speed_changed = abs(blow.speed_change) > max(
        _LEAST_SPEED_CHANGE + 0.1 * blow.back, usual_step(memory, RAW_SPEED, blow.back)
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
    memory.sensors.ax.doubt = memory.sensors.ay.doubt = 0.0  # the wild values were true


@helper
def _is_impact(memory: Memory, blow: Blow, speed_changed: bool, fell_silent: bool) -> bool:
    # One garbled message can be wrong in every channel, so a lone sample waits for the next.
    if not blow.jump >= _LEAST_JUMP or not (blow.back or blow.samples > 1 or fell_silent):
        return False
    turned = has_jumped(memory, RAW_YAW, blow.back, _LEAST_TURN)
    shook = has_jumped(memory, AY if blow.is_lengthwise else AX, blow.back, _DISTURBED)
    lasted = blow.samples > 1 and blow.is_over  # a failed sensor goes on
    if blow.peak < MOST_GRIP:
        is_brief = blow.is_over and blow.width <= _LONGEST_PULSE and blow.jump > 0.7 * blow.peak
        return is_brief and (speed_changed + turned + shook + lasted >= 2)
    was_cut_off = fell_silent and not blow.is_over and blow.speed_before > 1
    # A blow along the vehicle that leaves its speed alone needs a second witness.
    is_denied = abs(blow.delta_vx) > _LEAST_SPEED_CHANGE and not math.isnan(blow.speed_change)
    return speed_changed or was_cut_off or turned + shook + lasted > is_denied


@helper
def _latest_blow(memory: Memory) -> Blow:
    latest, back, peak = frame_back(memory, 0), 0, 0.0
    for each in range(min(memory.frame_count, 12)):
        frame = frame_back(memory, each)
        if 0 <= latest.t - frame.t <= _WAIT_S and raw_size(frame) >= peak:
            back, peak = each, raw_size(frame)
    first = back + NEAR
    before = frame_back(memory, first + 1)
    usual_ax, usual_ay = _usual(memory, AX, first + 1), _usual(memory, AY, first + 1)
    top_x, top_y = _excess(frame_back(memory, back), usual_ax, usual_ay)
    is_lengthwise, jump = abs(top_x) >= abs(top_y), math.hypot(top_x, top_y)
    if first + 3 >= memory.frame_count:  # too little went before it
        jump = math.nan

    samples = width = 0
    delta_vx = delta_vy = explained = 0.0
    for each in range(first + 1):
        frame = frame_back(memory, each)
        step = min(frame.t - frame_back(memory, each + 1).t, _WAIT_S)
        x, y = _excess(frame, usual_ax, usual_ay)
        width += math.hypot(x, y) >= jump / 2
        is_near = each >= back - NEAR
        samples += is_near and abs(x if is_lengthwise else y) >= _DISTURBED
        if is_near and math.hypot(x, y) >= max(jump / 4, _DISTURBED):
            delta_vx, delta_vy, x = delta_vx + x * step, delta_vy + y * step, 0.0
        explained += (x + known(usual_ax)) * step
    # A vehicle that stands has no speed left to lose.
    expected = max(before.raw[RAW_SPEED] + explained, 0.0)
    speed_change = latest.raw[RAW_SPEED] - expected if before.raw[RAW_SPEED] >= 0 else math.nan
    return Blow(
        back,
        peak,
        jump,
        is_lengthwise,
        samples,
        width,
        raw_size(latest) < peak / 2 and not math.isnan(latest.raw[AX if is_lengthwise else AY]),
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
