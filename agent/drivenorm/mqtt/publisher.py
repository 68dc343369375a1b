"""Publishes to one broker, with the guarantee that each kind of message needs."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, Protocol

import aiomqtt

from drivenorm.mqtt.broker import Broker, keep_connected
from drivenorm.mqtt.session import RefusalError, Session, open_session

_WINDOW = 10  # messages awaiting the broker's answer at once
_MAX_URGENT = 10_000
_FRESH_S = 2.0  # the longest that a perishable message may wait for its turn


class Outbox(Protocol):
    """Messages that wait, as topic and payload, until the broker has accepted them."""

    def oldest(self, count: int) -> Sequence[tuple[str, bytes]]: ...
    def forget(self, count: int) -> None: ...


class _Retained(NamedTuple):
    payload: bytes
    expiry_s: int | None = None
    stale_at: float = math.inf


class Publisher:
    """Urgent messages go now or never; retained ones go again on every connect, unless they are
    perishable; and the outbox, if there is one, is emptied in order as the broker accepts it."""

    def __init__(
        self, broker: Broker, role: str, will: tuple[str, bytes] | None, outbox: Outbox | None
    ) -> None:
        self.connected = False
        self._broker, self._role, self._outbox = broker, role, outbox
        self._will = aiomqtt.Will(*will, qos=1, retain=True) if will else None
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
        """A perishable message: it goes soon or never, and the broker is asked to expire it."""
        self.release(topic)
        if self.connected:
            self._unsent[topic] = _Retained(payload, expiry_s, time.monotonic() + _FRESH_S)
            self.wake()

    def clear(self, topic: str) -> None:
        """Take a retained message off the broker, if that can be reached."""
        self.release(topic)
        if self.connected:
            self._unsent[topic] = _Retained(b"")
            self.wake()

    def release(self, topic: str) -> None:
        """Stop repeating a retained message after each connect."""
        self._retained.pop(topic, None)

    def wake(self) -> None:
        """There is something to send, perhaps in the outbox."""
        self._idle.clear()
        self._work.set()

    async def drain(self, timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout if self.connected else 0):
                await self._idle.wait()

    async def run(self) -> NoReturn:
        await keep_connected(self._broker, self._role, self._session)

    async def _session(self, connected: Callable[[], None]) -> None:
        try:
            async with (
                open_session(self._broker, self._will) as session,
                asyncio.TaskGroup() as tasks,
            ):
                self.connected = True
                self._unsent |= self._retained  # a restarted broker may have lost them
                tasks.create_task(session.until_lost())
                tasks.create_task(self._keep_sending(session, connected))
        finally:
            self.connected = False
            self._urgent.clear()
            self._unsent = {t: each for t, each in self._unsent.items() if not each.expiry_s}

    async def _keep_sending(self, session: Session, working: Callable[[], None]) -> NoReturn:
        await self._send_all(session)
        working()  # only now, so that a broker which refuses us is not hammered
        while True:
            self._idle.set()
            await self._work.wait()
            await self._send_all(session)

    async def _send_all(self, session: Session) -> None:
        while True:
            self._work.clear()
            urgent, self._urgent = self._urgent, []
            for topic, payload, stale_at in urgent:
                if time.monotonic() < stale_at:
                    await session.publish(topic, payload)
            busy = await self._send_letters(session) | await self._send_retained(session)
            if not busy and not self._work.is_set():
                return

    async def _send_retained(self, session: Session) -> bool:
        messages = list(itertools.islice(self._unsent.items(), _WINDOW))
        now = time.monotonic()
        await asyncio.gather(
            *(
                session.retain(topic, message.payload, message.expiry_s)
                for topic, message in messages
                if now < message.stale_at
            )
        )
        for topic, message in messages:
            if self._unsent[topic] is message:
                del self._unsent[topic]
        return bool(messages)

    async def _send_letters(self, session: Session) -> bool:
        if self._outbox is None or not (letters := self._outbox.oldest(_WINDOW)):
            return False
        session.refusal = None
        await asyncio.gather(*(session.publish(*each, qos=1) for each in letters))
        if session.refusal:
            raise RefusalError(f"the broker refused an event: {session.refusal}")
        if self._outbox.oldest(len(letters)) == letters:  # a disk that is back may bring older ones
            self._outbox.forget(len(letters))
        return True
