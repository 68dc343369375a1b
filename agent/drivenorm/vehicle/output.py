"""Sends the runner's events and statuses to the cab and to the cloud."""

from collections.abc import Sequence

import msgspec

from drivenorm.engine.runner import Listener
from drivenorm.events import AnyEvent, Conflict, Escalation, Flag, VehicleStatus, to_json
from drivenorm.mqtt.broker import cloud_broker, local_broker
from drivenorm.mqtt.health import LAST_WILL
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.state.live import LiveState
from drivenorm.state.outbox import Entry, FallbackClear
from drivenorm.vehicle.leases import LeaseHolder


class Output(Listener):
    def __init__(self, settings: Settings, state: LiveState) -> None:
        self._topics, self._state = Topics(settings.prefix, settings.region), state
        self.health_topic = self._topics.health(daemon_name(settings))
        local, cloud = local_broker(settings), cloud_broker(settings)
        will = (self.health_topic, LAST_WILL)
        if cloud == local:
            self.local = self.cloud = Publisher(local, "output", will, state.outbox)
        else:
            self.local = Publisher(local, "local", will, None)
            self.cloud = Publisher(cloud, "cloud", will, state.outbox)
        self.publishers = {self.local, self.cloud}
        self.leases = LeaseHolder(self._topics, self.cloud)

    def send(self, events: Sequence[AnyEvent], now: float) -> None:
        """Events are committed, with whatever the runner has saved, before any is sent."""
        warnings = []
        for event in events:
            entry = Entry(self._topics.events(event.vehicle), to_json(event))
            if not isinstance(event, Flag | Escalation | Conflict):
                self._state.outbox.post(entry)
                continue
            warnings.append((self._topics.warnings(event.vehicle), entry.payload))
            if event.state == "cleared":
                self._state.outbox.post(entry, closes=event.episode_id)
            else:
                self._state.outbox.post(entry, opens=_fallback_clear(event, entry.topic))
        self._state.flush(now)
        for warning in warnings:
            self.local.send(*warning)
        if events:
            self.cloud.wake()
        self.leases.renew(now)

    def status_changed(self, status: VehicleStatus) -> None:
        self.cloud.retain(self._topics.status(status.vehicle), to_json(status))
        self.leases.follow(status)

    def evicted(self, vehicle: str) -> None:
        self.cloud.release(self._topics.status(vehicle))

    def erased(self, vehicle: str) -> None:
        """An empty message deletes the retained one. Unlike `clear`, this waits for the link."""
        self.cloud.retain(self._topics.status(vehicle), b"")
        self.evicted(vehicle)


def daemon_name(settings: Settings) -> str:
    shard = settings.shard
    return settings.vehicle or (f"fleet-{shard.number}-of-{shard.of}" if shard else "fleet")


def _fallback_clear(latest: Flag | Escalation | Conflict, topic: str) -> FallbackClear:
    resumable = not isinstance(latest, Conflict)
    fields = msgspec.structs.asdict(latest)
    fields.update(event_id=f"{latest.episode_id}-cleared", state="cleared", interrupted=True)
    cleared = (Flag if resumable else Conflict)(**fields)
    return FallbackClear(latest.episode_id, latest.vehicle, resumable, topic, to_json(cleared))
