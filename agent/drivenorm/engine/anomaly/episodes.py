"""Episodes: abnormal moments that lie close together, raised once and cleared once."""

from typing import Annotated

from drivenorm.engine.anomaly.kpis import N_KPIS
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct


class Peak(Struct):
    """The outlier of one KPI that went furthest past its limit. A value of 0 is none."""

    value: float
    limit: float
    speed: float


class Pose(Struct):
    """All zeros is unknown."""

    lat: float
    lon: float
    heading: float


class Episode(Struct):
    open: bool
    announced: bool  # whether its raise is in the journal
    announced_score: float  # as of its latest note in the journal
    kind: int  # its place among its rule's kinds
    start: float
    deadline: float  # it clears then, unless more abnormal driving comes first
    score: float  # the highest so far, as a multiple of what raises a flag
    heard_until: float  # its latest sample
    delta_vx: float  # these two are an impact's change of velocity
    delta_vy: float
    learning: bool  # whether the vehicle was still learning when it began
    pose: Pose  # at its start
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
def keep_all(peaks: Array[Peak], others: Array[Peak]) -> None:
    for kpi in range(N_KPIS):
        keep_worst(peaks[kpi], others[kpi].value, others[kpi].limit, others[kpi].speed)


@helper
def prolong(episode: Episode, t: float, deadline: float, score: float) -> bool:
    """Add an abnormal moment, and say whether it began the episode."""
    begins = not episode.open
    if begins:
        episode.open, episode.announced, episode.start, episode.score = True, False, t, 0.0
        forget(episode.peaks)
    episode.deadline, episode.score = deadline, max(episode.score, score)
    return begins
