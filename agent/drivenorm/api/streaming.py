"""The engine, for a program that has its own link."""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from drivenorm.analysis.scan import feed
from drivenorm.engine import Engine
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent, Status, VehicleStatus
from drivenorm.formats import native, recordings
from drivenorm.formats.faults import Faults
from drivenorm.risk.model import read_live_model
from drivenorm.settings import check_settings
from drivenorm.store.state import open_state, scratch_state

_encode = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode  # numpy's


class Stream:
    """Judges `vehicle` and watches its neighbours, or else every sender. Use it in `with`."""

    def __init__(
        self,
        vehicle: str | None = None,
        *,
        state: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        self._settings, self._folder = check_settings(settings | {"vehicle": vehicle}), state

    def __enter__(self) -> Self:
        settings, host = self._settings, self._settings.vehicle
        with contextlib.ExitStack() as stack:
            opening = (
                open_state(Path(self._folder), settings)
                if self._folder
                else scratch_state(settings)
            )
            self._state = stack.enter_context(opening)
            self._engine = Engine(
                settings,
                self._state.history,
                host=host,
                capacity=1 if host else settings.max_vehicles,
                conflicts=bool(host) and settings.conflicts,
                model=read_live_model(settings.risk_model),
            )
            self._opened = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._opened:
            self.save()

    def feed(self, messages: Iterable[Mapping[str, Any]]) -> list[AnyEvent]:
        """Native BSMs, each with its `sender`. If one is bad, this raises and takes none."""
        faults, now, events = Faults(), time.monotonic(), []
        decoded = native.decode_records(list(map(_encode, messages)), faults, "message {}".format)
        batches = list(recordings.to_batches(iter([decoded]), "", faults, "message"))
        if "" in (decoded.senders or []):
            raise UserError("each message needs a `sender`")
        if faults.examples:
            raise UserError(faults.examples[0])
        for batch in filter(len, batches):
            for found in feed(batch, self._engine, now):
                events += found
        return events

    def tick(self) -> list[AnyEvent]:
        """Call it every second of a live feed, so that flags clear and trips end in silence."""
        events = self._engine.tick(now := time.monotonic())
        self._engine.status_changes(now)
        self._engine.evict_idle(now)
        return events

    def status(self, vehicle: str) -> VehicleStatus:
        if vehicle not in self._engine.vehicles:
            return VehicleStatus(vehicle, Status.NO_DATA)
        self._engine.status_changes(time.monotonic())
        return self._engine.status(vehicle)

    def finish(self) -> list[AnyEvent]:
        """The input has ended: clear what is open, and end the trips."""
        return [
            event for vehicle in self._engine.vehicles for event in self._engine.retire(vehicle)
        ]

    def save(self) -> None:
        """Keep what has been learned so far. Leaving `with` does so too."""
        for vehicle in self._engine.vehicles:
            self._engine.save(vehicle)
        self._state.commit()
