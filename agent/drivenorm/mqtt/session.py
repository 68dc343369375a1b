"""One connection for publishing, which tells whether the broker accepted each message."""

import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any, NoReturn

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from drivenorm.mqtt.broker import TIMEOUT_S, Broker, LinkError, client_id

_UNSUPPORTED_VERSION = 132
_KEPT_S, _UNACKNOWLEDGED = 30 * 86_400, 1000
_SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
if hasattr(socket, "TCP_USER_TIMEOUT"):  # or the kernel would deliver a lease minutes late
    _SOCKET_OPTIONS.append((socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(TIMEOUT_S * 1000)))


class Session(aiomqtt.Client):
    """aiomqtt's `publish` returns normally when the broker refuses, so we watch the answers."""

    refusal: ReasonCode | None = None

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, code: ReasonCode, *rest: Any
    ) -> None:
        if code.is_failure:
            self.refusal = code
        super()._on_publish(client, userdata, mid, code, *rest)

    async def retain(self, topic: str, payload: bytes, expiry_s: int | None) -> None:
        """Under MQTT 3.1.1 nothing expires."""
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        if expiry_s:
            properties.MessageExpiryInterval = expiry_s
        await self.publish(topic, payload, qos=1, retain=True, properties=properties)

    def keep_acknowledgements(self) -> None:
        self._client.manual_ack_set(True)

    def take_waiting(self) -> list[aiomqtt.Message]:
        return [self._queue.get_nowait() for _ in range(self._queue.qsize())]

    def acknowledge(self, message: aiomqtt.Message) -> None:
        self._client.ack(message.mid, message.qos)

    async def until_lost(self) -> NoReturn:
        async for _ in self.messages:  # there are none: the loop serves only to raise
            pass
        raise AssertionError


class RefusalError(aiomqtt.MqttError):
    pass


_speak_version_5: set[Broker] = set()


@contextlib.asynccontextmanager
async def open_session(
    broker: Broker, will: aiomqtt.Will | None = None, kept_as: str | None = None
) -> AsyncIterator[Session]:
    """The broker keeps a session that is `kept_as` an id, with its unacknowledged messages."""
    try:
        async with _session(broker, await _best_protocol(broker), will, kept_as) as session:
            yield session
    except* aiomqtt.MqttError as errors:
        error = errors.exceptions[0]
        if getattr(error, "rc", None) == _UNSUPPORTED_VERSION:
            _speak_version_5.discard(broker)
        refused = isinstance(error, RefusalError | MqttConnectError) or "SSL" in str(error)
        raise LinkError(str(error), refused) from errors


async def _best_protocol(broker: Broker) -> aiomqtt.ProtocolVersion:
    """MQTT 5 if the broker speaks it, since 3.1.1 cannot report a refusal.

    The question has a connection of its own: amqtt never answers an MQTT 5 client with a will.
    """
    try:
        if broker not in _speak_version_5:
            async with _session(broker, aiomqtt.ProtocolVersion.V5, None):
                _speak_version_5.add(broker)
    except aiomqtt.MqttCodeError as error:
        if error.rc != _UNSUPPORTED_VERSION:
            raise
        return aiomqtt.ProtocolVersion.V311
    return aiomqtt.ProtocolVersion.V5


def _session(
    broker: Broker,
    protocol: aiomqtt.ProtocolVersion,
    will: aiomqtt.Will | None,
    kept_as: str | None = None,
) -> Session:
    session = Session(
        broker.host,
        broker.port,
        identifier=kept_as or client_id(),
        username=broker.username,
        password=broker.password,
        protocol=protocol,
        will=will,
        keepalive=broker.keepalive_s,
        timeout=TIMEOUT_S,
        tls_context=broker.tls_context(),
        socket_options=_SOCKET_OPTIONS,
        **(_lasting(protocol) if kept_as else {}),
    )
    session.keep_acknowledgements()
    return session


def _lasting(protocol: aiomqtt.ProtocolVersion) -> dict[str, Any]:
    if protocol != aiomqtt.ProtocolVersion.V5:
        return {"clean_session": False}
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval, properties.ReceiveMaximum = _KEPT_S, _UNACKNOWLEDGED
    return {"clean_start": False, "properties": properties}
