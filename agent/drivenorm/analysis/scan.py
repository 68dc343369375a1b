"""Runs recorded BSMs through the engine, one vehicle after another or all together."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from drivenorm.bsm import Batch, Labels
from drivenorm.engine import Engine
from drivenorm.events import AnyEvent, Flag, Risk, Trip

_SLICE = 2048  # rows between looks for vehicles that have left


def scan(batches: Iterable[Batch], engine: Engine) -> Iterator[list[AnyEvent]]:
    """The events of batches that each hold one vehicle, as `SortedRows(by_vehicle=True)` gives."""
    for vehicle, own in itertools.groupby(batches, lambda b: b.sender.names[b.sender.codes[0]]):
        for batch in own:
            for driver, rows in batch.driver.runs() if batch.driver else [("", slice(None))]:
                values = batch.values[rows]
                yield engine.sign_on(vehicle, driver, lapses=False)
                yield engine.feed(Batch(values, Labels.repeat(vehicle, len(values))))
        yield engine.retire(vehicle)


def scan_together(batches: Iterable[Batch], engine: Engine) -> Iterator[list[AnyEvent]]:
    """The events of batches that are merged by time. Message time is also the engine's clock."""
    for batch in batches:
        for first in range(0, len(batch), _SLICE):
            part = batch[first : first + _SLICE]
            # The engine brings in every sender that a batch names, and these name the whole file's.
            part = replace(part, sender=part.sender.compact())
            now = float(part.t[-1])
            for rows, sign_on in _shifts(part):
                if sign_on:
                    yield engine.sign_on(*sign_on, now, lapses=False)
                yield engine.feed(part[rows], now)
            yield engine.tick(now)
            engine.status_changes(now)  # a vehicle leaves only once its silence has been noted
            while engine.evict_idle(now):
                pass
    for vehicle in engine.vehicles:
        yield engine.retire(vehicle)


def _shifts(batch: Batch) -> Iterator[tuple[slice, tuple[str, str] | None]]:
    """The rows, cut wherever a vehicle first appears or changes driver, with that sign-on."""
    if not batch.driver:
        yield slice(None), None
        return
    pairs = list(zip(batch.sender.tolist(), batch.driver.tolist(), strict=True))
    drivers: dict[str, str] = {}
    starts = []
    for row, (vehicle, driver) in enumerate(pairs):
        if drivers.get(vehicle) != driver:
            drivers[vehicle] = driver
            starts.append(row)
    for start, end in itertools.pairwise([*starts, len(batch)]):
        yield slice(start, end), pairs[start]


@dataclass(slots=True)
class Tally:
    seconds: int = 0
    judged: int = 0
    abnormal: int = 0
    flags: int = 0
    conflicts: int = 0
    windows: int = 0
    dangerous_windows: int = 0

    def add(self, event: AnyEvent) -> None:
        if isinstance(event, Trip):
            self.seconds += event.seconds
            self.judged += event.judged_s
            self.abnormal += event.abnormal_s
        elif isinstance(event, Flag):
            self.flags += event.state == "raised"
        elif isinstance(event, Risk):
            self.windows += 1
            self.dangerous_windows += event.dangerous
        else:
            self.conflicts += event.state == "raised"


@dataclass
class Summary:
    total: Tally = field(default_factory=Tally)
    vehicles: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def add(self, events: Iterable[AnyEvent]) -> None:
        for event in events:
            self.total.add(event)
            self.vehicles[event.vehicle].add(event)
