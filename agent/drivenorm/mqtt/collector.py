"""Receives events in a session that the broker keeps, and acknowledges each once it is stored."""

from collections.abc import Callable, Sequence
from typing import NoReturn

from drivenorm.mqtt.broker import Broker, LinkError, keep_connected
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.session import open_session

_BATCH_S = 0.01  # lets one sync of the disk serve many messages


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
        await keep_connected(self._broker, "events", self._collect)

    async def _collect(self, connected: Callable[[], None]) -> None:
        try:
            async with open_session(self._broker, self._id, kept=True) as session:
                if not await session.subscribe(self._filters):
                    raise LinkError("the broker refused the subscription")
                self.subscribed = True
                connected()
                while True:
                    batch = await session.receive(_BATCH_S)
                    self._store([(m.topic, bytes(m.payload), m.retain) for m in batch])
                    for message in batch:
                        session.acknowledge(message)
        finally:
            self.subscribed = False
