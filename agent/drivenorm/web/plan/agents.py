"""What the agents say on the local broker: whether they run, and their open warnings."""

import contextlib

import msgspec

from drivenorm.events import Conflict, Escalation, Flag, from_json
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.topics import ANY, Topics, subject

OpenWarning = Conflict | Flag | Escalation
_OVERDUE_S = 15.0  # three health reports


class Agents:
    def __init__(self, topics: Topics) -> None:
        self._topics, self.filters = topics, [topics.warnings(ANY), topics.health(ANY)]
        self._running: dict[str, tuple[Health, float]] = {}  # each with when it reported
        self._open: dict[tuple[str, str], OpenWarning] = {}  # by vehicle and episode

    def take(self, topic: str, payload: bytes, now: float) -> None:
        with contextlib.suppress(ValueError, RecursionError):
            if topic == self._topics.health(name := subject(topic)):
                self._take_health(name, msgspec.json.decode(payload, type=Health), now)
            elif isinstance(event := from_json(payload), OpenWarning):
                self._open[event.vehicle, event.episode_id] = event
                if event.state == "cleared":
                    del self._open[event.vehicle, event.episode_id]

    def forget(self) -> None:
        """Without the broker, a warning may clear unheard."""
        self._running.clear()
        self._open.clear()

    def health_of(self, host: str, now: float) -> Health | None:
        """The report of the host's own agent, if that runs."""
        health, reported_at = self._running.get(host, (None, now))
        return health if now - reported_at < _OVERDUE_S else None

    def warnings_of(self, host: str) -> list[OpenWarning]:
        return [warning for warning in self._open.values() if warning.vehicle == host]

    def _take_health(self, name: str, health: Health, now: float) -> None:
        if health.online:
            self._running[name] = health, now
        elif last := self._running.pop(name, None):
            # It will clear nothing more. A fleet agent's vehicles have no agent under their names.
            self._open = {
                (vehicle, episode): warning
                for (vehicle, episode), warning in self._open.items()
                if vehicle in self._running or (vehicle != name and last[0].status)
            }
