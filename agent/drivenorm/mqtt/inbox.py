"""Gathers the messages of several links into batches.

A process that wakes up finds the processor's caches cold, so a batch costs as much CPU as some
hundred messages in it. Reading therefore pauses after each batch, and messages collect in the
sockets' buffers.
"""

import asyncio
import math
import time
from typing import Protocol

# From one batch to the next, which is most of a warning's delay. Dense traffic gets the longer.
_PERIOD_S, _DENSE_PERIOD_S, _DENSE_BATCH = 0.02, 0.03, 40
_BUSY_BATCH = 500  # messages; at this rate, pausing would fill the broker's queue
_LARGEST_BATCH = 30_000
# A message takes three turns of the event loop from the socket to `put`. The fourth is for those
# that the broker's TCP held back until our read acknowledged the others.
_TURNS_PER_READ = 4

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
        self._paused_until = -math.inf

    def put(self, message: Message) -> None:
        if not self._messages:
            self._woken.set()
        self._messages.append(message)

    def wake(self) -> None:
        """Make `receive` return, because a link has come or gone."""
        self._woken.set()

    async def receive(self, timeout: float) -> list[Message]:
        """The messages since the last call, or none after `timeout`. 0 also skips the pause."""
        if timeout and (pause_s := self._paused_until - time.monotonic()) > 0:
            await self._pause(pause_s)
        await self._read_sockets()
        if not self._woken.is_set():
            alarm = asyncio.get_running_loop().call_later(timeout, self._woken.set)
            await self._woken.wait()
            alarm.cancel()
        return self.take()

    def take(self) -> list[Message]:
        """What has arrived, without waiting."""
        messages, self._messages = self._messages, []
        self._woken.clear()
        if 0 < len(messages) < _BUSY_BATCH:
            period_s = _PERIOD_S if len(messages) < _DENSE_BATCH else _DENSE_PERIOD_S
            self._paused_until = time.monotonic() + period_s
        return messages

    async def _pause(self, seconds: float) -> None:
        paused = list(self.readers)
        for reader in paused:
            reader.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            for reader in paused:
                reader.resume_reading()

    async def _read_sockets(self) -> None:
        """Read until a read brings few messages, which means that the sockets are empty."""
        while True:
            before = len(self._messages)
            for _ in range(_TURNS_PER_READ):
                await asyncio.sleep(0)
            if not before + _BUSY_BATCH <= len(self._messages) < _LARGEST_BATCH:
                return
