"""A sliding window of messages that await the broker's answer."""

import asyncio
import time
from collections.abc import Callable

from drivenorm.mqtt.session import Session

LARGEST = 1000
_SLOW_S = 1.5  # a longer wait means a queue on the link, in which leases and health would wait too

Answered = Callable[[str | None], None]
"""Is given the broker's reason for refusing a message, or None if it was accepted."""


class Window:
    """It doubles with each round of quick answers, and shrinks with slow ones."""

    def __init__(self, session: Session, size: int, largest: int) -> None:
        self.unanswered = 0
        self._session, self._size, self._largest = session, min(size, largest), largest
        self._changed = asyncio.Event()

    async def room(self) -> None:
        while self.unanswered >= self._size:
            self._changed.clear()
            await self._changed.wait()

    async def refusal_of(self, topic: str, payload: bytes) -> str | None:
        """Send a message, and wait for the answer."""
        answers: asyncio.Queue[str | None] = asyncio.Queue()
        await self.room()
        self.send(topic, payload, answers.put_nowait)
        return await answers.get()

    def send(
        self,
        topic: str,
        payload: bytes,
        answered: Answered | None = None,
        *,
        retain: bool = False,
        expiry_s: int = 0,
    ) -> None:
        sent_at = time.monotonic()

        def take(answer: asyncio.Future[str | None]) -> None:
            change = 1 if time.monotonic() - sent_at < _SLOW_S else -1
            self._size = min(max(self._size + change, 1), self._largest)
            self.unanswered -= 1
            self._changed.set()
            if answered:
                answered(answer.result())

        self.unanswered += 1
        self._session.publish(topic, payload, retain, expiry_s).add_done_callback(take)
