"""Turns what arrives from the broker into a batch, and keeps count of it."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import structlog

from drivenorm.bsm import Batch
from drivenorm.formats import native
from drivenorm.formats.faults import Faults
from drivenorm.links.subscriber import Message
from drivenorm.links.topics import subject
from drivenorm.services.sign_ons import driver_key
from drivenorm.settings import is_name

LOG_EVERY_S = 10.0

log = structlog.get_logger()


class Intake:
    def __init__(self) -> None:
        self.received = 0
        self.rejected: Counter[str] = Counter()
        self.last_bsm_at: float | None = None
        self._logged_at = -math.inf

    def decode(self, messages: Sequence[Message], now: float) -> Batch:
        faults = Faults()
        senders, payloads = [], []
        for topic, payload, _ in messages:
            if sender := _sender(topic):
                senders.append(sender)
                payloads.append(payload)
            else:
                faults.add("bad_sender", topic[:200])
        batch = native.decode(senders, payloads, faults)
        self.received += len(messages)
        if batch:
            self.last_bsm_at = now
        if faults.counts:
            self._reject(faults, now)
        return batch

    def driver(self, topic: str, payload: bytes, now: float) -> tuple[str, str] | None:
        """The vehicle and the key. What is no key signs the last driver off, to be safe."""
        vehicle, key = _sender(topic), driver_key(payload)
        self.received += 1
        if vehicle is None or key is None:
            faults = Faults()
            faults.add("bad_driver", topic[:200])
            self._reject(faults, now)
        return (vehicle, key or "") if vehicle else None

    def _reject(self, faults: Faults, now: float) -> None:
        self.rejected += faults.counts
        if now - self._logged_at >= LOG_EVERY_S:
            self._logged_at = now
            log.warning("bad input", example=faults.examples[0][:300], so_far=dict(self.rejected))


@lru_cache(maxsize=2**14)
def _sender(topic: str) -> str | None:
    return name if is_name(name := subject(topic)) else None
