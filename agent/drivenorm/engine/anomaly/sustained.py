"""Sustained flags: minutes with far more outliers than the driver's history explains.

A second's excess is how far its accelerations stand above the driver's usual range. A leaky
cumulative sum adds up the excess beyond the driver's usual rate of it.
"""

import math
from typing import Annotated

from drivenorm.engine.anomaly.episodes import Peak, forget, keep_worst
from drivenorm.engine.anomaly.kpis import N_KPIS, kpi_of
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

HOLD_S = 60.0
SEVERITY_SCORES = (2.0, 3.5)  # where medium and high begin
POPULATION_RATE = 0.01  # excess in each second of driving

_WEIGHTS = (1.0, 0.5, 0.5, 0.5)  # traffic and road force braking and turning; pulling away is free
_RAMP = 0.2  # a second counts in full from this far past the limit
_MOST_PER_MANOEUVRE = 2.0
_MEMORY_S = 600.0
_ALLOWANCE = 1.5  # times the usual rate
_MAX_SCORE = 4.0


class Evidence(Struct):
    score: float  # 1 raises a flag
    spent: Annotated[Array[float], len(_WEIGHTS)]  # by the manoeuvre under way
    peaks: Annotated[Array[Peak], N_KPIS]


@helper
def excess_of(
    evidence: Evidence,
    accelerations: tuple[float, float],
    speed: float,
    usual: Array[float],
    bin_: int,
) -> float:
    excess = 0.0
    for measure, value in enumerate(accelerations):
        kpi = kpi_of(measure, value)
        limit = usual[bin_, kpi]
        evidence.spent[kpi ^ 1] = 0.0
        if abs(value) > limit:
            counted = min(
                (abs(value) / limit - 1) / _RAMP, 1, _MOST_PER_MANOEUVRE - evidence.spent[kpi]
            )
            evidence.spent[kpi] += counted
            excess += _WEIGHTS[kpi] * counted
            keep_worst(evidence.peaks[kpi], abs(value), limit, speed)
        else:
            evidence.spent[kpi] = 0.0
    return excess


@helper
def weigh(evidence: Evidence, excess: float, usual_rate: float, threshold: float) -> None:
    # A driver with more excess also has more chance in it, as with any count.
    surprise = (excess - _ALLOWANCE * usual_rate) / math.sqrt(usual_rate / POPULATION_RATE)
    fade(evidence)
    evidence.score = min(evidence.score + surprise / threshold, _MAX_SCORE)
    if evidence.score <= 0:
        reset(evidence)


@helper
def fade(evidence: Evidence) -> None:
    """Let a second pass."""
    evidence.score *= 1 - 1 / _MEMORY_S


@helper
def reset(evidence: Evidence) -> None:
    evidence.score = 0.0
    forget(evidence.peaks)
