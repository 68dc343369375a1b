"""The cloud's side of events, statuses and health: it puts them in the ledger."""

import contextlib
import math
import sqlite3
import time

import msgspec

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import writes
from drivenorm.cloud.store.records import MAX_BYTES, check_plain
from drivenorm.events import VehicleStatus
from drivenorm.mqtt.broker import LinkError
from drivenorm.mqtt.health import LAST_WILL, Health
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.topics import ANY, Topics, subject
from drivenorm.settings import is_name

HEARTBEAT_S = 5.0
_LEAST_GAP_S = 0.5


class Ingest:
    def __init__(self, db: sqlite3.Connection, prefix: str, keep_days: float) -> None:
        self._db, self._topics, self._keep_s = db, Topics(prefix, ANY), keep_days * DAY_S
        self._beat_at = -math.inf
        self._lists: dict[str, list[str]] = {}
        with db:
            self.session_id = writes.session_id(db)

    @property
    def filters(self) -> list[tuple[str, int]]:
        """Only events need to wait for us. The rest are retained."""
        topics = self._topics
        return [(topics.events(ANY), 1), (topics.status(ANY), 0), (topics.health(ANY), 0)]

    def store(self, messages: list[Message]) -> None:
        try:
            with self._db:
                for topic, payload, retained in messages:
                    self._take(topic, payload, time.time(), retained)
        except sqlite3.OperationalError as error:  # unacknowledged, they stay with the broker
            raise LinkError(f"cannot store events: {error}", refused=True) from error

    def beat(self, lists: dict[str, list[str]], now: float) -> None:
        """Tell readers of the ledger that it is current, and let old records go."""
        if now - self._beat_at < (HEARTBEAT_S if lists == self._lists else _LEAST_GAP_S):
            return
        self._beat_at, self._lists = now, lists
        with contextlib.suppress(sqlite3.OperationalError), self._db:
            writes.set_fact(self._db, "alive", time.time())
            writes.set_flag_lists(self._db, lists)
            writes.prune(self._db, time.time() - self._keep_s)

    def _take(self, topic: str, payload: bytes, now: float, retained: bool) -> None:
        name, kind = subject(topic), self._topics.kind_of(topic)
        if kind == "events":
            writes.add_event(self._db, name, payload, now)
        elif is_name(name) and len(payload) <= MAX_BYTES:
            with contextlib.suppress(ValueError):
                check_plain(payload)
                if kind == "status":
                    msgspec.json.decode(payload, type=VehicleStatus)
                    writes.note_status(self._db, name, payload, now, retained)
                elif payload == LAST_WILL:
                    writes.note_will(self._db, name, payload, now)
                else:
                    online = msgspec.json.decode(payload, type=Health).online
                    writes.note_health(self._db, name, payload, online, now, retained)
