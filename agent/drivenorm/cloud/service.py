"""The cloud service: stores every event, and keeps and shares each region's flag list."""

import asyncio
import contextlib
import math
import sqlite3
import time
from typing import NoReturn

import structlog

from drivenorm.cloud.flag_lists import FlagLists
from drivenorm.cloud.ingest import Ingest
from drivenorm.cloud.store.database import open_store
from drivenorm.mqtt.broker import cloud_broker
from drivenorm.mqtt.collector import Collector
from drivenorm.mqtt.embedded import own_broker
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.state.database import lock

TICK_S = 0.1
CATCH_UP_S = 0.5  # wait for the retained leases, or a restart would publish empty lists

log = structlog.get_logger()


async def run_cloud(settings: Settings) -> None:
    """Run until cancelled. The flag lists stay on the broker until their entries expire."""
    async with contextlib.AsyncExitStack() as stack:
        db = stack.enter_context(open_store(settings.state, create=True))
        stack.enter_context(lock(settings.state, "cloud.lock"))
        if not settings.cloud:
            await stack.enter_async_context(own_broker(settings, or_shared=True))
        log.info("starting", state=str(settings.state), broker=str(cloud_broker(settings)))
        stack.callback(log.info, "stopped")
        await _serve(settings, db)


async def _serve(settings: Settings, db: sqlite3.Connection) -> NoReturn:
    broker, inbox = cloud_broker(settings), Inbox()
    publisher = Publisher(broker, "output")
    lists = FlagLists(Topics(settings.prefix, settings.region), publisher)
    subscriber = Subscriber(broker, lists.filters, inbox)
    ingest = Ingest(db, settings.prefix, settings.keep_days, publisher.send)
    collector = Collector(broker, ingest)
    async with asyncio.TaskGroup() as tasks:
        if settings.notify:
            from drivenorm.cloud.notices.notifier import Notifier  # Apprise is slow to import

            notifier = Notifier(db, settings, ingest.clock)
            ingest.on_event = notifier.queue.take_event
            tasks.create_task(notifier.run(lambda: collector.subscribed))
        tasks.create_task(collector.run())
        tasks.create_task(publisher.run())
        tasks.create_task(subscriber.run())
        subscribed_at = math.inf
        while True:
            messages, now = await inbox.receive(TICK_S), time.monotonic()
            for message in messages:
                lists.receive(message, now)
            subscribed_at = min(subscribed_at, now) if subscriber.subscribed else math.inf
            if publisher.connected and now - subscribed_at >= CATCH_UP_S:
                lists.publish(now)
            if collector.subscribed:
                ingest.heartbeat(lists.listed, now)
                if publisher.connected:
                    ingest.ask(now)
            elif collector.fault:
                ingest.note_outage(collector.fault, now)
