"""The retained message in which a daemon describes itself. docs/messages.md has its fields."""

import msgspec

from drivenorm import __version__
from drivenorm.events import Status

LAST_WILL = b'{"online":false}'
CLOUD_EVERY_S = 900.0  # a daemon reports to the cloud at least this often


class Health(msgspec.Struct, kw_only=True):
    online: bool
    release: str = __version__
    settings: str = ""  # a hash of them
    received: int = 0
    rejected: int = 0
    rejected_by_reason: dict[str, int] = {}
    skipped: int = 0
    dropped: int = 0
    last_bsm_age_s: float | None = None
    status: Status | None = None  # this and the next seven describe the host vehicle
    progress: float | None = None
    standing: bool | None = None
    sensor_fault: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    reason: str | msgspec.UnsetType = msgspec.UNSET
    unwatched: bool | msgspec.UnsetType = msgspec.UNSET
    clock_steps: int | msgspec.UnsetType = msgspec.UNSET
    advice: list[str] | msgspec.UnsetType = msgspec.UNSET
    vehicles: int = 0
    flagged_neighbours: int = 0
    outbox: int = 0
    outbox_full: bool = False
    events_lost: int = 0
    events_sent: int = 0  # in the life of its state; a change makes a store ask for a manifest
    events_refused: int = 0
    refusal: str | None = None  # the cause of the latest of those
    cloud_connected: bool = False
    storage_fault: str | None = None
    recording_fault: str | msgspec.UnsetType = msgspec.UNSET
    damaged_states: int = 0
    free_disk_mb: int | None = None
    clock_synchronised: bool | None = None
