"""Keeps one connection to a broker, and gives each kind of message the guarantee that it needs."""

import asyncio
import contextlib
import functools
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import structlog

from drivenorm.mqtt.broker import Broker, LinkError, keep_connected
from drivenorm.mqtt.delivery import Delivery
from drivenorm.mqtt.session import Session, Will, open_session
from drivenorm.mqtt.window import LARGEST, Window

_FRESH_S = 2.0  # an expiring message that has waited longer is dropped
_FIRST_WINDOW = 100
_MOST_RELEASED = 100_000  # of the messages that wait for the link, beyond those that are repeated
_OVERRUNS = 2  # connections lost beyond a broker's Receive Maximum, before we keep to it

log = structlog.get_logger()


class _Retained(NamedTuple):
    payload: bytes
    expiry_s: int = 0
    stale_at: float = math.inf


class Publisher:
    """Sends three kinds of message, none of which waits for another.

    - Urgent ones are sent at once at QoS 0, or dropped.
    - Retained ones are sent again after every connect, unless they have an expiry.
    - Events are sent by a `Delivery`.
    """

    def __init__(
        self, broker: Broker, role: str, will: Will | None = None, delivery: Delivery | None = None
    ) -> None:
        self._broker, self._role, self._will, self._delivery = broker, role, will, delivery
        self._client_id = broker.new_client_id()
        self._session: Session | None = None
        self._windows: list[Window] = []
        self._overruns = 0
        self._listeners: dict[str, Callable[[bytes], None]] = {}
        self._retained: dict[str, _Retained] = {}
        self._unsent: OrderedDict[str, _Retained] = OrderedDict()
        self._unanswered: dict[str, _Retained] = {}
        self._ahead: set[str] = set()  # the topics that go before the others
        self._work = asyncio.Event()

    @property
    def connected(self) -> bool:
        return self._session is not None

    def listen(self, topic: str, take: Callable[[bytes], None]) -> None:
        """Subscribe on each connect. A broker that refuses this still gets our messages."""
        self._listeners[topic] = take

    def fits(self, topic: str, payload: bytes) -> bool:
        return not self._session or self._session.fits(topic, payload)

    def send(self, topic: str, payload: bytes) -> None:
        if self._session:
            self._session.send(topic, payload)

    def retain(self, topic: str, payload: bytes, *, ahead: bool = False) -> None:
        self._retained[topic] = self._unsent[topic] = _Retained(payload)
        if ahead:
            self._ahead.add(topic)
        self._work.set()

    def retain_for(self, expiry_s: int, topic: str, payload: bytes) -> None:
        """Retain a message that the broker should expire. It is dropped if it cannot go soon."""
        self._retain_once(topic, _Retained(payload, expiry_s, time.monotonic() + _FRESH_S))

    def clear(self, topic: str) -> None:
        """Remove a retained message from the broker, if we are connected."""
        self._retain_once(topic, _Retained(b""))

    def release(self, topic: str) -> None:
        """Stop repeating a retained message after each connect."""
        self._retained.pop(topic, None)
        if len(self._unsent) > len(self._retained) + _MOST_RELEASED:
            self._unsent.pop(topic, None)

    async def drain(self, timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self.connected and not self._is_idle():
                    await asyncio.sleep(0.01)

    async def run(self) -> NoReturn:
        await keep_connected(self._broker, self._role, self._publish)

    def _retain_once(self, topic: str, message: _Retained) -> None:
        self.release(topic)
        if self.connected:
            self._unsent[topic] = message
            self._ahead.add(topic)
            self._work.set()

    def _is_idle(self) -> bool:
        is_delivered = not self._delivery or self._delivery.is_idle
        return is_delivered and not (self._unsent or any(w.unanswered for w in self._windows))

    async def _publish(self, connected: Callable[[], None]) -> None:
        async with open_session(self._broker, self._client_id, self._will) as session:
            self._session, self._windows = session, []
            try:
                await session.unless_lost(self._serve(session, connected))
            except LinkError as error:
                unanswered = sum(window.unanswered for window in self._windows)
                self._overruns += unanswered > session.receive_maximum
                if self._delivery:
                    self._delivery.note_lost(str(error))
                raise
            finally:
                self._session = None
                lacking, self._unanswered = (self._unanswered | self._unsent).items(), {}
                self._unsent = OrderedDict((t, each) for t, each in lacking if not each.expiry_s)

    async def _serve(self, session: Session, connected: Callable[[], None]) -> None:
        for topic, take in self._listeners.items():
            if not await session.listen(topic, take):
                log.warning("the broker refused a subscription", topic=topic)
        self._unsent |= self._retained  # a restarted broker may have lost them
        connected()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._send_retained(self._open_window(session, _FIRST_WINDOW)))
            if delivery := self._delivery:
                delivery.start(self._open_window(session, delivery.first_window), tasks)

    def _open_window(self, session: Session, size: int) -> Window:
        """Mosquitto announces a Receive Maximum of 20, which it does not apply to QoS 1.

        Over a mobile link that would allow 70 events a second, so a broker has to insist.
        """
        insists = self._overruns >= _OVERRUNS
        largest = min(max(session.receive_maximum // 2, 1), LARGEST) if insists else LARGEST
        self._windows.append(window := Window(session, size, largest))
        return window

    async def _send_retained(self, window: Window) -> NoReturn:
        while True:
            await window.room()
            if not self._unsent:
                self._work.clear()
                await self._work.wait()
                continue
            topic = self._ahead.pop() if self._ahead else next(iter(self._unsent))
            message = self._unsent.pop(topic, None)
            if message and time.monotonic() < message.stale_at:
                self._unanswered[topic] = message
                answered = functools.partial(self._note_answer, topic, message)
                window.send(
                    topic, message.payload, answered, retain=True, expiry_s=message.expiry_s
                )

    def _note_answer(self, topic: str, message: _Retained, _refusal: str | None) -> None:
        if self._unanswered.get(topic) is message:
            del self._unanswered[topic]
