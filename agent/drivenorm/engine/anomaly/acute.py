"""Acute flags: one manoeuvre far outside the driver's range at that speed.

Each measure is divided by its limit, and the four ratios are the sides of a vector. A manoeuvre is
acute when that is longer than 1. So hard braking is, and so is less of it if it comes suddenly or
with a swerve.
"""

import math

from drivenorm.engine.anomaly.episodes import Episode, Peak
from drivenorm.engine.anomaly.kpis import kpi_of
from drivenorm.engine.anomaly.seconds import Second, compare
from drivenorm.engine.anomaly.sensors import Frame
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array

HOLD_S = 4.0
SEVERITY_SCORES = (1.3, 2.0)  # where medium and high begin
_WORTH_NAMING = 0.2  # of the squared score


@helper
def acute_score(frame: Frame, limits: Array[float], bin_: int, second: Second) -> float:
    squares = 0.0
    for measure in range(len(frame.values)):
        value = frame.values[measure]
        if not math.isnan(value):
            kpi = kpi_of(measure, value)
            compare(second, kpi, abs(value), limits[bin_, kpi], frame.speed)
            squares += (value / limits[bin_, kpi]) ** 2
    return math.sqrt(squares)


@helper
def name_reasons(
    episode: Episode, frame: Frame, limits: Array[float], bin_: int, score: float
) -> None:
    """A KPI that is within its own limit is shown against what the other three left of it."""
    for measure in range(len(frame.values)):
        value = frame.values[measure]
        kpi = kpi_of(measure, value)
        magnitude, limit = abs(value), limits[bin_, kpi]
        peak: Peak = episode.peaks[kpi]
        matters = magnitude > limit or (magnitude / limit) ** 2 >= _WORTH_NAMING * score**2
        if matters and magnitude > peak.value:
            peak.value, peak.speed = magnitude, frame.speed
            peak.limit = limit if magnitude > limit else magnitude / score
