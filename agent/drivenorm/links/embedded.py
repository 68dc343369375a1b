"""A broker inside the process, on loopback, for when there is no other."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator

import amqtt.broker
import amqtt.errors

from drivenorm.errors import UserError
from drivenorm.links.broker import LOOPBACK

_PLUGINS = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[None]:
    listener = {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}
    server = amqtt.broker.Broker(
        {"listeners": {"default": listener}, "plugins": _PLUGINS, "session_expiry_interval": 60}
    )
    try:
        await server.start()
    except amqtt.errors.BrokerError as error:
        why = os.strerror(getattr(error.__cause__, "errno", 0)).lower()
        raise UserError(
            f"cannot start the embedded broker on port {port} ({why}): use the broker there with "
            f"--broker mqtt://{LOOPBACK}:{port}, or pick a port with --set embedded_port=N"
        ) from None
    try:
        yield
    finally:
        await server.shutdown()
