"""Why a running cloud service has no broker. It tells the dashboard through the store."""

import sqlite3
import time
from typing import Any, NamedTuple

import msgspec


class Outage(NamedTuple):
    noted_at: float
    why: str
    refused: bool  # as for a wrong password, rather than unreachable


def save(db: sqlite3.Connection, outage: Outage) -> None:
    db.execute("REPLACE INTO facts VALUES ('outage', ?)", [msgspec.json.encode(outage)])


def current(metadata: dict[str, Any], within_s: float) -> Outage | None:
    """An outage that is no longer being noted has ended, or else the service has."""
    outage: Outage | None = msgspec.json.decode(metadata.get("outage", b"null"), type=Outage | None)
    return outage if outage and abs(time.time() - outage.noted_at) <= within_s else None
