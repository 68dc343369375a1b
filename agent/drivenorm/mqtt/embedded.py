"""A broker inside the process, on loopback, for when there is no other."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator

from drivenorm.errors import UserError
from drivenorm.mqtt.broker import LOOPBACK
from drivenorm.settings import Settings

_PLUGINS = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[None]:
    import amqtt.broker  # imported late, since it takes 10 MB and few vehicles need it
    import amqtt.errors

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


@contextlib.asynccontextmanager
async def own_broker(settings: Settings, *, or_shared: bool) -> AsyncIterator[None]:
    """Run the embedded broker, unless the settings name another.

    With `or_shared`, use the one that a daemon is already running, if there is one.
    """
    if settings.broker or (or_shared and await _listens(settings.embedded_port)):
        yield
        return
    async with embedded_broker(settings.embedded_port):
        yield


async def _listens(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True
