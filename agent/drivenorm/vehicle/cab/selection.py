"""Chooses the warnings that the driver should hear."""

import math
from collections import deque

import msgspec

from drivenorm.events import SEVERITIES, AnyEvent, Conflict, Escalation, Flag, Severity
from drivenorm.mqtt.health import Health
from drivenorm.vehicle.cab.cues import CUES, Cue

STALE_S = 3.0
_COMPARED_S = 60.0  # how long a warning's delay serves as the baseline for later ones
_BURST_S = 1.0  # delayed warnings come together, but a clock that stepped back stays behind
_OTHER_CLOCK_S = 600.0  # a longer delay is a clock that was set, or a replay
_MOST_REMEMBERED = 1000
_MANOEUVRES = {"ax_neg": "braking", "ax_pos": "acceleration", "ay_neg": "turn", "ay_pos": "turn"}


class Selection:
    def __init__(self, least: Severity) -> None:
        self._least = SEVERITIES.index(least)
        self._heard: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        self._lag, self._lag_until = 0.0, -math.inf  # of a recent warning that was on time
        self._timeline: object = True, msgspec.UNSET

    def take(self, health: Health) -> None:
        """Earlier delays are no baseline once the unit's clock has, or may have, stepped back."""
        if (timeline := (health.online, health.clock_steps)) != self._timeline:
            self._timeline, self._lag_until = timeline, -math.inf

    def cue_for(self, event: AnyEvent, now: float) -> Cue | None:
        if not isinstance(event, Flag | Escalation | Conflict) or event.state == "cleared":
            return None
        # The paper's flags have no severity.
        is_mild = SEVERITIES.index(event.severity or "medium") < self._least
        is_late = self._is_late(event.t, now)
        # A conflict is raised only once, and is `low` while there is still time to brake. It is
        # too grave to silence on the word of the unit's clock.
        if event.episode_id in self._heard or (
            (is_mild or is_late) and not isinstance(event, Conflict)
        ):
            return None
        self._heard.append(event.episode_id)
        return CUES[_cue_name(event)]

    def _is_late(self, t: float, now: float) -> bool:
        """Measured against earlier warnings, since the box's own clock may be wrong."""
        lag = now - t
        if now < self._lag_until and STALE_S < lag - self._lag < _OTHER_CLOCK_S:
            self._lag_until = min(self._lag_until, now + _BURST_S)
            return True
        self._lag, self._lag_until = lag, now + _COMPARED_S
        return False


def _cue_name(event: Flag | Escalation | Conflict) -> str:
    if isinstance(event, Conflict):
        return "collision"
    if event.kind == "impact":
        return "impact"
    # The worst reason comes first, but it may be a jerk, which has no everyday name.
    named = [_MANOEUVRES[reason.kpi] for reason in event.reasons if reason.kpi in _MANOEUVRES]
    return named[0] if named and event.kind == "acute" else "unusual"
