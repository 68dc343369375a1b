"""Receives messages in batches.

Waking up costs more than reading a message, so the socket rests between batches and the operating
system collects them for us.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from drivenorm.links.broker import Broker, LinkError, keep_connected
from drivenorm.links.stream import Stream, open_stream

REST_S = 0.02
_BUSY = 500  # messages in a batch; at this rate, resting would fill the broker's queue


Message = tuple[str, bytes, bool]
"""Topic, payload, and whether the broker had it retained from before we subscribed."""


class Subscriber:
    def __init__(self, broker: Broker, filters: Sequence[str]) -> None:
        self.broker = broker
        self._filters = filters
        self._stream: Stream | None = None  # while subscribed
        self._inbox: list[Message] = []
        self._woken = asyncio.Event()
        self._busy = False

    @property
    def subscribed(self) -> bool:
        return self._stream is not None

    async def run(self) -> NoReturn:
        await keep_connected(self.broker, "input", self._session)

    async def receive(self, timeout: float) -> list[Message]:
        """The messages since the last call; none if `timeout` passes first."""
        if (stream := self._stream) and not self._busy:
            stream.transport.pause_reading()
            try:
                await asyncio.sleep(REST_S)
            finally:
                stream.transport.resume_reading()
        if not self._inbox:
            alarm = asyncio.get_running_loop().call_later(timeout, self._woken.set)
            await self._woken.wait()
            alarm.cancel()
        return self.take()

    def take(self) -> list[Message]:
        """What has arrived, without waiting."""
        messages, self._inbox = self._inbox, []
        self._woken.clear()
        self._busy = len(messages) >= _BUSY
        return messages

    def _on_message(self, _: Stream, topic: str, payload: bytes, __: int, about: Any) -> None:
        if not self._inbox:
            self._woken.set()
        self._inbox.append((topic, payload, about["retain"]))

    async def _session(self, connected: Callable[[], None]) -> None:
        try:
            async with open_stream(self.broker) as stream:
                stream.on_message = self._on_message
                await stream.subscribe_to(self._filters)
                self._stream = stream
                connected()
                self._woken.set()
                await stream.lost.wait()
                raise LinkError("the connection was closed")
        finally:
            self._stream = None
            self._woken.set()
