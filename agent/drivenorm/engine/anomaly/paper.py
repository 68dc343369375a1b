"""The published detector: Wu, Tu, Whalin and Zhang (2023), Modules 2 to 4, a sample at a time."""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.episodes import Kind, keep_all, prolong
from drivenorm.engine.anomaly.journal import Journal, What, note
from drivenorm.engine.anomaly.kpis import jerk, kpi_of, speed_bin
from drivenorm.engine.anomaly.seconds import Second, compare
from drivenorm.engine.anomaly.table import add
from drivenorm.engine.anomaly.vehicle import Memory, Rules, Streak, Vehicle
from drivenorm.kernels.jit import helper

HOLD_S = 10.0  # abnormal seconds that are closer than this belong to one episode


@helper
def judge_as_published(vehicle: Vehicle, now: Motion, rules: Rules, journal: Journal) -> None:
    if math.isnan(now.speed):
        return
    memory, bin_ = vehicle.memory, speed_bin(now.speed)
    previous = memory.previous
    step = now.t - previous.t
    measures = (now.ax, now.ay, jerk(now.ax, previous.ax, step), jerk(now.ay, previous.ay, step))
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
    if outlier:
        _apply_rules(memory, now.t, rules, journal)


@helper
def _apply_rules(memory: Memory, t: float, rules: Rules, journal: Journal) -> None:
    second = memory.second
    simultaneous = second.outliers >= rules.n_v
    successive = second.outliers >= rules.n_s_kpis and _lengthen(memory.streak, second) >= rules.n_s
    if simultaneous or successive:
        second.abnormal = True
        kind = Kind.SIMULTANEOUS if simultaneous else Kind.SUCCESSIVE
        begins = prolong(memory.episode, kind, t, second.start + HOLD_S, 0.0)
        keep_all(memory.episode.peaks, second.peaks)
        if begins:
            note(journal, What.RAISED).episode = memory.episode


@helper
def _lengthen(streak: Streak, second: Second) -> int:
    if not streak.length or second.start != streak.last:
        streak.length = streak.length + 1 if second.start == streak.last + 1 else 1
        streak.last = second.start
    return streak.length
