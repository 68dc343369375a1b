"""Reports the daemon's health, and asks a running daemon for it."""

import asyncio
import contextlib
import hashlib
import math
import shutil
from collections.abc import Callable, Hashable
from pathlib import Path

import msgspec

from drivenorm.errors import UserError
from drivenorm.events import to_json
from drivenorm.mqtt.broker import local_broker
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings

EVERY_S, CLOUD_EVERY_S = 5.0, 900.0


class Reporter:
    """Reports to the local broker often, to the cloud rarely, and to both when there is news."""

    def __init__(self, topic: str, local: Publisher, cloud: Publisher) -> None:
        self._topic, self._local, self._cloud = topic, local, cloud
        self._next = self._next_for_cloud = -math.inf
        self._news: Hashable = None

    def report(self, health: Callable[[], Health], news: Hashable, now: float) -> None:
        is_news, self._news = news != self._news, news
        if not (is_news or now >= self._next):
            return
        payload, self._next = to_json(health()), now + EVERY_S
        self._local.retain(self._topic, payload)
        if is_news or now >= self._next_for_cloud:
            self._next_for_cloud = now + CLOUD_EVERY_S
            self._cloud.retain(self._topic, payload)


def daemon_name(settings: Settings) -> str:
    shard = settings.shard
    return settings.vehicle or (f"fleet-{shard.number}-of-{shard.of}" if shard else "fleet")


def settings_hash(settings: Settings) -> str:
    """The same on boxes that are set up alike: it leaves out their names and credentials."""
    own = {
        name
        for name in Settings.model_fields
        if name.startswith(("broker_", "cloud_", "dashboard_"))
    }
    shared = settings.model_dump_json(exclude=own | {"vehicle", "state", "shard"})
    return hashlib.blake2b(shared.encode(), digest_size=4).hexdigest()


def free_megabytes(folder: Path) -> int | None:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(folder).free // 10**6
    return None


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
