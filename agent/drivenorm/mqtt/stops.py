"""Saves the mobile data of a whole health report at each stop and start.

The cloud must hear of each at once, since the power may go next, and `standing` tells a parked
vehicle from a lost one. So a store asks for that field alone, and completes the report itself.
It comes on the manifests' topic, which only stores read. A daemon that is never asked, as under
an older store or ACL, goes on sending whole reports.
"""

from collections.abc import Callable
from typing import Any

from drivenorm.events import to_json
from drivenorm.mqtt import manifests
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.payloads import read_json
from drivenorm.mqtt.topics import Topics, subject

_MOST_DAEMONS, _LARGEST_REPORT = 100_000, 8192


class Reports:
    """The store's side: the latest report of each vehicle's daemon."""

    def __init__(self, send: Callable[[str, bytes], None]) -> None:
        self._send = send
        self._latest: dict[str, dict[str, Any]] = {}  # by topic

    def complete(self, message: Message) -> Message:
        """A stop or start as the whole report that it stands for. Other messages pass."""
        topic, payload, retained = message
        topics, daemon = Topics(topic.rsplit("/", 2)[0]), subject(topic)
        health, requests = topics.health(daemon), topics.requests(daemon)
        if topic == health:
            last, report = self._latest.pop(health, {}), _read_report(payload)
            if report and len(self._latest) < _MOST_DAEMONS:
                self._latest[health] = report
                if not retained and report["standing"] != last.get("standing"):
                    self._send(requests, to_json(manifests.Request(stops=True)))
        elif topic == topics.manifests(daemon) and not retained:
            stop = manifests.read(payload, manifests.Standing)
            if stop and health in self._latest:
                self._latest[health]["standing"] = stop.standing
                return health, to_json(self._latest[health]), False
            if stop:  # a late will has replaced its report
                self._send(requests, to_json(manifests.Request()))
        return message


def _read_report(payload: bytes) -> dict[str, Any] | None:
    """As a map, which keeps the fields of later releases. None unless it follows a vehicle."""
    report = read_json(payload, dict[str, Any], _LARGEST_REPORT) or {}
    return report if report.get("online") and isinstance(report.get("standing"), bool) else None
