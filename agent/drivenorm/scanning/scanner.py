"""Scans files into a sink, by the quickest way that their order allows."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from drivenorm.bsm import FIELDS, Batch
from drivenorm.engine.anomaly.detector import SecondsSink
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.history import History
from drivenorm.engine.risk.model import Model
from drivenorm.engine.runner import Listener, Runner
from drivenorm.formats.files.sorting import (
    MixedVehiclesError,
    Progress,
    in_order,
    silently,
    sort_each_vehicle,
)
from drivenorm.formats.files.source import Source
from drivenorm.formats.prefetch import CORES
from drivenorm.scanning.lanes import judge_in_lanes
from drivenorm.scanning.output import Sink
from drivenorm.settings import Method
from drivenorm.state.database import State


@dataclass(frozen=True)
class Scanner:
    method: Method
    model: Model | None = None
    conflicts: bool = False
    max_vehicles: int = 1  # at once, with conflicts
    threads: int = CORES  # without

    @property
    def fields(self) -> tuple[str, ...]:
        """Those worth parsing."""
        return FIELDS if self.conflicts else PRESETS[self.method.preset].fields

    def judge(self, batches: Iterable[Batch], history: History, sink: Sink) -> None:
        if not self.conflicts:
            return judge_in_lanes(batches, self._runner, history, sink, self.threads)
        for events in self._runner(history, sink.seconds_sink(), sink.listener()).scan(batches):
            sink.take_events(events)
        return None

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
                contextlib.closing(source.batches(report, self.fields)) as batches,
            ):
                return self.judge(sort_each_vehicle(batches), history, sink)
            sink.forget()
        with in_order(
            source, self.fields, progress, "judging", by_vehicle=not self.conflicts
        ) as batches:
            return self.judge(batches, history, sink)

    def _runner(
        self, history: History, on_seconds: SecondsSink | None, listener: Listener | None
    ) -> Runner:
        return Runner(
            self.method,
            history,
            capacity=self.max_vehicles if self.conflicts else 1,
            conflicts=self.conflicts,
            model=self.model,
            on_seconds=on_seconds,
            listener=listener,
        )
