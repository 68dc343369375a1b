"""A connection for messages that are acknowledged: events, statuses, leases and health.

It runs paho on the event loop, through paho's callbacks for external loops.
"""

import asyncio
import contextlib
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from drivenorm.clock import DAY_S
from drivenorm.mqtt.broker import CLOSED, NO_ANSWER, TIMEOUT_S, Broker, LinkError

_SESSION_EXPIRY_S, _RECEIVE_MAXIMUM = 30 * DAY_S, 1000
_HEADER_BYTES = 16  # the most that a message adds to its topic and payload
_CONNACK = 0  # its key among the awaited replies, since no packet has this id

_T = TypeVar("_T")
Will = tuple[str, bytes]


class _UnansweredError(LinkError):
    """The broker was reached, but gave no answer to our CONNECT."""


class _UnsupportedVersionError(LinkError):
    pass


class Session:
    """Its coroutines raise `LinkError` as soon as the connection is lost, or falls silent."""

    def __init__(self, version: MQTTProtocolVersion, client_id: str, kept: bool = False) -> None:
        self.receive_maximum, self._largest_packet = 65_535, 2**28  # unless the broker sets them
        self._answered_at = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._lost: asyncio.Future[str] = self._loop.create_future()  # its result says why
        self._replies: dict[int, asyncio.Future[Any]] = {}  # by packet id
        self._received: list[paho.MQTTMessage] = []
        self._has_received = asyncio.Event()
        self._keepalive: asyncio.TimerHandle | None = None
        self._persistent = kept
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == paho.MQTTv5 else not kept,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.max_inflight_messages = 0  # a `Window` limits them
        client.on_connect = lambda _c, _u, _flags, code, limits: self._on_connect(code, limits)
        client.on_publish = lambda _c, _u, mid, code, _p: self._on_reply(mid, _refusal(code))
        client.on_subscribe = lambda _c, _u, mid, codes, _p: self._on_reply(mid, codes)
        client.on_message = lambda _c, _u, message: self._on_message(message)
        client.on_disconnect = lambda _c, _u, _flags, code, _p: self._on_disconnect(code)

    async def connect(self, broker: Broker, will: Will | None = None) -> None:
        client = self._client
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if context := broker.tls_context():
            client.tls_set_context(context)
        if will:
            client.will_set(*will, qos=1, retain=True)
        options: dict[str, Any] = {}
        if self._persistent and client.protocol == paho.MQTTv5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _SESSION_EXPIRY_S
            properties.ReceiveMaximum = _RECEIVE_MAXIMUM
            options = {"clean_start": False, "properties": properties}
        try:  # in a thread, because paho blocks on DNS and on the TCP and TLS handshakes
            await asyncio.to_thread(
                client.connect, broker.host, broker.port, broker.keepalive_s, **options
            )
        except OSError as error:
            raise LinkError(str(error), refused=isinstance(error, ssl.SSLError)) from error
        self._watch_socket()
        try:
            code: ReasonCode = await self.unless_lost(self._expect(_CONNACK))
        except LinkError as error:
            raise _UnansweredError(str(error)) from error
        if code == "Unsupported protocol version":
            raise _UnsupportedVersionError(str(code), refused=True)
        if code.is_failure:
            raise LinkError(f"the broker refused the connection: {code}", refused=True)

    def close(self) -> None:
        """Disconnect without waiting. A broker that hears the DISCONNECT discards the will."""
        if self._keepalive is None:  # paho's thread may still be connecting
            return
        self._keepalive.cancel()
        self._client.disconnect()
        self._client.loop_write()
        if link := self._client.socket():  # its buffer is full, so paho has not closed it
            self._unwatch(link)
            link.close()
        self._client.on_socket_close = self._client.on_socket_unregister_write = None
        self._lose(CLOSED)

    def fits(self, topic: str, payload: bytes) -> bool:
        """Whether it is within the packet limit that the broker announced."""
        return len(topic.encode()) + len(payload) + _HEADER_BYTES <= self._largest_packet

    def send(self, topic: str, payload: bytes) -> None:
        """Publish at QoS 0, without waiting for the event loop's next turn."""
        if self.fits(topic, payload):
            self._client.publish(topic, payload)
            self._client.loop_write()

    def publish(
        self, topic: str, payload: bytes, retain: bool = False, expiry_s: int = 0
    ) -> asyncio.Future[str | None]:
        """At QoS 1. The result is why the broker refused it, which MQTT 3.1.1 cannot say, or None.

        There is no result if the connection is lost, so wait for it inside `unless_lost`.
        """
        if not self.fits(topic, payload):
            refusal: asyncio.Future[str | None] = self._loop.create_future()
            refusal.set_result(f"it takes no packet over {self._largest_packet:,} bytes")
            return refusal
        properties = None
        if expiry_s:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry_s
        return self._expect(self._client.publish(topic, payload, 1, retain, properties).mid)

    async def subscribe(self, filters: Sequence[tuple[str, int]]) -> bool:
        """Each filter comes with its QoS. Says whether the broker granted all of them."""
        _, mid = self._client.subscribe(list(filters))
        if mid is None:
            raise LinkError(CLOSED)
        return not any(code.is_failure for code in await self.unless_lost(self._expect(mid)))

    async def listen(self, topic: str, take: Callable[[bytes], None]) -> bool:
        """Subscribe at QoS 0, and pass each payload to `take` instead of `receive`."""
        self._client.message_callback_add(topic, lambda _c, _u, sent: take(bytes(sent.payload)))
        return await self.subscribe([(topic, 0)])

    async def receive(self, gather_s: float) -> list[paho.MQTTMessage]:
        """Wait for a message, and return it with all that arrive within `gather_s` of it."""
        await self.unless_lost(self._has_received.wait())
        await asyncio.sleep(gather_s)
        self._has_received.clear()
        messages, self._received = self._received, []
        return messages

    def acknowledge(self, message: paho.MQTTMessage) -> None:
        self._client.ack(message.mid, message.qos)

    async def unless_lost(self, work: Awaitable[_T]) -> _T:
        future = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [future, self._lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if future.done():
                return future.result()
            raise LinkError(self._lost.result())
        finally:
            future.cancel()

    def _expect(self, mid: int) -> asyncio.Future[Any]:
        if not self._replies:
            self._answered_at = time.monotonic()
        reply = self._replies[mid] = self._loop.create_future()
        return reply

    def _on_connect(self, code: ReasonCode, limits: Properties | None) -> None:
        self.receive_maximum = getattr(limits, "ReceiveMaximum", self.receive_maximum)
        self._largest_packet = getattr(limits, "MaximumPacketSize", self._largest_packet)
        self._on_reply(_CONNACK, code)

    def _on_reply(self, mid: int, reply: object) -> None:
        if (awaited := self._replies.pop(mid, None)) and not awaited.cancelled():
            self._answered_at = time.monotonic()
            awaited.set_result(reply)

    def _on_message(self, message: paho.MQTTMessage) -> None:
        self._received.append(message)
        self._has_received.set()

    def _on_disconnect(self, code: ReasonCode) -> None:
        explained = code.is_failure and code != "Unspecified error"
        self._lose(f"{CLOSED}: {code}" if explained else CLOSED)

    def _lose(self, why: str) -> None:
        if not self._lost.done():
            self._lost.set_result(why)

    def _watch_socket(self) -> None:
        client, loop = self._client, self._loop
        link = client.socket()
        if not isinstance(link, socket.socket):
            raise LinkError(CLOSED)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # or TCP could deliver a lease minutes late
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(TIMEOUT_S * 1000))

        def stop_writing(*_: object) -> None:
            loop.remove_writer(link)

        client.on_socket_register_write = lambda *_: loop.add_writer(link, client.loop_write)
        client.on_socket_unregister_write = stop_writing
        client.on_socket_close = lambda *_: self._unwatch(link)
        loop.add_reader(link, self._read, link)
        if client.want_write():
            loop.add_writer(link, client.loop_write)
        self._keep_alive()

    def _unwatch(self, link: Any) -> None:
        self._loop.remove_reader(link)
        self._loop.remove_writer(link)

    def _read(self, link: socket.socket) -> None:
        try:
            self._client.loop_read()
            # TLS may hold decrypted packets, for which the event loop would not wake us.
            while isinstance(link, ssl.SSLSocket) and self._client.socket() and link.pending():
                self._client.loop_read()
        except Exception as error:  # paho raises many kinds for a packet that it cannot parse
            self._lose(f"cannot read the broker's packet: {error!r}")

    def _keep_alive(self) -> None:
        self._client.loop_misc()
        if self._replies and time.monotonic() - self._answered_at > TIMEOUT_S:
            self._lose(NO_ANSWER)
        self._keepalive = self._loop.call_later(1, self._keep_alive)


def _refusal(code: ReasonCode) -> str | None:
    return str(code).lower() if code.is_failure else None


_mqtt5_brokers: set[Broker] = set()


@contextlib.asynccontextmanager
async def open_session(
    broker: Broker, client_id: str = "", will: Will | None = None, *, kept: bool = False
) -> AsyncIterator[Session]:
    """If `kept`, the broker keeps the session and its unacknowledged messages while we are away."""
    client_id = client_id or broker.new_client_id()
    if broker.tls and broker not in _mqtt5_brokers:  # a probe's handshake costs mobile data
        with contextlib.closing(Session(paho.MQTTv5, client_id, kept)) as session:
            try:
                await session.connect(broker, will)
            except (_UnansweredError, _UnsupportedVersionError):
                pass
            else:
                _mqtt5_brokers.add(broker)
                yield session
                return
    # A probe under the id of a kept session would end that session.
    version = await _best_version(broker, broker.new_client_id("-probe") if kept else client_id)
    with contextlib.closing(Session(version, client_id, kept)) as session:
        try:
            await session.connect(broker, will)
        except _UnsupportedVersionError:
            _mqtt5_brokers.discard(broker)  # another broker now has its address
            raise
        yield session


async def _best_version(broker: Broker, client_id: str) -> MQTTProtocolVersion:
    """MQTT 5 if the broker speaks it, since 3.1.1 cannot report a refused message.

    The probe is a separate connection, because amqtt never answers an MQTT 5 client with a will.
    """
    if broker not in _mqtt5_brokers:
        try:
            with contextlib.closing(Session(paho.MQTTv5, client_id)) as probe:
                await probe.connect(broker)
        except _UnsupportedVersionError:
            return paho.MQTTv311
        _mqtt5_brokers.add(broker)
    return paho.MQTTv5
