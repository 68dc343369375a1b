"""Writes the events, statuses and health reports that arrive over MQTT to the event store."""

import contextlib
import math
import sqlite3
import time

import msgspec

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import writes
from drivenorm.cloud.store.records import MAX_BYTES, check_utf8_and_depth
from drivenorm.events import VehicleStatus
from drivenorm.mqtt.broker import LinkError
from drivenorm.mqtt.health import LAST_WILL, Health
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.topics import ANY, Topics, subject
from drivenorm.settings import is_name

HEARTBEAT_S = 5.0
_MIN_INTERVAL_S = 0.5


class Ingest:
    def __init__(self, db: sqlite3.Connection, prefix: str, keep_days: float) -> None:
        self._db, self._topics, self._keep_s = db, Topics(prefix, ANY), keep_days * DAY_S
        self._heartbeat_at = -math.inf
        self._lists: dict[str, list[str]] = {}
        with db:
            self.session_id = writes.session_id(db)

    @property
    def filters(self) -> list[tuple[str, int]]:
        """Topics and QoS. Only events need queueing while we are down: the rest are retained."""
        topics = self._topics
        return [(topics.events(ANY), 1), (topics.status(ANY), 0), (topics.health(ANY), 0)]

    def store(self, messages: list[Message]) -> None:
        try:
            with self._db:
                for topic, payload, retained in messages:
                    self._store_one(topic, payload, time.time(), retained)
        except sqlite3.OperationalError as error:  # not acknowledged, so the broker resends them
            raise LinkError(f"cannot store events: {error}", refused=True) from error

    def heartbeat(self, lists: dict[str, list[str]], now: float) -> None:
        """Record that the service is connected, with its flag lists, and prune expired rows."""
        if now - self._heartbeat_at < (HEARTBEAT_S if lists == self._lists else _MIN_INTERVAL_S):
            return
        self._heartbeat_at, self._lists = now, lists
        with contextlib.suppress(sqlite3.OperationalError), self._db:
            writes.save_heartbeat(self._db, time.time(), lists)
            writes.prune(self._db, time.time() - self._keep_s)

    def _store_one(self, topic: str, payload: bytes, now: float, retained: bool) -> None:
        name, kind = subject(topic), self._topics.kind_of(topic)
        if kind == "events":
            writes.add_event(self._db, name, payload, now)
        elif kind == "status" and not payload:  # a fleet daemon has forgotten the vehicle
            writes.clear_status(self._db, name)
        elif is_name(name) and len(payload) <= MAX_BYTES:
            with contextlib.suppress(ValueError):
                check_utf8_and_depth(payload)
                if kind == "status":
                    msgspec.json.decode(payload, type=VehicleStatus)
                    writes.save_status(self._db, name, payload, now, retained)
                elif payload == LAST_WILL:
                    writes.save_last_will(self._db, name, payload, now)
                else:
                    online = msgspec.json.decode(payload, type=Health).online
                    writes.save_health(self._db, name, payload, online, now, retained)
