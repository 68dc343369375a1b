"""Turns what arrives from the links into batches and sign-ons, and keeps count of it."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import structlog

from drivenorm.bsm import Batch, Categorical
from drivenorm.clock import Clock
from drivenorm.engine.sign_ons import SignOn
from drivenorm.formats.faults import Faults
from drivenorm.formats.ranges import screen
from drivenorm.formats.wire import messages as formats
from drivenorm.formats.wire.decoded import Decoded, Origin, name_senders
from drivenorm.formats.wire.minutes import Minutes
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.topics import Topics, subject
from drivenorm.names import MAX_NAME_LENGTH, is_name, normal_name
from drivenorm.settings import Shard

LOG_EVERY_S = 10.0
_UNSYNCHRONISED_S = 180.0  # a trip ends two minutes after its last message

log = structlog.get_logger()


class Intake:
    def __init__(
        self,
        topics: Topics,
        origin_of: Callable[[str], Origin | None],
        clock: Clock,
        shard: Shard | None = None,
    ) -> None:
        self._holds = functools.lru_cache(2**16)(shard.holds) if shard else None
        self.received = self.skipped = 0
        self.rejected: Counter[str] = Counter()
        self.first_fault = ""
        self.last_bsm_at: float | None = None
        self._driver_prefix, self._origin_of = topics.driver(""), origin_of
        self._minutes, self._clock = Minutes(), clock
        self._logged_at = self._unsynchronised_at = -math.inf

    def has_unsynchronised_date(self, t: float) -> bool:
        """Whether a time was taken from this box's clock while that was not synchronised."""
        return abs(t - self._unsynchronised_at) <= _UNSYNCHRONISED_S

    def read(self, messages: Sequence[Message], now: float) -> Iterator[Batch | SignOn]:
        """The BSMs, and the sign-ons between them in their places."""
        faults, first, prefix = Faults(), 0, self._driver_prefix
        for place in [i for i, message in enumerate(messages) if message[0].startswith(prefix)]:
            yield from self._decode(messages[first:place], faults, now)
            if not self._holds or self._holds(normal_name(subject(messages[place][0]))):
                yield from _sign_on(messages[place], faults)
            first = place + 1
        yield from self._decode(messages[first:], faults, now)
        self.received += len(messages)
        self.skipped += faults.skipped
        if faults.counts:
            self._reject(faults, now)

    def _decode(self, messages: Sequence[Message], faults: Faults, now: float) -> Iterator[Batch]:
        """A message with any fault is counted and dropped."""
        topics, payloads = (list(map(itemgetter(place), messages)) for place in (0, 1))
        origins: list[Any] = list(map(self._origin_of, topics))
        if self._holds or None in origins:
            kept = list(map(self._is_ours, origins))
            faults.add_all(
                "bad_sender", [i for i, o in enumerate(origins) if not o], topics.__getitem__
            )
            topics, payloads, origins = (
                list(compress(c, kept)) for c in (topics, payloads, origins)
            )
        if not (decoded := formats.decode(payloads, faults, topics.__getitem__)):
            return
        if not np.array_equal(decoded.places, np.arange(len(payloads))):
            origins = [origins[place] for place in decoded.places.tolist()]
        senders = name_senders(decoded, origins)
        if not np.isnan(decoded.sec_marks).all():
            self._date(decoded, senders)
        batch = Batch(
            decoded.values,
            Categorical.of(senders),
            Categorical.of(decoded.ids),
        )
        sound = screen(batch.values, faults, lambda row: topics[decoded.places[row]])
        if batch := batch if sound is None else batch[sound]:
            self.last_bsm_at = now
            yield batch[list(map(self._holds, batch.sender.tolist()))] if self._holds else batch

    def _date(self, decoded: Decoded, senders: Sequence[str]) -> None:
        dated, wall = self._minutes.dated, self._clock.wall()
        is_synchronised = self._clock.is_synchronised()
        self._minutes.complete(decoded, senders, wall, trusted=is_synchronised)
        self._minutes.date_by_arrival(decoded, senders, wall)
        if self._minutes.dated > dated and not is_synchronised:
            self._unsynchronised_at = wall

    def _is_ours(self, origin: Origin | None) -> bool:
        """Another shard's message is not even decoded, if its topic says whose it is."""
        if not origin or not self._holds:
            return bool(origin)
        return not origin.sender or self._holds(origin.sender)

    def _reject(self, faults: Faults, now: float) -> None:
        self.rejected += faults.counts
        example = faults.examples[0][:300]
        self.first_fault = self.first_fault or example
        if now - self._logged_at >= LOG_EVERY_S:
            self._logged_at = now
            log.warning("bad input", example=example, so_far=dict(self.rejected))


def _sign_on(message: Message, faults: Faults) -> Iterator[SignOn]:
    """An unreadable key signs the last driver off, so that nobody is blamed wrongly."""
    topic, payload, retained = message
    vehicle, key = normal_name(subject(topic)), _driver_key(payload)
    if key is None or not is_name(vehicle):
        faults.add("bad_driver", topic)
    if is_name(vehicle):
        yield SignOn(vehicle, normal_name(key or ""), retained)


def _driver_key(payload: bytes) -> str | None:
    """The key, plain or as a JSON string; "" to sign off; None if it is no key."""
    text = payload[: 8 * MAX_NAME_LENGTH].decode(errors="replace").strip()
    if text.startswith('"'):
        with contextlib.suppress(ValueError):
            text = msgspec.json.decode(text, type=str)
    return (
        text
        if len(text) <= MAX_NAME_LENGTH and text.isprintable() and "\ufffd" not in text
        else None
    )
