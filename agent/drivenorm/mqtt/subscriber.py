"""Keeps a subscription alive, and puts its messages in an inbox."""

from collections.abc import Callable, Sequence
from typing import NoReturn

from drivenorm.mqtt.broker import Broker, LinkError, keep_connected
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.stream import open_stream


class Subscriber:
    def __init__(
        self, broker: Broker, filters: Sequence[str], inbox: Inbox, role: str = "input"
    ) -> None:
        self.subscribed = False
        self._broker, self._filters, self._inbox, self._role = broker, filters, inbox, role

    async def run(self) -> NoReturn:
        await keep_connected(self._broker, self._role, self._session)

    async def _session(self, connected: Callable[[], None]) -> None:
        async with open_stream(self._broker) as stream:
            stream.deliver_to(self._inbox.put)
            await stream.subscribe_to(self._filters)
            connected()
            self._inbox.readers.add(stream.transport)
            self.subscribed = True
            try:
                self._inbox.wake()
                await stream.lost.wait()
                raise LinkError("the connection was closed")
            finally:
                self._inbox.readers.discard(stream.transport)
                self.subscribed = False
                self._inbox.wake()
