"""Follows whether warnings can come, and decides when that is worth telling the driver."""

import math

from drivenorm.events import Status
from drivenorm.mqtt.health import Health
from drivenorm.vehicle.cab.cues import CUES, Cue

OVERDUE_S = 8.0  # the daemon reports its health every 5 s
_START_S = 90.0  # for the daemon to load and the unit to find its position
_LOST_S, _BACK_S = 5.0, 10.0  # how long a change must last
_BETWEEN_RETURNS_S = 300.0  # so a feed that comes and goes is not announced each time
# In spite of these, hard stops are flagged and most conflicts are watched.
_PARTIAL = "low_rate", "unplaced_neighbour", "too_many_neighbours"


class Availability:
    def __init__(self, now: float) -> None:
        self.problem: str | None = "starting"
        self._health: Health | None = None
        self._health_at = self._since = now
        self._quiet_until = now + _START_S
        self._standing = self._told = False
        self._back_at = -math.inf

    def take(self, health: Health, now: float) -> None:
        self._health, self._health_at = health, now
        if health.last_bsm_age_s is not None:  # a restarted daemon knows nothing newer
            self._standing = bool(health.standing)

    def is_daemon_stalled(self, now: float) -> bool:
        return bool(self._health and self._health.online) and now > self._health_at + OVERDUE_S

    def notice(self, connected: bool, now: float) -> Cue | None:
        """Bring `problem` up to date, and return what to tell the driver, if anything."""
        if not connected:
            self._health = None
        daemon_problem = self._daemon_problem(now) if connected else "no_broker"
        problem = daemon_problem or self._feed_problem()
        # A vehicle that stands may be under a roof, or have its unit switched off.
        is_excused = problem and self._standing and not daemon_problem
        if is_excused or bool(problem) != bool(self.problem):
            self._since = now
        self.problem = problem
        if not problem:
            self._quiet_until = now
        if problem and not self._told and now >= max(self._since + _LOST_S, self._quiet_until):
            self._told = True
            return CUES["unavailable"]
        is_steady = now >= max(self._since + _BACK_S, self._back_at + _BETWEEN_RETURNS_S)
        if not problem and self._told and is_steady:
            self._told, self._back_at = False, now
            return CUES["available"]
        return None

    def _daemon_problem(self, now: float) -> str | None:
        if not (self._health and self._health.online):
            return "daemon_offline"
        return "daemon_stalled" if self.is_daemon_stalled(now) else None

    def _feed_problem(self) -> str | None:
        health = self._health
        assert health
        if health.status in (Status.NO_DATA, Status.NOT_JUDGED):
            return health.reason or health.status
        # The status of a sensor fault hides whether a slow feed is too slow to judge.
        may_be_blind = health.reason == "low_rate" and health.status == Status.SENSOR_FAULT
        if health.reason in _PARTIAL and not may_be_blind:
            return "no_position" if health.unwatched else None
        return health.reason or None
