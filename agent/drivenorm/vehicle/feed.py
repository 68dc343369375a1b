"""The live input that the settings describe: MQTT topics, UDP ports, gpsd, and whose they are."""

import asyncio
import contextlib
import re
import time
import unicodedata
from collections.abc import AsyncGenerator, Iterator

from paho.mqtt.client import topic_matches_sub

from drivenorm.errors import UserError
from drivenorm.formats.wire.decoded import Origin
from drivenorm.mqtt.broker import local_broker
from drivenorm.mqtt.inbox import Inbox, Message
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import ANY, Topics, subject
from drivenorm.names import is_name, normal_name
from drivenorm.settings import Settings
from drivenorm.vehicle import gpsd, udp

_SHARED = re.compile(r"\$share/[^/]*/?|\$queue/")  # the second is EMQX's
_TICK_S = 0.25


class Feed:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._host = settings, settings.vehicle or ""
        self._topics = topics = Topics(settings.prefix, settings.region)
        self._filters = settings.bsm_topics or (topics.bsm(ANY),)
        filters = [
            *self._filters,
            *filter(None, [settings.host_topic]),
            *map(topics.driver, _spellings(self._host or ANY)),
        ]
        _refuse_shared(filters)
        self.inbox = Inbox()
        self.subscriber = Subscriber(local_broker(settings), filters, self.inbox)
        self.gpsd = gpsd.Gpsd(settings.gpsd, self.inbox) if settings.gpsd else None

    def start(self) -> list[asyncio.Task[None]]:
        """Start the links that connect to something, for the caller to cancel."""
        return [asyncio.create_task(link.run()) for link in (self.subscriber, self.gpsd) if link]

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Open the UDP ports."""
        settings = self._settings
        with contextlib.ExitStack() as stack:
            for port in filter(None, (settings.udp_port, settings.host_udp_port)):
                stack.enter_context(udp.listening(str(settings.udp_address), port, self.inbox))
            yield

    def origin(self, topic: str) -> Origin | None:
        """None if the topic should name a sender, but that is no name."""
        settings, host = self._settings, self._host
        if topic == gpsd.TOPIC:
            name = host or settings.host_name
            return Origin(name, name)
        is_hosts_port = topic == udp.topic_of(settings.host_udp_port or 0)
        if is_hosts_port or _matches(topic, settings.host_topic):
            return Origin(host, host)
        name = subject(topic)
        named = any(pattern.endswith(ANY) and _matches(topic, pattern) for pattern in self._filters)
        if not named and topic != self._topics.bsm(name):
            return Origin("", host)
        name = normal_name(name)
        return Origin(name, name) if is_name(name) else None


def _refuse_shared(filters: list[str]) -> None:
    for pattern in filters:
        if shared := _SHARED.match(pattern):
            raise UserError(
                f"{pattern} is a shared subscription, which deals one vehicle's messages out "
                f"among subscribers, so that none can judge it: leave out {shared[0]}, "
                "and divide a fleet with --shard"
            )


def _spellings(name: str) -> list[str]:
    """A broker compares topics byte by byte."""
    return sorted({name, unicodedata.normalize("NFD", name)})


def _matches(topic: str, pattern: str | None) -> bool:
    return pattern is not None and "#" not in topic and topic_matches_sub(pattern, topic)


async def arrivals(feed: Feed, seconds: float) -> AsyncGenerator[list[Message], None]:
    """Batches of messages, some empty, until the time is up."""
    with feed.listening():
        links = feed.start()
        try:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                yield await feed.inbox.receive(_TICK_S)
        finally:
            for link in links:
                link.cancel()
            await asyncio.wait(links)
