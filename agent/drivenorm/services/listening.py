"""Listens to the live feed for a while, as `record` and `doctor` do."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator

from drivenorm.links.broker import LOOPBACK
from drivenorm.links.feed import Feed
from drivenorm.links.inbox import Message
from drivenorm.settings import Settings

_TICK_S = 0.25


@contextlib.asynccontextmanager
async def own_broker(settings: Settings, *, or_shared: bool) -> AsyncIterator[None]:
    """The embedded broker, unless another is named or, if `or_shared`, a daemon's is there."""
    if settings.broker or (or_shared and await _listens(settings.embedded_port)):
        yield
        return
    from drivenorm.links.embedded import embedded_broker  # 10 MB that few vehicles need

    async with embedded_broker(settings.embedded_port):
        yield


async def arrivals(feed: Feed, seconds: float) -> AsyncGenerator[list[Message], None]:
    """Batches of messages, some empty, until the time is up."""
    with feed.listening():
        subscribing = asyncio.create_task(feed.subscriber.run())
        try:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                yield await feed.inbox.receive(_TICK_S)
        finally:
            subscribing.cancel()
            await asyncio.wait([subscribing])


async def _listens(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True
