"""Asks the broker how a daemon is, as a container's health check does."""

import asyncio
import contextlib

import msgspec

from drivenorm.errors import UserError
from drivenorm.links.broker import local_broker
from drivenorm.links.inbox import Inbox
from drivenorm.links.subscriber import Subscriber
from drivenorm.links.topics import Topics
from drivenorm.services.health import EVERY_S, Health, daemon_name
from drivenorm.settings import Settings


async def probe(settings: Settings) -> None:
    """Only a new report counts: a retained one may be that of a daemon that hangs."""
    broker, topic = local_broker(settings), Topics(settings.prefix).health(daemon_name(settings))
    listening = asyncio.create_task(Subscriber(broker, [topic], inbox := Inbox()).run())
    try:
        with contextlib.suppress(TimeoutError, ValueError):
            async with asyncio.timeout(EVERY_S + 3):
                while not (fresh := [m[1] for m in await inbox.receive(1) if not m[2]]):
                    pass
            if msgspec.json.decode(fresh[-1], type=Health).online:
                print(fresh[-1].decode())
                return
    finally:
        listening.cancel()
        await asyncio.wait([listening])
    raise UserError(f"no daemon reports itself online on {topic} at {broker}")
