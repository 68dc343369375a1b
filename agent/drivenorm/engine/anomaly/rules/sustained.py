"""Sustained flags: minutes with far more outliers than the driver's history explains.

A second's excess is how far its accelerations stand above the driver's usual range. A leaky
cumulative sum adds up the excess beyond the driver's usual rate of it.
"""

import math
from typing import Annotated

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.episodes import Episode, Peak, forget, keep_all, keep_worst, prolong
from drivenorm.engine.anomaly.kpis import KPI_WORDS, N_KPIS, kpi_of, speed_bin
from drivenorm.engine.anomaly.learning import keep_out_recent, may_learn
from drivenorm.engine.anomaly.rules.rule import Rule
from drivenorm.engine.anomaly.sensors import steady_accelerations
from drivenorm.engine.anomaly.vehicle import Vehicle
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

POPULATION_RATE = 0.01  # excess in each second of driving

_HOLD_S = 60.0
_MEDIUM, _HIGH = 2.0, 3.5
EVIDENCE_NEEDED = (14.0, 10.0, 7.0, 5.5, 4.5)  # by sensitivity, from 1
_WEIGHTS = (1.0, 0.5, 0.5, 0.5)  # traffic and road force braking and turning; pulling away is free
_RAMP = 0.2  # a second counts in full from this far past the limit
_MOST_PER_MANOEUVRE = 2.0
_MEMORY_S = 600.0
_ALLOWANCE = 1.5  # times the usual rate
_MAX_SCORE = 4.0
_PAUSE_S = 1800  # of learning after a flag, since harsh driving tends to go on after it
_MILD = 1.5  # up to this score, learning goes on as soon as the flag has cleared


class Evidence(Struct):
    score: float  # 1 raises a flag
    spent: Annotated[Array[float], len(_WEIGHTS)]  # by the manoeuvre under way
    peaks: Annotated[Array[Peak], N_KPIS]


@helper
def _judge_sample(vehicle: Vehicle, evidence: Evidence, episode: Episode, now: Motion) -> None:
    if vehicle.memory.trip.start == now.t:
        _reset(evidence)
        for kpi in range(len(evidence.spent)):
            evidence.spent[kpi] = 0.0
    vehicle.memory.second.abnormal |= episode.open


@helper
def _judge_second(vehicle: Vehicle, evidence: Evidence, episode: Episode, now: Motion) -> None:
    memory, excess = vehicle.memory, 0.0
    if memory.sensors.speed >= 1:
        excess = _excess(vehicle, evidence)
        _weigh(
            evidence,
            excess,
            vehicle.usual_rate,
            EVIDENCE_NEEDED[vehicle.parameters.sensitivity - 1],
        )
        if may_learn(vehicle):
            flagged_by_another_rule = vehicle.open_episodes > episode.open
            vehicle.moving_s += 1
            vehicle.excess += 0.0 if flagged_by_another_rule else excess
        memory.pause_s = max(memory.pause_s - 1, 0)
    elif episode.open:
        _fade(evidence)
    if (episode.open and evidence.score > 0.5) or (evidence.score > 1 and excess > 0):
        if prolong(episode, now.t, now.t + _HOLD_S, evidence.score):
            keep_out_recent(memory)
        keep_all(episode.peaks, evidence.peaks)
        forget(evidence.peaks)
        pause = 1 + _PAUSE_S * min(max(evidence.score - _MILD, 0), 1)
        memory.pause_s, memory.gross = max(memory.pause_s, int(pause)), episode.score >= _HIGH


@helper
def _excess(vehicle: Vehicle, evidence: Evidence) -> float:
    sensors, excess = vehicle.memory.sensors, 0.0
    for measure, value in enumerate(steady_accelerations(sensors)):
        kpi = kpi_of(measure, value)
        limit = vehicle.usual[speed_bin(sensors.speed), kpi]
        evidence.spent[kpi ^ 1] = 0.0  # the KPI of the other sign
        if abs(value) > limit:
            counted = min(
                (abs(value) / limit - 1) / _RAMP, 1, _MOST_PER_MANOEUVRE - evidence.spent[kpi]
            )
            evidence.spent[kpi] += counted
            excess += _WEIGHTS[kpi] * counted
            keep_worst(evidence.peaks[kpi], abs(value), limit, sensors.speed)
        else:
            evidence.spent[kpi] = 0.0
    return excess


@helper
def _weigh(evidence: Evidence, excess: float, usual_rate: float, needed: float) -> None:
    # As with any count, the spread of the excess grows with the root of its usual rate.
    surprise = (excess - _ALLOWANCE * usual_rate) / math.sqrt(usual_rate / POPULATION_RATE)
    _fade(evidence)
    evidence.score = min(evidence.score + surprise / needed, _MAX_SCORE)
    if evidence.score <= 0:
        _reset(evidence)


@helper
def _fade(evidence: Evidence) -> None:
    evidence.score *= 1 - 1 / _MEMORY_S


@helper
def _reset(evidence: Evidence) -> None:
    evidence.score = 0.0
    forget(evidence.peaks)


RULE = Rule(
    ("sustained",),
    judge_sample=_judge_sample,
    judge_second=_judge_second,
    state=Evidence,
    stored={"evidence.score": "score"},
    severity_scores=(_MEDIUM, _HIGH),
    against_usual=True,
    words=tuple(f"{words} again and again, up to" for words in KPI_WORDS),
)
