"""The retained message in which a daemon describes itself, and when that is sent."""

import contextlib
import hashlib
import math
import shutil
from collections.abc import Callable, Hashable
from pathlib import Path

import msgspec

from drivenorm import __version__
from drivenorm.events import Status, to_json
from drivenorm.links.publisher import Publisher
from drivenorm.settings import Settings

LAST_WILL = b'{"online":false}'
EVERY_S, CLOUD_EVERY_S = 5.0, 900.0


class Health(msgspec.Struct, kw_only=True):
    online: bool
    release: str = __version__
    settings: str = ""  # a hash
    received: int = 0
    rejected: int = 0
    rejected_by_reason: dict[str, int] = {}
    skipped: int = 0
    dropped: int = 0
    last_bsm_age_s: float | None = None
    status: Status | None = None  # these four are the host's
    progress: float | None = None
    standing: bool | None = None
    sensor_fault: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    vehicles: int = 0
    flagged_neighbours: int = 0
    outbox: int = 0
    outbox_full: bool = False
    events_lost: int = 0
    cloud_connected: bool = False
    storage_fault: str | None = None
    damaged_states: int = 0
    free_disk_mb: int | None = None
    clock_synchronised: bool | None = None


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
