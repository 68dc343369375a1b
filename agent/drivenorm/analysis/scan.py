"""Runs recorded BSMs through the engine, one vehicle after another."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from drivenorm.bsm import Batch, Labels
from drivenorm.engine import Engine
from drivenorm.events import AnyEvent, Flag, Trip


def scan(batches: Iterable[Batch], engine: Engine) -> Iterator[list[AnyEvent]]:
    """The events of batches that each hold one vehicle, as `SortedRows(by_vehicle=True)` gives."""
    for vehicle, own in itertools.groupby(batches, lambda b: b.sender.names[b.sender.codes[0]]):
        for batch in own:
            for driver, rows in batch.driver.runs() if batch.driver else [("", slice(None))]:
                values = batch.values[rows]
                yield engine.sign_on(vehicle, driver, lapses=False)
                yield engine.feed(Batch(values, Labels.repeat(vehicle, len(values))))
        yield engine.retire(vehicle)


@dataclass(slots=True)
class Tally:
    seconds: int = 0
    judged: int = 0
    abnormal: int = 0
    flags: int = 0

    def add(self, event: AnyEvent) -> None:
        if isinstance(event, Trip):
            self.seconds += event.seconds
            self.judged += event.judged_s
            self.abnormal += event.abnormal_s
        elif isinstance(event, Flag):
            self.flags += event.state == "raised"


@dataclass
class Summary:
    total: Tally = field(default_factory=Tally)
    vehicles: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def add(self, events: Iterable[AnyEvent]) -> None:
        for event in events:
            self.total.add(event)
            self.vehicles[event.vehicle].add(event)
