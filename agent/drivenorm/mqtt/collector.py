"""Receives events in a session that the broker keeps, and acknowledges each once it is stored."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NoReturn

import aiomqtt

from drivenorm.mqtt.broker import Broker, keep_connected
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.session import open_session


class Collector:
    def __init__(
        self,
        broker: Broker,
        session_id: str,
        filters: Sequence[tuple[str, int]],
        store: Callable[[list[Message]], None],
    ) -> None:
        """`filters` come with their QoS. `store` returns once the messages are on disk."""
        self.subscribed = False
        self._broker, self._id, self._filters, self._store = broker, session_id, filters, store

    async def run(self) -> NoReturn:
        await keep_connected(self._broker, "events", self._session)

    async def _session(self, connected: Callable[[], None]) -> None:
        try:
            async with open_session(self._broker, kept_as=self._id) as session:
                if any(code >= 0x80 for code in await session.subscribe(list(self._filters))):
                    raise aiomqtt.MqttError("the broker refused the subscription")
                self.subscribed = True
                connected()
                async for first in session.messages:
                    await asyncio.sleep(0.01)  # so that one sync of the disk serves many
                    batch = [first, *session.take_waiting()]
                    self._store([(m.topic.value, bytes(m.payload), m.retain) for m in batch])
                    for message in batch:
                        session.acknowledge(message)
        finally:
            self.subscribed = False
