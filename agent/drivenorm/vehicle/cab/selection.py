"""Chooses the warnings that the driver should hear."""

import math
from collections import deque

from drivenorm.events import SEVERITIES, AnyEvent, Conflict, Escalation, Flag, Severity
from drivenorm.vehicle.cab.cues import CUES, Cue

STALE_S = 3.0
_COMPARED_S = 60.0  # for this long, a warning is the measure of later ones' delay
_OTHER_CLOCK_S = 600.0  # a longer delay is a clock that was set, or a replay
_MOST_REMEMBERED = 1000
_MANOEUVRES = {"ax_neg": "braking", "ax_pos": "acceleration", "ay_neg": "turn", "ay_pos": "turn"}


class Selection:
    def __init__(self, least: Severity) -> None:
        self._least = SEVERITIES.index(least)
        self._heard: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        self._lag, self._lag_at = 0.0, -math.inf  # of a recent warning that was on time

    def cue_for(self, event: AnyEvent, now: float) -> Cue | None:
        if not isinstance(event, Flag | Escalation | Conflict) or event.state == "cleared":
            return None
        if event.episode_id in self._heard or self._is_late(event.t, now):
            return None
        # A conflict is `low` while there is still time to brake, and is never raised again.
        # The paper's flags have no severity.
        is_mild = SEVERITIES.index(event.severity or "medium") < self._least
        if is_mild and not isinstance(event, Conflict):
            return None
        self._heard.append(event.episode_id)
        return CUES[_cue_name(event)]

    def _is_late(self, t: float, now: float) -> bool:
        """By the warnings before it, since a wrong clock on the box would silence them all."""
        lag = now - t
        if now < self._lag_at + _COMPARED_S and STALE_S < lag - self._lag < _OTHER_CLOCK_S:
            return True
        self._lag, self._lag_at = lag, now
        return False


def _cue_name(event: Flag | Escalation | Conflict) -> str:
    if isinstance(event, Conflict):
        return "collision"
    if event.kind == "impact":
        return "impact"
    # The worst reason comes first, but it may be a jerk, which has no everyday name.
    named = [_MANOEUVRES[reason.kpi] for reason in event.reasons if reason.kpi in _MANOEUVRES]
    return named[0] if named and event.kind == "acute" else "unusual"
