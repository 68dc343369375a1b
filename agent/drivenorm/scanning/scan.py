"""Runs recorded BSMs through the engine, one vehicle after another or all together."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.engine.runner import Engine
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent

_SLICE = 2048  # rows between looks for vehicles that have left


def scan(batches: Iterable[Batch], engine: Engine) -> Iterator[list[AnyEvent]]:
    """The events of batches that each hold one vehicle, as `SortedRows(by_vehicle=True)` gives."""
    for vehicle, own in itertools.groupby(batches, lambda batch: batch.sender.first):
        for batch in own:
            yield from feed(batch, engine)
        yield engine.retire(vehicle)


def scan_together(batches: Iterable[Batch], engine: Engine) -> Iterator[list[AnyEvent]]:
    """The events of batches that are merged by time. Message time is also the engine's clock."""
    for batch in batches:
        for first in range(0, len(batch), _SLICE):
            part = batch[first : first + _SLICE]
            now = float(part.t[-1])
            yield from feed(part, engine, now)
            if engine.dropped:
                raise UserError("too many vehicles drive at once: raise the setting max_vehicles")
            yield engine.tick(now)
            engine.status_changes(now)  # a vehicle leaves only once its silence has been noted
            while engine.evict_idle(now):
                pass
    for vehicle in engine.vehicles:
        yield engine.retire(vehicle)


def feed(batch: Batch, engine: Engine, now: float = 0.0) -> Iterator[list[AnyEvent]]:
    """Feed the rows, and sign a driver on wherever a vehicle first appears or changes driver."""
    if not batch.driver:
        yield engine.feed(batch, now)
        return
    order = np.argsort(batch.sender.codes, kind="stable")
    senders, drivers = batch.sender.codes[order], batch.driver.codes[order]
    starts = np.sort(order[np.append(True, (np.diff(senders) != 0) | (np.diff(drivers) != 0))])
    for start, end in itertools.pairwise([*starts.tolist(), len(batch)]):
        vehicle, driver = batch.sender[start:].first, batch.driver[start:].first
        yield engine.sign_on(vehicle, driver, now, lapses=False)
        yield engine.feed(batch[start:end], now)
