"""Writes what arrives over MQTT to the event store, and asks the daemons for what does not."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Callable
from typing import Annotated

import msgspec

from drivenorm.clock import DAY_S
from drivenorm.cloud import outages
from drivenorm.cloud.gaps import GapFinder
from drivenorm.cloud.roll_call import RollCall
from drivenorm.cloud.store import checks, erasures, queries, writes
from drivenorm.cloud.store.clock import StoreClock
from drivenorm.cloud.store.records import MAX_BYTES, StoredEvent, check_utf8_and_depth, event_id_of
from drivenorm.events import Status, VehicleStatus, to_json
from drivenorm.mqtt import manifests
from drivenorm.mqtt.broker import LinkError
from drivenorm.mqtt.health import LAST_WILL, Health
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.topics import ANY, Topics, subject
from drivenorm.names import is_name, normal_name

HEARTBEAT_S = 5.0
_MIN_INTERVAL_S = 0.5


class _Counting(msgspec.Struct):
    # A release that does not count them takes no requests.
    events_sent: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None


class Ingest:
    def __init__(
        self,
        db: sqlite3.Connection,
        prefix: str,
        keep_days: float,
        send: Callable[[str, bytes], None] = lambda topic, payload: None,
    ) -> None:
        self._db, self._topics, self._keep_s = db, Topics(prefix, ANY), keep_days * DAY_S
        self._send, self.clock = send, StoreClock(db, self._keep_s)
        # Called with each new event and the store's time, in the transaction that stores it.
        self.on_event: Callable[[StoredEvent, float], None] = lambda record, now: None
        self._gaps, self._roll_call = GapFinder(db), RollCall()
        self._heartbeat_at = self._outage_at = -math.inf
        self._lists: dict[str, list[str]] = {}
        self._can_ask = False
        with db:
            self.session_id = writes.session_id(db)

    @property
    def filters(self) -> list[tuple[str, int]]:
        """Topics and QoS. Only events need queueing while we are down: the rest are retained."""
        topics = self._topics
        return [(topics.events(ANY), 1), (topics.status(ANY), 0), (topics.health(ANY), 0)]

    @property
    def optional_filters(self) -> list[tuple[str, int]]:
        return [(self._topics.manifests(ANY), 0)]

    def connected(self, can_ask: bool) -> None:
        """`can_ask` says whether the broker granted the optional filters."""
        self._can_ask = can_ask
        self._gaps.restart()
        online = [daemon.name for daemon in queries.daemons(self._db) if daemon.online]
        self._roll_call.start(online, time.monotonic())

    def store(self, messages: list[Message]) -> None:
        try:
            with self._db:
                for topic, payload, retained in messages:
                    self._store_one(topic, payload, retained)
        except sqlite3.OperationalError as error:  # not acknowledged, so the broker resends them
            raise LinkError(f"cannot store events: {error}", refused=True) from error
        if any(self._topics.kind_of(topic) == "manifests" for topic, _, _ in messages):
            self.ask(time.monotonic())

    def ask(self, now: float) -> None:
        """Send the requests that are due."""
        calls = [(daemon, manifests.Request()) for daemon in self._roll_call.to_call(now)]
        if self._can_ask:
            for daemon, request in [*calls, *self._gaps.requests(now)]:
                self._send(self._topics.requests(daemon), to_json(request))

    def heartbeat(self, lists: dict[str, list[str]], now: float) -> None:
        """Record that the service is connected, with its flag lists, and prune expired rows."""
        if now - self._heartbeat_at < (HEARTBEAT_S if lists == self._lists else _MIN_INTERVAL_S):
            return
        self._heartbeat_at, self._lists = now, lists
        with contextlib.suppress(sqlite3.OperationalError), self._db:
            writes.save_heartbeat(self._db, time.time(), lists)
            self.clock.save()
            stored_now = self.clock.now()
            writes.prune(self._db, stored_now - self._keep_s, stored_now)
            for daemon in self._roll_call.absent(now):
                writes.mark_offline(self._db, daemon)
                self._roll_call.excuse(daemon)
                self._gaps.take_health(daemon, None, now)

    def note_outage(self, fault: LinkError, now: float) -> None:
        """Record that the service runs, though without its broker."""
        if now - self._outage_at >= HEARTBEAT_S:
            self._outage_at = now
            with contextlib.suppress(sqlite3.OperationalError), self._db:
                outages.save(self._db, outages.Outage(time.time(), str(fault), fault.refused))

    def _store_one(self, topic: str, payload: bytes, retained: bool) -> None:
        name, kind = normal_name(subject(topic)), self._topics.kind_of(topic)
        if kind == "events":
            now = self.clock.now()
            if record := writes.add_event(self._db, name, payload, now):
                self.on_event(record, now)
            if self._gaps.awaits_events and (event_id := event_id_of(payload)):
                self._gaps.take_event(name, event_id, time.monotonic())
        elif kind == "manifests":
            if manifest := manifests.read(payload, manifests.Manifest):
                self._roll_call.excuse(name)
                self._gaps.take_manifest(name, manifest, time.monotonic())
        elif retained and name != subject(topic) and queries.is_known(self._db, name):
            return  # left on the broker under the name's old spelling
        elif kind == "status" and not payload:  # a fleet daemon has forgotten the vehicle
            writes.clear_status(self._db, name)
        elif is_name(name) and len(payload) <= MAX_BYTES:
            with contextlib.suppress(ValueError):
                check_utf8_and_depth(payload)
                save = self._save_status if kind == "status" else self._save_health
                save(name, payload, retained)

    def _save_status(self, vehicle: str, payload: bytes, retained: bool) -> None:
        status, now = msgspec.json.decode(payload, type=VehicleStatus), self.clock.now()
        trip, status.trip = status.trip, None  # it names the driver, who may be erased
        is_driving = not retained and status.status != Status.NO_DATA
        if trip:
            is_driving = writes.add_open_trip(self._db, vehicle, trip, now)
            payload = to_json(status)
        if is_driving or not erasures.is_forgotten(self._db, vehicle):
            writes.save_status(self._db, vehicle, payload, now, retained)

    def _save_health(self, daemon: str, payload: bytes, retained: bool) -> None:
        health, now = msgspec.json.decode(payload, type=Health), self.clock.now()
        takes_requests = msgspec.json.decode(payload, type=_Counting).events_sent is not None
        if not erasures.is_forgotten(self._db, daemon):
            if payload == LAST_WILL:
                writes.save_last_will(self._db, daemon, payload, now)
            else:
                writes.save_health(self._db, daemon, payload, health.online, now, retained)
        if not retained:
            checks.note_report(self._db, daemon, health)
        # A retained report may have outlived its daemon, but only one that answers can be asked.
        answers = (
            takes_requests and self._can_ask and checks.read(self._db, daemon).cursor is not None
        )
        if retained and health.online and answers:
            self._roll_call.doubt(daemon)
        else:
            self._roll_call.excuse(daemon)
        self._gaps.take_health(daemon, health if takes_requests else None, time.monotonic())
