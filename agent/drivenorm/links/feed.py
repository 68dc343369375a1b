"""The live input that the settings describe: which links, and whose messages each one carries."""

import contextlib
import functools
from collections.abc import Iterator

from paho.mqtt.client import topic_matches_sub

from drivenorm.formats.senders import Origin
from drivenorm.links.broker import local_broker
from drivenorm.links.inbox import Inbox
from drivenorm.links.subscriber import Subscriber
from drivenorm.links.topics import ANY, Topics, subject
from drivenorm.links.udp import listening, udp_topic
from drivenorm.settings import Settings, is_name


class Feed:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._host = settings, settings.vehicle or ""
        self._topics = topics = Topics(settings.prefix, settings.region)
        self._filters = settings.bsm_topics or (topics.bsm(ANY),)
        filters = [
            *self._filters,
            *filter(None, [settings.host_topic]),
            topics.driver(self._host or ANY),
        ]
        self.inbox = Inbox()
        self.subscriber = Subscriber(local_broker(settings), filters, self.inbox)
        self.origin = functools.lru_cache(2**14)(self._origin)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Open the UDP ports. The subscriber is for the caller to run."""
        settings = self._settings
        with contextlib.ExitStack() as stack:
            for port in filter(None, (settings.udp_port, settings.host_udp_port)):
                stack.enter_context(listening(str(settings.udp_address), port, self.inbox))
            yield

    def _origin(self, topic: str) -> Origin | None:
        """None if the topic should name a sender, but that is no name."""
        settings, host = self._settings, self._host
        if topic == udp_topic(settings.host_udp_port or 0) or _matches(topic, settings.host_topic):
            return Origin(host, host)
        name = subject(topic)
        named = any(pattern.endswith(ANY) and _matches(topic, pattern) for pattern in self._filters)
        if not named and topic != self._topics.bsm(name):
            return Origin("", host)
        return Origin(name, name) if is_name(name) else None


def _matches(topic: str, pattern: str | None) -> bool:
    return pattern is not None and "#" not in topic and topic_matches_sub(pattern, topic)
