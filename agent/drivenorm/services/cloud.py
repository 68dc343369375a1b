"""The cloud service: keeps and shares each region's flag list."""

import asyncio
import contextlib
import time
from typing import NoReturn

import structlog

from drivenorm.links.broker import cloud_broker
from drivenorm.links.inbox import Inbox
from drivenorm.links.publisher import Publisher
from drivenorm.links.subscriber import Subscriber
from drivenorm.links.topics import Topics
from drivenorm.services.flag_lists import FlagLists
from drivenorm.services.listening import own_broker
from drivenorm.settings import Settings

TICK_S = 0.1
CATCH_UP_S = 0.5  # for the retained leases to arrive, so that a restart does not blank the lists

log = structlog.get_logger()


async def run_cloud(settings: Settings) -> None:
    """Run until cancelled. The lists stay on the broker, and their entries lapse by themselves."""
    async with contextlib.AsyncExitStack() as stack:
        if not settings.cloud:
            await stack.enter_async_context(own_broker(settings, or_shared=True))
        log.info("starting", broker=str(cloud_broker(settings)))
        stack.callback(log.info, "stopped")
        await _serve(settings)


async def _serve(settings: Settings) -> NoReturn:
    broker, inbox = cloud_broker(settings), Inbox()
    publisher = Publisher(broker, "output", will=None, outbox=None)
    lists = FlagLists(Topics(settings.prefix, settings.region), publisher)
    subscriber = Subscriber(broker, lists.filters, inbox)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(publisher.run())
        tasks.create_task(subscriber.run())
        deaf_at = time.monotonic()
        while True:
            messages, now = await inbox.receive(TICK_S), time.monotonic()
            for message in messages:
                lists.take_in(message, now)
            if not subscriber.subscribed:
                deaf_at = now
            elif publisher.connected and now - deaf_at >= CATCH_UP_S:
                lists.publish(now)
