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
from drivenorm.mqtt.health import CLOUD_EVERY_S, Health
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.vehicle.output import Output, daemon_name

EVERY_S = 5.0
_AFTER_EVENTS_S = 10.0  # a store checks for lost events when it hears that more were sent
# The will of a process that lost its power may arrive this long after its successor has connected.
_WILL_DELAY_S, _AGAINST_WILLS_S = 110.0, 35.0


class Reporter:
    """Reports to the local broker often, to the cloud rarely, and to both when there is news."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._next = self._cloud_at = -math.inf
        self._offline_at, self._events_sent = -math.inf, 0
        self._news: Hashable = None
        self._local_news: Hashable = None

    def is_due(self, news: Hashable, local_news: Hashable, now: float) -> bool:
        if not self._output.cloud.connected:
            self._offline_at = now
        if news != self._news:
            self._news, self._next, self._cloud_at = news, now, -math.inf
        if local_news != self._local_news:
            self._local_news, self._next = local_news, now
        return now >= self._next

    def send(self, health: Health, now: float) -> None:
        tell_systemd("WATCHDOG=1")
        self._next = now + EVERY_S
        to_cloud = now >= self._cloud_at + self._cloud_interval(health, now)
        self._output.send_health(to_json(health), to_cloud=to_cloud)
        if to_cloud:
            self._cloud_at, self._events_sent = now, health.events_sent

    def _cloud_interval(self, health: Health, now: float) -> float:
        if self._output.is_health_wanted:
            return 0.0
        if health.events_sent != self._events_sent:
            return _AFTER_EVENTS_S
        return _AGAINST_WILLS_S if now < self._offline_at + _WILL_DELAY_S else CLOUD_EVERY_S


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
        if name.startswith(("broker_", "cab_", "cloud_", "dashboard_", "notify"))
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
