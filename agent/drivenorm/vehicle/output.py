"""Sends the runner's events and statuses to the cab and to the cloud."""

from collections.abc import Sequence

import msgspec

from drivenorm.engine.runner import Listener
from drivenorm.events import AnyEvent, Conflict, Escalation, Flag, VehicleStatus, to_json
from drivenorm.mqtt import manifests
from drivenorm.mqtt.broker import cloud_broker, local_broker
from drivenorm.mqtt.delivery import Delivery
from drivenorm.mqtt.health import LAST_WILL
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.state.live import LiveState
from drivenorm.state.outbox import Entry, FallbackClear
from drivenorm.vehicle.leases import LeaseHolder

# A sound disk commits within this, and then no power cut can lose the event of a warning.
_GRACE_S = 0.008


class Output(Listener):
    def __init__(self, settings: Settings, state: LiveState) -> None:
        self.is_health_wanted = False  # by a store
        self._topics, self._state = Topics(settings.prefix, settings.region), state
        name = daemon_name(settings)
        self._health_topic = self._topics.health(name)
        self._delivery = Delivery(state.outbox, self._topics.manifests(name))
        local, cloud = local_broker(settings), cloud_broker(settings)
        will, self._has_two_brokers = (self._health_topic, LAST_WILL), cloud != local
        # The cab has its own connection even to one broker, which may hang up on an event.
        self.local = Publisher(local, "local", will)
        self.cloud = Publisher(cloud, "cloud", will if cloud != local else None, self._delivery)
        self.cloud.listen(self._topics.requests(name), self._take_request)
        self.publishers = self.local, self.cloud
        self.leases = LeaseHolder(self._topics, self.cloud)

    def send(self, events: Sequence[AnyEvent], now: float) -> None:
        """Events are committed with what the runner has saved. A slow disk is not waited for."""
        warnings = []
        for event in events:
            entry = Entry(self._topics.events(event.vehicle), to_json(event))
            if not isinstance(event, Flag | Escalation | Conflict):
                self._state.outbox.post(entry)
                continue
            topic = self._topics.warnings(event.vehicle)
            fits = self.local.fits(topic, entry.payload)
            warnings.append((topic, entry.payload if fits else to_json(_without_evidence(event))))
            if event.state == "cleared":
                self._state.outbox.post(entry, closes=event.episode_id)
            else:
                self._state.outbox.post(entry, opens=_fallback_clear(event, entry.topic))
        self._state.flush(now, _GRACE_S if warnings else 0.0)
        for warning in warnings:
            self.local.send(*warning)
        if not self._delivery.is_idle:
            self._delivery.wake()
        self.leases.renew(now)

    def send_health(self, payload: bytes, *, to_cloud: bool) -> None:
        self.local.retain(self._health_topic, payload)
        if to_cloud and self._has_two_brokers:
            self.cloud.retain(self._health_topic, payload, ahead=True)
        self.is_health_wanted &= not to_cloud

    def status_changed(self, status: VehicleStatus) -> None:
        self.cloud.retain(self._topics.status(status.vehicle), to_json(status))
        self.leases.follow(status)

    def evicted(self, vehicle: str) -> None:
        self.cloud.release(self._topics.status(vehicle))

    def erased(self, vehicle: str) -> None:
        """An empty message deletes the retained one. Unlike `clear`, this waits for the link."""
        self.cloud.retain(self._topics.status(vehicle), b"")
        self.evicted(vehicle)

    def _take_request(self, payload: bytes) -> None:
        if request := manifests.read(payload, manifests.Request):
            if request.after is None:
                self.is_health_wanted = True
            else:
                self._delivery.ask(request)


def daemon_name(settings: Settings) -> str:
    shard = settings.shard
    return settings.vehicle or (f"fleet-{shard.number}-of-{shard.of}" if shard else "fleet")


def _without_evidence(event: Flag | Escalation | Conflict) -> AnyEvent:
    """For a broker with a low packet limit, since the cab must still hear a warning end."""
    if isinstance(event, Conflict):
        return msgspec.structs.replace(event, path=None)
    return msgspec.structs.replace(event, trace=None)


def _fallback_clear(latest: Flag | Escalation | Conflict, topic: str) -> FallbackClear:
    resumable = not isinstance(latest, Conflict)
    fields = msgspec.structs.asdict(latest)
    fields.update(event_id=f"{latest.episode_id}-cleared", state="cleared", interrupted=True)
    cleared = (Flag if resumable else Conflict)(**fields)
    return FallbackClear(latest.episode_id, latest.vehicle, resumable, topic, to_json(cleared))
