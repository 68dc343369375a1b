"""One connection for publishing, which tells whether the broker accepted each message."""

import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any, NoReturn

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from drivenorm.links.broker import KEEPALIVE_S, TIMEOUT_S, Broker, LinkError, client_id

_UNSUPPORTED_VERSION = 132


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

    async def until_lost(self) -> NoReturn:
        async for _ in self.messages:  # there are none: the loop serves only to raise
            pass
        raise AssertionError


@contextlib.asynccontextmanager
async def open_session(broker: Broker, will: aiomqtt.Will | None = None) -> AsyncIterator[Session]:
    try:
        async with _session(broker, await _best_protocol(broker), will) as session:
            yield session
    except* aiomqtt.MqttError as errors:
        raise LinkError(str(errors.exceptions[0])) from errors


async def _best_protocol(broker: Broker) -> aiomqtt.ProtocolVersion:
    """MQTT 5 if the broker speaks it, since 3.1.1 cannot report a refusal.

    The question has a connection of its own: amqtt never answers an MQTT 5 client with a will.
    """
    try:
        async with _session(broker, aiomqtt.ProtocolVersion.V5, None):
            return aiomqtt.ProtocolVersion.V5
    except aiomqtt.MqttCodeError as error:
        if error.rc != _UNSUPPORTED_VERSION:
            raise
        return aiomqtt.ProtocolVersion.V311


def _session(
    broker: Broker, protocol: aiomqtt.ProtocolVersion, will: aiomqtt.Will | None
) -> Session:
    return Session(
        broker.host,
        broker.port,
        identifier=client_id(),
        protocol=protocol,
        will=will,
        keepalive=KEEPALIVE_S,
        timeout=TIMEOUT_S,
        tls_context=broker.tls_context(),
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
