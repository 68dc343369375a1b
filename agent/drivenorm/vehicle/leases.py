"""The vehicle's side of the flag list: its own leases, and its copy of the region's list."""

from collections import deque
from typing import NamedTuple

from drivenorm.bsm import Batch
from drivenorm.events import Status, VehicleStatus, to_json
from drivenorm.mqtt.leases import Lease, LiveLeases, read_list
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.topics import Topics
from drivenorm.names import is_name

TTL_S = 10
RENEW_EVERY_S = 3.0
_MOST_IDS = 20_000


class _Held(NamedTuple):
    id: str
    renew_at: float


class LeaseHolder:
    def __init__(self, topics: Topics, cloud: Publisher) -> None:
        self._topics, self._cloud = topics, cloud
        self._latest_ids: dict[str, str] = {}
        self._abnormal: set[str] = set()
        self._held: dict[str, _Held] = {}

    def note_ids(self, batch: Batch) -> None:
        if len(self._latest_ids) > _MOST_IDS:  # each message brings its id again
            self._latest_ids = {vehicle: self.latest_id(vehicle) for vehicle in self._abnormal}
        if batch.id:
            self._latest_ids.update(zip(batch.sender.tolist(), batch.id.tolist(), strict=True))

    def latest_id(self, vehicle: str) -> str:
        return self._latest_ids.get(vehicle, "")

    def follow(self, change: VehicleStatus) -> None:
        if change.status == Status.ABNORMAL:
            self._abnormal.add(change.vehicle)
            return
        self._abnormal.discard(change.vehicle)
        if held := self._held.pop(change.vehicle, None):
            self._cloud.clear(self._topics.lease(held.id))

    def renew(self, now: float) -> None:
        """Send the leases that are new or due.

        A lease under a former id is left to lapse, since releasing it would link the two ids.
        """
        if not self._cloud.connected:  # make them all due for when the link is back
            self._held = {vehicle: _Held(held.id, now) for vehicle, held in self._held.items()}
            return
        for vehicle in self._abnormal:
            id_, held = self.latest_id(vehicle), self._held.get(vehicle)
            is_due = not held or held.id != id_ or now >= held.renew_at
            if is_due and id_ != vehicle and is_name(id_):
                self._held[vehicle] = _Held(id_, now + RENEW_EVERY_S)
                self._cloud.retain_for(TTL_S, self._topics.lease(id_), to_json(Lease(id_, TTL_S)))


class FlaggedNeighbours:
    def __init__(self) -> None:
        self._leases = LiveLeases()
        self._ids = self._leases.ids
        self._unread: deque[bytes] = deque(maxlen=10)

    def take(self, payload: bytes) -> None:
        self._unread.append(payload)

    def ids(self, now: float) -> frozenset[str]:
        """Entries lapse here too, since the service or the link may have died."""
        while self._unread:
            if (newest := read_list(self._unread.pop())) is not None:
                self._unread.clear()
                self._leases = LiveLeases()
                for lease in newest:
                    self._leases.grant(lease, now)
                self._ids = self._leases.ids
        if self._ids and self._leases.take_lapsed(now):
            self._ids = self._leases.ids
        return self._ids
