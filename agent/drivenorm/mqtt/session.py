"""A connection for messages that are acknowledged: events, statuses, leases and health.

It runs paho on the event loop, through paho's callbacks for external loops.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Any, TypeVar

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from drivenorm.mqtt.broker import CLOSED, NO_ANSWER, TIMEOUT_S, Broker, LinkError, client_id

_SESSION_EXPIRY_S, _RECEIVE_MAXIMUM = 30 * 86_400, 1000
_CONNACK = 0  # its key among the awaited replies, since no packet has this id

_T = TypeVar("_T")
Will = tuple[str, bytes]


class _UnsupportedVersionError(LinkError):
    pass


class Session:
    """Every wait raises `LinkError` as soon as the connection is lost."""

    def __init__(self, version: MQTTProtocolVersion, kept_as: str | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._lost: asyncio.Future[str] = self._loop.create_future()  # its result says why
        self._replies: dict[int, asyncio.Future[Any]] = {}  # by packet id
        self._received: list[paho.MQTTMessage] = []
        self._has_received = asyncio.Event()
        self._keepalive: asyncio.TimerHandle | None = None
        self._persistent = bool(kept_as)
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            kept_as or client_id(),
            clean_session=None if version == paho.MQTTv5 else not kept_as,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect = lambda _c, _u, _flags, code, _p: self._on_reply(_CONNACK, code)
        client.on_publish = lambda _c, _u, mid, code, _p: self._on_reply(mid, code)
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
        code: ReasonCode = await self._reply(_CONNACK)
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

    async def publish(
        self, topic: str, payload: bytes, qos: int = 0, retain: bool = False, expiry_s: int = 0
    ) -> ReasonCode:
        """The broker's verdict. QoS 0 has none, and MQTT 3.1.1 has no refusals and no expiry."""
        properties = None
        if expiry_s:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry_s
        sent = self._client.publish(topic, payload, qos, retain, properties)
        code: ReasonCode = await self._reply(sent.mid)
        return code

    async def subscribe(self, filters: Sequence[tuple[str, int]]) -> None:
        """Each filter comes with its QoS."""
        _, mid = self._client.subscribe(list(filters))
        if mid is None:
            raise LinkError(CLOSED)
        if any(code.is_failure for code in await self._reply(mid)):
            raise LinkError("the broker refused the subscription")

    async def receive(self, gather_s: float) -> list[paho.MQTTMessage]:
        """Wait for a message, and return it with all that arrive within `gather_s` of it."""
        await self.unless_lost(self._has_received.wait())
        await asyncio.sleep(gather_s)
        self._has_received.clear()
        messages, self._received = self._received, []
        return messages

    def acknowledge(self, message: paho.MQTTMessage) -> None:
        self._client.ack(message.mid, message.qos)

    async def unless_lost(self, work: Awaitable[_T], timeout: float | None = None) -> _T:
        future = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [future, self._lost]
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if future.done():
                return future.result()
            raise LinkError(self._lost.result() if self._lost.done() else NO_ANSWER)
        finally:
            future.cancel()

    async def _reply(self, mid: int) -> Any:
        self._replies[mid] = self._loop.create_future()
        try:
            return await self.unless_lost(self._replies[mid], TIMEOUT_S)
        finally:
            del self._replies[mid]

    def _on_reply(self, mid: int, reply: object) -> None:
        if mid in self._replies:
            self._replies[mid].set_result(reply)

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
        self._keepalive = self._loop.call_later(1, self._keep_alive)


_mqtt5_brokers: set[Broker] = set()


@contextlib.asynccontextmanager
async def open_session(
    broker: Broker, will: Will | None = None, kept_as: str | None = None
) -> AsyncIterator[Session]:
    """With `kept_as`, a client id, the broker keeps the session and its unacknowledged messages."""
    with contextlib.closing(Session(await _best_version(broker), kept_as)) as session:
        try:
            await session.connect(broker, will)
        except _UnsupportedVersionError:
            _mqtt5_brokers.discard(broker)  # another broker now has its address
            raise
        yield session


async def _best_version(broker: Broker) -> MQTTProtocolVersion:
    """MQTT 5 if the broker speaks it, since 3.1.1 cannot report a refused message.

    The probe is a separate connection, because amqtt never answers an MQTT 5 client with a will.
    """
    if broker not in _mqtt5_brokers:
        try:
            with contextlib.closing(Session(paho.MQTTv5)) as probe:
                await probe.connect(broker)
        except _UnsupportedVersionError:
            return paho.MQTTv311
        _mqtt5_brokers.add(broker)
    return paho.MQTTv5
