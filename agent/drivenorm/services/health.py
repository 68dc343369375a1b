"""The retained message in which a daemon describes itself."""

import msgspec

from drivenorm import __version__
from drivenorm.events import Status
from drivenorm.settings import Settings


def daemon_name(settings: Settings) -> str:
    shard = settings.shard
    return settings.vehicle or (f"fleet-{shard.number}-of-{shard.of}" if shard else "fleet")


class Health(msgspec.Struct, kw_only=True):
    online: bool
    release: str = __version__
    received: int = 0
    rejected: int = 0
    rejected_by_reason: dict[str, int] = {}
    skipped: int = 0
    dropped: int = 0
    last_bsm_age_s: float | None = None
    status: Status | None = None  # the host's
    progress: float | None = None
    sensor_fault: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    vehicles: int = 0
    flagged_neighbours: int = 0
    outbox: int = 0
    cloud_connected: bool = False


LAST_WILL = b'{"online":false}'
