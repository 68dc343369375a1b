"""Publishes to one broker, with the guarantee that each kind of message needs."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, Protocol

from drivenorm.mqtt.broker import Broker, LinkError, keep_connected
from drivenorm.mqtt.session import Session, Will, open_session

_WINDOW = 10  # messages awaiting the broker's answer at once
_MAX_URGENT = 10_000
_FRESH_S = 2.0  # an urgent or expiring message that has waited longer is dropped


class Outbox(Protocol):
    """Messages that wait, as topic and payload, until the broker has accepted them."""

    def oldest(self, count: int) -> Sequence[tuple[str, bytes]]: ...
    def forget(self, count: int) -> None: ...


class _Retained(NamedTuple):
    payload: bytes
    expiry_s: int = 0
    stale_at: float = math.inf


class Publisher:
    """Sends three kinds of message.

    - Urgent ones are sent at once at QoS 0, or dropped.
    - Retained ones are sent again after every connect, unless they have an expiry.
    - Those in the outbox are sent in order, and removed once the broker has accepted them.
    """

    def __init__(self, broker: Broker, role: str, will: Will | None, outbox: Outbox | None) -> None:
        self.connected = False
        self._broker, self._role, self._outbox = broker, role, outbox
        self._will = will
        self._urgent: list[tuple[str, bytes, float]] = []  # with when each goes stale
        self._retained: dict[str, _Retained] = {}
        self._unsent: dict[str, _Retained] = {}  # the retained messages that the broker lacks
        self._work, self._idle = asyncio.Event(), asyncio.Event()

    def send(self, topic: str, payload: bytes) -> None:
        if self.connected and len(self._urgent) < _MAX_URGENT:
            self._urgent.append((topic, payload, time.monotonic() + _FRESH_S))
            self.wake()

    def retain(self, topic: str, payload: bytes) -> None:
        self._retained[topic] = self._unsent[topic] = _Retained(payload)
        self.wake()

    def retain_for(self, expiry_s: int, topic: str, payload: bytes) -> None:
        """Retain a message that the broker should expire. It is dropped if it cannot go soon."""
        self.release(topic)
        if self.connected:
            self._unsent[topic] = _Retained(payload, expiry_s, time.monotonic() + _FRESH_S)
            self.wake()

    def clear(self, topic: str) -> None:
        """Remove a retained message from the broker, if we are connected."""
        self.release(topic)
        if self.connected:
            self._unsent[topic] = _Retained(b"")
            self.wake()

    def release(self, topic: str) -> None:
        """Stop repeating a retained message after each connect."""
        self._retained.pop(topic, None)

    def wake(self) -> None:
        """Start sending. Call this after adding to the outbox."""
        self._idle.clear()
        self._work.set()

    async def drain(self, timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout if self.connected else 0):
                await self._idle.wait()

    async def run(self) -> NoReturn:
        await keep_connected(self._broker, self._role, self._publish)

    async def _publish(self, connected: Callable[[], None]) -> None:
        try:
            async with open_session(self._broker, self._will) as session:
                self.connected = True
                self._unsent |= self._retained  # a restarted broker may have lost them
                await self._send_all(session)
                connected()  # resets the backoff, so it waits until the outbox has been accepted
                while True:
                    self._idle.set()
                    await session.unless_lost(self._work.wait())
                    await self._send_all(session)
        finally:
            self.connected = False
            self._urgent.clear()
            self._unsent = {t: each for t, each in self._unsent.items() if not each.expiry_s}

    async def _send_all(self, session: Session) -> None:
        while True:
            self._work.clear()
            urgent, self._urgent = self._urgent, []
            for topic, payload, stale_at in urgent:
                if time.monotonic() < stale_at:
                    await session.publish(topic, payload)
            busy = await self._send_outbox(session) | await self._send_retained(session)
            if not busy and not self._work.is_set():
                return

    async def _send_retained(self, session: Session) -> bool:
        messages = list(itertools.islice(self._unsent.items(), _WINDOW))
        now = time.monotonic()
        await asyncio.gather(
            *(
                session.publish(topic, message.payload, 1, retain=True, expiry_s=message.expiry_s)
                for topic, message in messages
                if now < message.stale_at
            )
        )
        for topic, message in messages:
            if self._unsent[topic] is message:
                del self._unsent[topic]
        return bool(messages)

    async def _send_outbox(self, session: Session) -> bool:
        if self._outbox is None or not (messages := self._outbox.oldest(_WINDOW)):
            return False
        for code in await asyncio.gather(*(session.publish(*each, qos=1) for each in messages)):
            if code.is_failure:
                raise LinkError(f"the broker refused an event: {code}", refused=True)
        # If the disk has recovered meanwhile, older messages may now be at the front.
        if self._outbox.oldest(len(messages)) == messages:
            self._outbox.forget(len(messages))
        return True
