"""Episodes: abnormal moments that lie close together, raised once and cleared once."""

import enum
from typing import Annotated

from drivenorm.anomaly.kpis import N_KPIS
from drivenorm.jit import helper
from drivenorm.structs import Array, Struct


class Kind(enum.IntEnum):
    SIMULTANEOUS = 0
    SUCCESSIVE = 1


class Peak(Struct):
    """The outlier of one KPI that went furthest past its limit. A value of 0 is none."""

    value: float
    limit: float
    speed: float


class Episode(Struct):
    open: bool
    kind: int
    start: float
    deadline: float  # it clears then, unless more abnormal driving comes first
    peaks: Annotated[Array[Peak], N_KPIS]


@helper
def keep_worst(peak: Peak, value: float, limit: float, speed: float) -> None:
    if value and value * peak.limit >= peak.value * limit:
        peak.value, peak.limit, peak.speed = value, limit, speed


@helper
def forget(peaks: Array[Peak]) -> None:
    for peak in peaks:
        peak.value = peak.limit = 0.0


@helper
def prolong(episode: Episode, kind: int, t: float, deadline: float, peaks: Array[Peak]) -> bool:
    """Add an abnormal moment, and say whether it began the episode."""
    begins = not episode.open
    if begins:
        episode.open, episode.kind, episode.start = True, kind, t
        forget(episode.peaks)
    episode.deadline = deadline
    for kpi in range(N_KPIS):
        keep_worst(episode.peaks[kpi], peaks[kpi].value, peaks[kpi].limit, peaks[kpi].speed)
    return begins
