"""Gathers the messages of several links into batches.

Waking up costs more than reading a message, so the links rest between batches and the operating
system collects for us.
"""

import asyncio
from typing import Protocol

REST_S = 0.02
_BUSY = 500  # messages in a batch; at this rate, resting would fill the broker's queue
_MOST = 30_000
_TURNS_PER_READ = 3

Message = tuple[str, bytes, bool]
"""Topic, payload, and whether the broker had it retained from before we subscribed."""


class Reader(Protocol):
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...


class Inbox:
    def __init__(self) -> None:
        self.readers: set[Reader] = set()
        self._messages: list[Message] = []
        self._woken = asyncio.Event()
        self._busy = False

    def put(self, message: Message) -> None:
        if not self._messages:
            self._woken.set()
        self._messages.append(message)

    def wake(self) -> None:
        """Make `receive` return, because a link has come or gone."""
        self._woken.set()

    async def receive(self, timeout: float) -> list[Message]:
        """The messages since the last call; none if `timeout` passes first. At 0, nothing rests."""
        self._busy |= not timeout
        resting = [] if self._busy else list(self.readers)
        for reader in resting:
            reader.pause_reading()
        try:
            await asyncio.sleep(REST_S if resting else 0)
        finally:
            for reader in resting:
                reader.resume_reading()
        if self._busy:
            await self._catch_up()
        if not self._messages:
            alarm = asyncio.get_running_loop().call_later(timeout, self._woken.set)
            await self._woken.wait()
            alarm.cancel()
        return self.take()

    async def _catch_up(self) -> None:
        """A read takes some turns of the loop, and only so much. A short one empties the socket."""
        seen = -_BUSY
        while seen + _BUSY <= len(self._messages) < _MOST:
            seen = len(self._messages)
            for _ in range(_TURNS_PER_READ):
                await asyncio.sleep(0)

    def take(self) -> list[Message]:
        """What has arrived, without waiting."""
        messages, self._messages = self._messages, []
        self._woken.clear()
        self._busy = len(messages) >= _BUSY
        return messages
