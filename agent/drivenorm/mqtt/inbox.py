"""Gathers the messages of several links into batches.

Waking the process costs more CPU than reading a message. So reading pauses between batches, and
messages collect in the sockets' buffers.
"""

import asyncio
from typing import Protocol

_PAUSE_S = 0.02
_BUSY_BATCH = 500  # messages; at this rate, pausing would fill the broker's queue
_LARGEST_BATCH = 30_000
_TURNS_PER_READ = 3  # of the event loop, from the socket to `put`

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
        """The messages since the last call, or none after `timeout`. 0 also skips the pause."""
        self._busy |= not timeout
        paused = [] if self._busy else list(self.readers)
        for reader in paused:
            reader.pause_reading()
        try:
            await asyncio.sleep(_PAUSE_S if paused else 0)
        finally:
            for reader in paused:
                reader.resume_reading()
        if self._busy:
            await self._catch_up()
        if not self._messages:
            alarm = asyncio.get_running_loop().call_later(timeout, self._woken.set)
            await self._woken.wait()
            alarm.cancel()
        return self.take()

    async def _catch_up(self) -> None:
        """Keep reading until a read brings few messages, which means the sockets are empty."""
        seen = -_BUSY_BATCH
        while seen + _BUSY_BATCH <= len(self._messages) < _LARGEST_BATCH:
            seen = len(self._messages)
            for _ in range(_TURNS_PER_READ):
                await asyncio.sleep(0)

    def take(self) -> list[Message]:
        """What has arrived, without waiting."""
        messages, self._messages = self._messages, []
        self._woken.clear()
        self._busy = len(messages) >= _BUSY_BATCH
        return messages
