"""The engine, for a program that has its own link."""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from drivenorm.analysis.scan import feed
from drivenorm.bsm import Labels
from drivenorm.engine import Engine
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent, Status, VehicleStatus
from drivenorm.formats import native, recordings
from drivenorm.formats.faults import Faults
from drivenorm.risk.model import read_live_model
from drivenorm.settings import check_settings
from drivenorm.store.state import open_state, scratch_state


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise UserError(f"a message holds numbers and text, with `t` in Unix seconds, not {value!r}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


class Stream:
    """Judges `vehicle` and watches its neighbours, or else every sender. Use it in `with`."""

    def __init__(
        self,
        vehicle: str | None = None,
        *,
        state: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        given = check_settings(settings | {"vehicle": vehicle})
        self._has_drivers = False
        with contextlib.ExitStack() as stack:
            opening = open_state(Path(state), given) if state else scratch_state(given)
            self._state = stack.enter_context(opening)
            model = read_live_model(given.risk_model)
            self._engine = Engine.for_stream(given, self._state.history, model)
            self._opened = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._opened:
            self.save()

    @property
    def dropped(self) -> int:
        """Messages that were not judged, because `max_vehicles` were already in memory."""
        return self._engine.dropped

    def feed(self, messages: Iterable[Mapping[str, Any]]) -> list[AnyEvent]:
        """Native BSMs, each with its `sender`. If one is bad, this raises and takes none."""
        if isinstance(messages, Mapping):
            raise UserError("feed takes a list of messages, even for one")
        faults, now, events = Faults(), time.monotonic(), []
        decoded = native.decode_records(list(map(_encode, messages)), faults, "message {}".format)
        batches = list(recordings.to_batches(iter([decoded]), "", faults, "message"))
        if "" in (decoded.senders or []):
            raise UserError("each message needs a `sender`")
        if faults.examples:
            raise UserError(faults.examples[0])
        for batch in filter(len, batches):
            self._has_drivers |= batch.driver is not None
            if self._has_drivers:  # a message with none signs off, whatever it is fed with
                batch = replace(batch, driver=batch.driver or Labels.repeat("", len(batch)))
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
