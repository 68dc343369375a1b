"""Reports the daemon's health, and asks a running daemon for it."""

import asyncio
import contextlib
import hashlib
import math
import os
import shutil
import socket
from collections.abc import Hashable
from pathlib import Path

import msgspec

from drivenorm.errors import UserError
from drivenorm.events import to_json
from drivenorm.mqtt.broker import local_broker
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.vehicle.output import Output, daemon_name

EVERY_S, CLOUD_EVERY_S = 5.0, 900.0


class Reporter:
    """Reports to the local broker often, to the cloud rarely, and to both when there is news."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._next = self._next_for_cloud = -math.inf
        self._news: Hashable = None

    def is_due(self, news: Hashable, now: float) -> bool:
        if news != self._news:
            self._news, self._next, self._next_for_cloud = news, now, now
        return now >= self._next

    def send(self, health: Health, now: float) -> None:
        tell_systemd("WATCHDOG=1")
        topic, payload = self._output.health_topic, to_json(health)
        self._next = now + EVERY_S
        self._output.local.retain(topic, payload)
        if now >= self._next_for_cloud:
            self._next_for_cloud = now + CLOUD_EVERY_S
            self._output.cloud.retain(topic, payload)


def tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            abstract = "\0" + address[1:] if address.startswith("@") else address
            link.sendto(message.encode(), socket.MSG_DONTWAIT, abstract)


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
