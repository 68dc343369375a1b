"""The published detector: Wu, Tu, Whalin and Zhang (2023), Modules 2 to 4, a sample at a time."""

import math

from drivenorm.bsm import MAX_ACCELERATION, Motion
from drivenorm.engine.anomaly.episodes import Episode, keep_all, prolong
from drivenorm.engine.anomaly.kpis import jerk, kpi_of, speed_bin
from drivenorm.engine.anomaly.rules.rule import Rule
from drivenorm.engine.anomaly.seconds import Second, compare
from drivenorm.engine.anomaly.table import add
from drivenorm.engine.anomaly.vehicle import Vehicle
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_HOLD_S = 10.0  # abnormal seconds that are closer than this belong to one episode
_SIMULTANEOUS, _SUCCESSIVE = range(2)


class Streak(Struct):
    """Successive seconds with enough outliers for the paper's second rule."""

    length: int
    last: float


@helper
def _judge(vehicle: Vehicle, streak: Streak, episode: Episode, now: Motion) -> None:
    if math.isnan(now.speed) or not _compare_and_learn(vehicle, now):
        return
    second = vehicle.memory.second
    simultaneous = second.outliers >= vehicle.parameters.n_v
    counts = second.outliers >= vehicle.parameters.n_s_kpis
    successive = counts and _lengthen(streak, second) >= vehicle.parameters.n_s
    if simultaneous or successive:
        second.abnormal = True
        if prolong(episode, now.t, second.start + _HOLD_S, 0.0):
            episode.kind = _SIMULTANEOUS if simultaneous else _SUCCESSIVE
        keep_all(episode.peaks, second.peaks)


@helper
def _compare_and_learn(vehicle: Vehicle, now: Motion) -> bool:
    """Returns whether the sample is an outlier in any KPI."""
    memory, bin_ = vehicle.memory, speed_bin(now.speed)
    previous = memory.previous
    step = now.t - previous.t
    ax, ay = _in_a_bsm(now.ax), _in_a_bsm(now.ay)
    jx, jy = jerk(ax, _in_a_bsm(previous.ax), step), jerk(ay, _in_a_bsm(previous.ay), step)
    measures = (ax, ay, jx, jy)
    in_time = now.t >= memory.second.start  # a late sample cannot reopen a second
    outlier = False
    for measure in range(len(measures)):
        value = measures[measure]
        if math.isnan(value):
            continue
        kpi = kpi_of(measure, value)
        if in_time:
            outlier |= compare(memory.second, kpi, abs(value), vehicle.limits[bin_, kpi], now.speed)
        if vehicle.span.learns and value != 0:
            add(vehicle.today[bin_, kpi], abs(value))
    return outlier


@helper
def _in_a_bsm(acceleration: float) -> float:
    """The paper judges only what J2735 can carry."""
    return acceleration if abs(acceleration) <= MAX_ACCELERATION else math.nan


@helper
def _lengthen(streak: Streak, second: Second) -> int:
    if not streak.length or second.start != streak.last:
        streak.length = streak.length + 1 if second.start == streak.last + 1 else 1
        streak.last = second.start
    return streak.length


RULE = Rule(("simultaneous", "successive"), judge_sample=_judge, state=Streak)
