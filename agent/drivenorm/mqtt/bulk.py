"""A connection for many messages at QoS 0, such as BSMs.

It uses gmqtt, which reads a message in a fraction of paho's time. This is the only file that uses
a private part of gmqtt, the client's `_connection`. docs/architecture.md says what that saves, and
tests/mqtt/test_links.py fails if gmqtt changes it.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import gmqtt
from gmqtt.mqtt.constants import MQTTv311
from gmqtt.mqtt.package import PublishPacket

from drivenorm.mqtt.broker import CLOSED, NO_ANSWER, TIMEOUT_S, Broker, LinkError
from drivenorm.mqtt.inbox import Message

_GATHERED_BYTES = 48_000  # within a new socket's buffer, which a larger number would resize
_REFUSED = 0x80
_PUBLISH, _RETAINED = 0x30, 0x01  # at QoS 0


class BulkClient(gmqtt.Client):  # type: ignore[misc]
    def __init__(self, client_id: str) -> None:
        super().__init__(client_id)
        self.lost = asyncio.Event()
        self._packets: list[bytes] = []
        self.on_disconnect = lambda *_: self.lost.set()

    async def reconnect(self, delay: bool = False) -> None:
        """Do nothing: `keep_connected` retries, whereas gmqtt gives up after some refusals."""

    def pause_reading(self) -> None:
        """Let the system gather messages, without waking us until there are many.

        The transport's own pause costs more, and under TLS it goes on reading the socket.
        """
        self._wake_at(_GATHERED_BYTES)

    def resume_reading(self) -> None:
        self._wake_at(1)

    def _wake_at(self, size: int) -> None:
        if not self.transport.is_closing():
            link = self.transport.get_extra_info("socket")
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)

    @property
    def transport(self) -> asyncio.Transport:
        transport: asyncio.Transport = self._connection._transport
        return transport

    def deliver_to(self, put: Callable[[Message], None]) -> None:
        """Take each message as soon as gmqtt has framed it, since `on_message` is much slower."""
        connection = self._connection
        dispatch = connection.put_package

        def take(package: Any) -> None:
            if package.cmd | _RETAINED != _PUBLISH | _RETAINED:
                dispatch(package)
                return
            body = package.data
            end = 2 + (body[0] << 8 | body[1])
            put((body[2:end].decode(errors="replace"), body[end:], package.cmd != _PUBLISH))

        connection.put_package = take

    async def subscribe_to(self, filters: Sequence[str]) -> None:
        granted: asyncio.Future[Sequence[int]] = asyncio.get_running_loop().create_future()
        self.on_subscribe = lambda _client, _id, codes, _properties: granted.set_result(codes)
        self.subscribe([gmqtt.Subscription(name, qos=0) for name in filters])
        if _REFUSED in await asyncio.wait_for(asyncio.shield(granted), TIMEOUT_S):
            raise LinkError("the broker refused the subscription")

    def queue(self, topic: str, payload: bytes) -> None:
        """Publish with the next `drain`, in one write with the others."""
        message = gmqtt.Message(topic, payload)
        self._packets.append(PublishPacket.build_package(message, self._connection._protocol)[1])

    async def drain(self) -> None:
        """Send what was queued, and wait until the operating system has taken it."""
        if self._packets and not self.lost.is_set():
            self._connection.send_package(b"".join(self._packets))
        self._packets.clear()
        await asyncio.sleep(0)
        while self.transport.get_write_buffer_size() and not self.lost.is_set():
            await asyncio.sleep(0.001)
        if self.lost.is_set():
            raise LinkError(CLOSED)


@contextlib.asynccontextmanager
async def open_bulk_client(broker: Broker, client_id: str = "") -> AsyncIterator[BulkClient]:
    client, tls = BulkClient(client_id or broker.new_client_id()), broker.tls_context() or False
    if broker.username:
        client.set_auth_credentials(broker.username, broker.password)
    try:
        async with asyncio.timeout(TIMEOUT_S):
            await client.connect(broker.host, broker.port, tls, broker.keepalive_s, MQTTv311)
        yield client
    except (OSError, gmqtt.MQTTConnectError) as error:
        refused = isinstance(error, ssl.SSLError | gmqtt.MQTTConnectError)
        raise LinkError(str(error) or NO_ANSWER, refused) from error
    finally:
        with contextlib.suppress(OSError):
            await asyncio.wait_for(client.disconnect(), 1)
