"""Leases, which mark a vehicle as abnormal for a while: their format, checks and expiry."""

import math
from typing import Annotated

import msgspec

from drivenorm.mqtt.payloads import read_json
from drivenorm.names import is_name

MAX_TTL_S = 30.0
MAX_LEASES = 1000  # in one list
MAX_LEASE_BYTES = 1024
MAX_LIST_BYTES = MAX_LEASES * MAX_LEASE_BYTES


class Lease(msgspec.Struct, gc=False):
    """Marks a temporary id as abnormal. It gives a duration, so that clocks need not agree."""

    id: str
    ttl_s: Annotated[float, msgspec.Meta(gt=0)]


class FlagList(msgspec.Struct):
    leases: list[Lease]


class _UncheckedList(msgspec.Struct):
    leases: list[msgspec.Raw]


def read_lease(payload: bytes | msgspec.Raw) -> Lease | None:
    """None if the payload is not a valid lease."""
    lease = read_json(payload, Lease, MAX_LEASE_BYTES)
    return Lease(lease.id, min(lease.ttl_s, MAX_TTL_S)) if lease and is_name(lease.id) else None


def read_list(payload: bytes) -> list[Lease] | None:
    """The valid entries, or None if the payload is not a list. An empty payload has no entries."""
    if not payload:
        return []
    found = read_json(payload, _UncheckedList, MAX_LIST_BYTES)
    return list(filter(None, map(read_lease, found.leases[:MAX_LEASES]))) if found else None


class LiveLeases:
    """Up to MAX_LEASES, timed on the receiver's monotonic clock."""

    def __init__(self) -> None:
        self._ends: dict[str, float] = {}
        self._none_ends_before = math.inf  # lets most calls of `take_lapsed` skip the search

    def __len__(self) -> int:
        return len(self._ends)

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(self._ends)

    def grant(self, lease: Lease, now: float) -> bool:
        """Add or renew a lease, and say whether it was added. When full, new ids are ignored."""
        is_new = lease.id not in self._ends
        if is_new and len(self) == MAX_LEASES:
            return False
        self._ends[lease.id] = end = now + lease.ttl_s
        self._none_ends_before = min(self._none_ends_before, end)
        return is_new

    def release(self, id_: str) -> bool:
        """End a lease, and say whether there was one."""
        return self._ends.pop(id_, None) is not None

    def take_lapsed(self, now: float) -> list[str]:
        if now < self._none_ends_before:
            return []
        lapsed = [id_ for id_, end in self._ends.items() if end <= now]
        for id_ in lapsed:
            del self._ends[id_]
        self._none_ends_before = min(self._ends.values(), default=math.inf)
        return lapsed

    def remaining(self, now: float) -> list[Lease]:
        """Sorted by id, since the order of arrival could link a vehicle's old and new ids."""
        return [
            Lease(id_, max(round(end - now, 1), 0.1)) for id_, end in sorted(self._ends.items())
        ]
