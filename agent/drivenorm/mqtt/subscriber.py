"""Keeps a subscription alive, and puts its messages in an inbox."""

from collections.abc import Callable, Sequence
from typing import NoReturn

from drivenorm.mqtt.broker import CLOSED, Broker, LinkError, keep_connected
from drivenorm.mqtt.bulk import open_bulk_client
from drivenorm.mqtt.inbox import Inbox


class Subscriber:
    def __init__(
        self, broker: Broker, filters: Sequence[str], inbox: Inbox, role: str = "input"
    ) -> None:
        self.subscribed = False
        self._broker, self._filters, self._inbox, self._role = broker, filters, inbox, role
        self._client_id = broker.new_client_id("-input")

    async def run(self) -> NoReturn:
        await keep_connected(self._broker, self._role, self._subscribe)

    async def _subscribe(self, connected: Callable[[], None]) -> None:
        async with open_bulk_client(self._broker, self._client_id) as client:
            client.deliver_to(self._inbox.put)
            await client.subscribe_to(self._filters)
            connected()
            self._inbox.readers.add(client)
            self.subscribed = True
            try:
                self._inbox.wake()
                await client.lost.wait()
                raise LinkError(CLOSED)
            finally:
                self._inbox.readers.discard(client)
                self.subscribed = False
                self._inbox.wake()
