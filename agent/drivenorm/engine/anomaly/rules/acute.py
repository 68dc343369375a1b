"""Acute flags: one manoeuvre far outside the driver's range at that speed.

Each measure is divided by its limit, and the four ratios are the sides of a vector. A manoeuvre is
acute when that is longer than 1. So hard braking is, and so is less of it if it comes suddenly or
with a swerve.
"""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.episodes import Episode, Peak, prolong
from drivenorm.engine.anomaly.kpis import kpi_of
from drivenorm.engine.anomaly.learning import keep_out_recent
from drivenorm.engine.anomaly.rules.rule import NoState, Rule
from drivenorm.engine.anomaly.seconds import Second, compare
from drivenorm.engine.anomaly.sensors import Frame
from drivenorm.engine.anomaly.vehicle import Parameters, Vehicle, bin_of, frame_back
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array

_HOLD_S = 4.0
_WORTH_NAMING = 0.2  # of the squared score


@helper
def _judge(
    vehicle: Vehicle, state: NoState, episode: Episode, now: Motion, parameters: Parameters
) -> None:
    memory = vehicle.memory
    frame = frame_back(memory, 0)
    if frame.doubted:
        return
    score = _score(frame, vehicle.limits, memory.second)
    if score > 1:
        memory.second.abnormal = True
        if prolong(episode, now.t, now.t + _HOLD_S, score):
            keep_out_recent(memory)
        _name_reasons(episode, frame, vehicle.limits, score)
    frame.learnable &= not episode.open


@helper
def _score(frame: Frame, limits: Array[float], second: Second) -> float:
    squares, bin_ = 0.0, bin_of(frame)
    for measure in range(len(frame.values)):
        value = frame.values[measure]
        if not math.isnan(value):
            kpi = kpi_of(measure, value)
            compare(second, kpi, abs(value), limits[bin_, kpi], frame.speed)
            squares += (value / limits[bin_, kpi]) ** 2
    return math.sqrt(squares)


@helper
def _name_reasons(episode: Episode, frame: Frame, limits: Array[float], score: float) -> None:
    """A KPI that is within its own limit is shown against what the other three left of it."""
    for measure in range(len(frame.values)):
        value = frame.values[measure]
        kpi = kpi_of(measure, value)
        magnitude, limit = abs(value), limits[bin_of(frame), kpi]
        peak: Peak = episode.peaks[kpi]
        matters = magnitude > limit or (magnitude / limit) ** 2 >= _WORTH_NAMING * score**2
        if matters and magnitude > peak.value:
            peak.value, peak.speed = magnitude, frame.speed
            peak.limit = limit if magnitude > limit else magnitude / score


RULE = Rule(("acute",), judge_sample=_judge, severity_scores=(1.3, 2.0))
