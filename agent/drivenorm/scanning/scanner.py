"""Scans files into a sink, by the quickest way that their order allows."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from drivenorm.bsm import FIELDS, Batch
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.history import History
from drivenorm.engine.risk.model import Model
from drivenorm.engine.runner import Runner
from drivenorm.formats.files.sorting import (
    MixedVehiclesError,
    Progress,
    in_order,
    silently,
    sort_each_vehicle,
)
from drivenorm.formats.files.source import Source
from drivenorm.formats.prefetch import prefetched
from drivenorm.scanning.output import Sink
from drivenorm.settings import Method
from drivenorm.state.database import State

_BATCHES_AHEAD = 12  # vehicles differ in how much judging they take


@dataclass(frozen=True)
class Scanner:
    method: Method
    model: Model | None = None
    conflicts: bool = False
    max_vehicles: int = 1  # at once, with conflicts

    @property
    def fields(self) -> tuple[str, ...]:
        """Those worth parsing."""
        return FIELDS if self.conflicts else PRESETS[self.method.preset].fields

    def judge(self, batches: Iterable[Batch], history: History, sink: Sink) -> None:
        runner = Runner(
            self.method,
            history,
            capacity=self.max_vehicles if self.conflicts else 1,
            conflicts=self.conflicts,
            model=self.model,
            on_seconds=sink.seconds_sink(),
            listener=sink.listener(),
        )
        for events in runner.scan(batches):
            sink.take_events(events)

    def run(
        self,
        source: Source,
        state: State,
        history: History,
        sink: Sink,
        progress: Progress = silently,
    ) -> None:
        """Archives keep each vehicle's rows together, so that is tried first: it needs no sorting
        of the whole, and reads on while it judges."""
        if not self.conflicts and source.can_be_read_again:
            with (
                contextlib.suppress(MixedVehiclesError),
                state.tentatively(),
                progress("scanning") as report,
                prefetched(
                    sort_each_vehicle, source.batches(report, self.fields), _BATCHES_AHEAD
                ) as batches,
            ):
                return self.judge(batches, history, sink)
            sink.forget()
        with in_order(
            source, self.fields, progress, "judging", by_vehicle=not self.conflicts
        ) as batches:
            return self.judge(batches, history, sink)
