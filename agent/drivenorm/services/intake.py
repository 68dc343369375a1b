"""Turns what arrives from the links into batches and sign-ons, and keeps count of it."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import structlog

from drivenorm.bsm import Batch, Labels
from drivenorm.formats import messages as formats
from drivenorm.formats.faults import Faults
from drivenorm.formats.minutes import Minutes
from drivenorm.formats.ranges import screen
from drivenorm.formats.senders import Origin, name_senders
from drivenorm.links.inbox import Message
from drivenorm.links.topics import Topics, subject
from drivenorm.services.sign_ons import driver_key
from drivenorm.settings import is_name

LOG_EVERY_S = 10.0

log = structlog.get_logger()


class SignOn(NamedTuple):
    vehicle: str
    key: str
    retained: bool


class Intake:
    def __init__(self, topics: Topics, origin_of: Callable[[str], Origin | None]) -> None:
        self.received = self.skipped = 0
        self.rejected: Counter[str] = Counter()
        self.first_fault = ""
        self.last_bsm_at: float | None = None
        self._driver_prefix, self._origin_of = topics.driver(""), origin_of
        self._minutes = Minutes()
        self._logged_at = -math.inf

    def load_kernels(self) -> None:
        for decode in formats.DECODERS.values():
            screen(decode([], Faults(), str).values, Faults(), str)

    def read(self, messages: Sequence[Message], now: float) -> Iterator[Batch | SignOn]:
        """The BSMs, and the sign-ons between them in their places."""
        faults, first, prefix = Faults(), 0, self._driver_prefix
        for place in [i for i, message in enumerate(messages) if message[0].startswith(prefix)]:
            yield from self._decode(messages[first:place], faults, now)
            yield from _sign_on(messages[place], faults)
            first = place + 1
        yield from self._decode(messages[first:], faults, now)
        self.received += len(messages)
        self.skipped += faults.skipped
        if faults.counts:
            self._reject(faults, now)

    def _decode(self, messages: Sequence[Message], faults: Faults, now: float) -> Iterator[Batch]:
        """A message with any fault leaves no trace but its count."""
        topics, origins, payloads = [], [], []
        for topic, payload, _ in messages:
            if origin := self._origin_of(topic):
                topics.append(topic)
                origins.append(origin)
                payloads.append(payload)
            else:
                faults.add("bad_sender", topic)
        if not (decoded := formats.decode(payloads, faults, topics.__getitem__)):
            return
        if len(decoded) < len(payloads):
            origins = [origins[place] for place in decoded.places.tolist()]
        self._minutes.complete(decoded, origins, time.time())
        batch = Batch(
            decoded.values, Labels.of(name_senders(decoded, origins)), Labels.of(decoded.ids)
        )
        sound = screen(batch.values, faults, lambda row: topics[decoded.places[row]])
        if batch := batch if sound is None else batch[sound]:
            self.last_bsm_at = now
            yield batch

    def _reject(self, faults: Faults, now: float) -> None:
        self.rejected += faults.counts
        example = faults.examples[0][:300]
        self.first_fault = self.first_fault or example
        if now - self._logged_at >= LOG_EVERY_S:
            self._logged_at = now
            log.warning("bad input", example=example, so_far=dict(self.rejected))


def _sign_on(message: Message, faults: Faults) -> Iterator[SignOn]:
    """What is no key signs the last driver off, to be safe."""
    topic, payload, retained = message
    vehicle, key = subject(topic), driver_key(payload)
    if key is None or not is_name(vehicle):
        faults.add("bad_driver", topic)
    if is_name(vehicle):
        yield SignOn(vehicle, key or "", retained)
