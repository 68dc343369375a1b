"""Turns what arrives from the links into batches and sign-ons, and keeps count of it."""

import contextlib
import enum
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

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

MOST_TOPICS = 2**14
LOG_EVERY_S = 10.0
_UNSYNCHRONISED_S = 180.0  # a trip ends two minutes after its last message

log = structlog.get_logger()


class _Other(enum.Enum):
    """What a topic carries, if not BSMs to decode."""

    SIGN_ON = enum.auto()
    BAD_SENDER = enum.auto()
    OTHER_SHARD = enum.auto()


class Intake:
    """It remembers what up to `most_topics` carry, since finding that out takes long."""

    def __init__(
        self,
        topics: Topics,
        origin_of: Callable[[str], Origin | None],
        clock: Clock,
        shard: Shard | None = None,
        most_topics: int = MOST_TOPICS,
    ) -> None:
        self.received = self.skipped = 0
        self.rejected: Counter[str] = Counter()
        self.first_fault = ""
        self.last_bsm_at: float | None = None
        self._driver_prefix, self._origin_of = topics.driver(""), origin_of
        self._holds = functools.lru_cache(most_topics)(shard.holds) if shard else None
        self._routes: dict[str, Origin | _Other] = {}
        self._most_topics = most_topics
        self._minutes, self._clock = Minutes(), clock
        self._logged_at = self._unsynchronised_at = -math.inf

    def has_unsynchronised_date(self, t: float) -> bool:
        """Whether a time was taken from this box's clock while that was not synchronised."""
        return abs(t - self._unsynchronised_at) <= _UNSYNCHRONISED_S

    def read(self, messages: Sequence[Message], now: float) -> list[Batch | SignOn]:
        """The BSMs, and the sign-ons between them in their places."""
        items: list[Batch | SignOn] = []
        faults, bsms, origins = Faults(), list[Message](), list[Origin]()
        for message in messages:
            route = self._routes.get(message[0]) or self._add_route(message[0])
            if isinstance(route, Origin):
                bsms.append(message)
                origins.append(route)
            elif route is _Other.SIGN_ON:
                items += *self._decode(bsms, origins, faults, now), *_sign_on(message, faults)
                bsms, origins = [], []
            elif route is _Other.BAD_SENDER:
                faults.add("bad_sender", message[0])
        items += self._decode(bsms, origins, faults, now)
        self.received += len(messages)
        self.skipped += faults.skipped
        if faults.counts:
            self._reject(faults, now)
        return items

    def _add_route(self, topic: str) -> Origin | _Other:
        if len(self._routes) >= self._most_topics:
            self._routes.clear()
        route = self._routes[topic] = self._route(topic)
        return route

    def _route(self, topic: str) -> Origin | _Other:
        """Another shard's message is not even decoded, if its topic says whose it is."""
        route: Origin | _Other
        if topic.startswith(self._driver_prefix):
            route, vehicle = _Other.SIGN_ON, normal_name(subject(topic))
        elif origin := self._origin_of(topic):
            route, vehicle = origin, origin.sender
        else:
            return _Other.BAD_SENDER
        return _Other.OTHER_SHARD if vehicle and self._holds and not self._holds(vehicle) else route

    def _decode(
        self, messages: list[Message], origins: list[Origin], faults: Faults, now: float
    ) -> list[Batch]:
        """One batch or none. A message with any fault is counted and dropped."""
        payloads = [message[1] for message in messages]
        if not (decoded := formats.decode(payloads, faults, lambda place: messages[place][0])):
            return []
        places = decoded.places.tolist()
        senders = name_senders(decoded, [origins[place] for place in places])
        if not np.isnan(decoded.sec_marks).all():
            self._date(decoded, senders)
        batch = Batch(decoded.values, Categorical.of(senders), Categorical.of(decoded.ids))
        sound = screen(batch.values, faults, lambda row: messages[places[row]][0])
        if not (batch := batch if sound is None else batch[sound]):
            return []
        self.last_bsm_at = now
        return [batch[list(map(self._holds, batch.sender.tolist()))] if self._holds else batch]

    def _date(self, decoded: Decoded, senders: Sequence[str]) -> None:
        dated, wall = self._minutes.dated, self._clock.wall()
        is_synchronised = self._clock.is_synchronised()
        self._minutes.complete(decoded, senders, wall, trusted=is_synchronised)
        self._minutes.date_by_arrival(decoded, senders, wall)
        if self._minutes.dated > dated and not is_synchronised:
            self._unsynchronised_at = wall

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
