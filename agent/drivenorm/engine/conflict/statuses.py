"""Adds to the detector's statuses why conflicts are watched in part or not at all."""

from msgspec.structs import replace

from drivenorm.events import Status, VehicleStatus


def hindered(status: VehicleStatus, hindrance: str | None) -> VehicleStatus:
    """A copy that names the hindrance, unless the detector has given a reason."""
    hindrance = None if status.status == Status.NO_DATA else hindrance
    return replace(status, reason=status.reason or hindrance, unwatched=hindrance == "no_position")


class Statuses:
    """Remembers each host's status, to report it again when only its hindrance has changed."""

    def __init__(self) -> None:
        self._live: dict[int, VehicleStatus] = {}  # by slot, all but those with no data
        self._hindrances: dict[int, str] = {}

    def update(
        self, statuses: dict[int, VehicleStatus], hindrances: dict[int, str]
    ) -> list[VehicleStatus]:
        """Take new statuses and all of the present hindrances, and give what is to be reported."""
        changed = sorted({slot for slot, _ in hindrances.items() ^ self._hindrances.items()})
        due = {slot: self._live[slot] for slot in changed if slot in self._live} | statuses
        self._hindrances = hindrances
        for slot, status in statuses.items():
            self._live[slot] = status
            if status.status == Status.NO_DATA:
                del self._live[slot]
        return [hindered(status, hindrances.get(slot)) for slot, status in due.items()]
