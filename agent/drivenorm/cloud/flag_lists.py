"""The cloud's side of the flag list: leases come in, and each region's list goes out."""

import math
from dataclasses import dataclass, field, replace

from drivenorm.events import to_json
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.leases import FlagList, LiveLeases, read_lease
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.topics import ANY, Topics, subject
from drivenorm.names import is_name

MAX_REGIONS = 256
REPEAT_EVERY_S = 2.0
_MIN_INTERVAL_S = 0.1  # between two publications of a region's list, however fast it changes


@dataclass
class _Region:
    topics: Topics
    leases: LiveLeases = field(default_factory=LiveLeases)
    changed: bool = True
    sent_at: float = -math.inf
    repeat_at: float = math.inf

    def is_due(self, now: float) -> bool:
        return (self.changed or now >= self.repeat_at) and now >= self.sent_at + _MIN_INTERVAL_S


class FlagLists:
    def __init__(self, topics: Topics, publisher: Publisher) -> None:
        self._topics, self._publisher = topics, publisher
        self._regions = {topics.region: _Region(topics)}

    @property
    def filters(self) -> list[str]:
        everywhere = replace(self._topics, region=ANY)
        return [everywhere.lease(ANY), everywhere.flag_list()]

    @property
    def listed(self) -> dict[str, list[str]]:
        return {
            name: sorted(each.leases.ids) for name, each in self._regions.items() if each.leases
        }

    def receive(self, message: Message, now: float) -> None:
        topic, payload, retained = message
        name, id_ = self._topics.region_of(topic), subject(topic)
        if topic == replace(self._topics, region=name).flag_list():
            if retained and payload:  # from our last run and perhaps stale, so publish it anew
                self._get_or_add(name)
        elif not payload:
            if region := self._regions.get(name):
                region.changed |= region.leases.release(id_)
        elif (
            (lease := read_lease(payload))
            and lease.id == id_
            and (region := self._get_or_add(name))
        ):
            region.changed |= region.leases.grant(lease, now)

    def publish(self, now: float) -> None:
        for region in self._regions.values():
            for id_ in region.leases.take_lapsed(now):
                # A broker without message expiry would deliver it again at every restart.
                self._publisher.clear(region.topics.lease(id_))
                region.changed = True
            if region.is_due(now):
                self._send_list(region, now)

    def _send_list(self, region: _Region, now: float) -> None:
        leases = region.leases.remaining(now)
        topic, payload = region.topics.flag_list(), to_json(FlagList(leases))
        region.changed, region.sent_at = False, now
        if ttls := [lease.ttl_s for lease in leases]:
            self._publisher.retain_for(math.ceil(max(ttls)), topic, payload)
            region.repeat_at = now + min(REPEAT_EVERY_S, min(ttls) / 2)
        else:  # an empty list cannot expire, and repeating it would waste vehicles' mobile data
            self._publisher.retain(topic, payload)
            region.repeat_at = math.inf

    def _get_or_add(self, name: str) -> _Region | None:
        """The region, added if new. None if its name is invalid or there are too many regions."""
        if name not in self._regions and is_name(name) and self._make_room():
            self._regions[name] = _Region(replace(self._topics, region=name))
        return self._regions.get(name)

    def _make_room(self) -> bool:
        """Whether another region fits. At the limit, one without leases is dropped."""
        if len(self._regions) < MAX_REGIONS:
            return True
        for name, region in self._regions.items():
            if not region.leases:
                self._publisher.clear(self._regions.pop(name).topics.flag_list())
                return True
        return False
