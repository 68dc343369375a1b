"""Why vehicles need a look, as the dashboard lists them."""

import re
import time
from typing import NamedTuple

from drivenorm.cloud.fleet import CONDITIONS, read_agents, read_fleet
from drivenorm.cloud.store import tombstones
from drivenorm.cloud.store.database import open_store
from drivenorm.settings import Settings


class Trouble(NamedTuple):
    vehicle: str
    text: str


def read_troubles(settings: Settings) -> dict[int, Trouble]:
    """By salted hash, the most urgent first. It opens the store itself, to run in a thread."""
    with open_store(settings.state) as db:
        found = []
        for vehicle in read_fleet(db, time.time()) + read_agents(db, time.time()):
            # An open flag passes in seconds, and an impact may have had a notice of its own.
            is_told = vehicle.impact and "impact" in settings.notify_of
            if vehicle.is_urgent and vehicle.condition != "abnormal" and not is_told:
                found.append(Trouble(vehicle.name, CONDITIONS[vehicle.condition]))
            found += [Trouble(vehicle.name, str(fault)) for fault in vehicle.faults]
        # A count that grows is still the same trouble.
        marks = (("trouble", name, re.sub(r"[\d,]", "", text)) for name, text in found)
        return dict(zip(tombstones.keys(db, marks), found, strict=True))
