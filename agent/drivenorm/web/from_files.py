"""Puts a scan's events in an event store, so that one report serves both files and fleets."""

import sqlite3
import time

from drivenorm.cloud.store import writes
from drivenorm.events import AnyEvent, to_json


class StoreSink:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def take_events(self, events: list[AnyEvent]) -> None:
        for event in events:
            if getattr(event, "state", None) != "raised":  # a scan always sends the clear too
                writes.add_event(self._db, event.vehicle, to_json(event), time.time())

    def seconds_sink(self) -> None:
        return None

    def forget(self) -> None:
        self._db.rollback()
