"""Receives events in a session that the broker keeps, and acknowledges each once it is stored."""

from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol

from drivenorm.mqtt.broker import Broker, LinkError, keep_connected
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.session import open_session

_BATCH_S = 0.01  # lets one sync of the disk serve many messages


class Sink(Protocol):
    """Each filter comes with its QoS."""

    session_id: str

    @property
    def filters(self) -> Sequence[tuple[str, int]]: ...
    @property
    def optional_filters(self) -> Sequence[tuple[str, int]]: ...

    def connected(self, has_optional: bool, /) -> None:
        """Called before a connection's first messages, with whether the broker granted those."""

    def store(self, messages: list[Message]) -> None:
        """Returns once the messages are on disk."""


class Collector:
    def __init__(self, broker: Broker, sink: Sink) -> None:
        self.subscribed = False
        self.fault: LinkError | None = None  # what ended the latest attempt
        self._broker, self._sink = broker, sink
        self._id = broker.new_client_id("-events") if broker.client_id else sink.session_id

    async def run(self) -> NoReturn:
        await keep_connected(self._broker, "events", self._collect)

    async def _collect(self, connected: Callable[[], None]) -> None:
        try:
            async with open_session(self._broker, self._id, kept=True) as session:
                has_optional = await session.subscribe(self._sink.optional_filters)
                if not await session.subscribe(self._sink.filters):
                    raise LinkError("the broker refused the subscription")
                self._sink.connected(has_optional)
                self.subscribed = True
                connected()
                while True:
                    batch = await session.receive(_BATCH_S)
                    self._sink.store([(m.topic, bytes(m.payload), m.retain) for m in batch])
                    for message in batch:
                        session.acknowledge(message)
        except LinkError as error:
            self.fault = error
            raise
        finally:
            self.subscribed = False
