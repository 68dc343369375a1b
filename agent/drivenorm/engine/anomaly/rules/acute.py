"""Acute flags: one manoeuvre far outside the driver's range at that speed.

Each measure is divided by its limit, and the four ratios are the sides of a vector. A manoeuvre is
acute when that is longer than 1. So hard braking is, and so is less of it if it comes suddenly or
with a swerve.
"""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.episodes import Episode, prolong
from drivenorm.engine.anomaly.kpis import kpi_of
from drivenorm.engine.anomaly.learning import keep_out_recent
from drivenorm.engine.anomaly.manoeuvres import describe_manoeuvre
from drivenorm.engine.anomaly.rules.rule import NoState, Rule
from drivenorm.engine.anomaly.seconds import compare
from drivenorm.engine.anomaly.sensors import Frame
from drivenorm.engine.anomaly.vehicle import Vehicle, frame_back, limit_of
from drivenorm.engine.anomaly.witnesses import keep_knocks
from drivenorm.kernels.jit import helper

_HOLD_S = 4.0
_WORTH_NAMING = 0.2  # of the squared score
_LEAST_SQUARE = 0.02


@helper
def _judge(vehicle: Vehicle, state: NoState, episode: Episode, now: Motion) -> None:
    memory = vehicle.memory
    frame = frame_back(memory, 0)
    if frame.exempt:
        return
    keep_knocks(memory, vehicle.parameters.knock_turn, vehicle.parameters.knock_shake)
    score = _score(vehicle, frame)
    if score > 1:
        memory.second.abnormal = True
        if prolong(episode, now.t, now.t + _HOLD_S, score):
            keep_out_recent(memory)
    if episode.open:
        _name_reasons(vehicle, frame, episode, score)
        frame.learnable = False


@helper
def _score(vehicle: Vehicle, frame: Frame) -> float:
    squares = 0.0
    for measure in range(len(frame.values)):
        value = frame.values[measure]
        if not math.isnan(value):
            kpi = kpi_of(measure, value)
            limit = limit_of(vehicle, frame, kpi)
            compare(vehicle.memory.second, kpi, abs(value), limit, frame.speed)
            squares += (value / limit) ** 2
    return math.sqrt(squares)


@helper
def _name_reasons(vehicle: Vehicle, frame: Frame, episode: Episode, score: float) -> None:
    """Name each measure that is past its limit, and each without which there would be no flag."""
    for measure in range(len(frame.values)):
        value = frame.values[measure]
        kpi = kpi_of(measure, value)
        limit = limit_of(vehicle, frame, kpi)
        square, peak = (value / limit) ** 2, episode.peaks[kpi]
        is_needed = score**2 - square <= 1 and square > _LEAST_SQUARE
        matters = square > 1 or is_needed or square >= _WORTH_NAMING * score**2
        if (peak.value or (matters and score > 1)) and abs(value) > peak.value:
            peak.value, peak.limit, peak.speed = abs(value), limit, frame.speed


RULE = Rule(
    ("acute",),
    judge_sample=_judge,
    severity_scores=(1.3, 2.0),
    is_brief=True,
    describe=describe_manoeuvre,
)
