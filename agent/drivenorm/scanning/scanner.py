"""Scans files into a sink, by the quickest way that their order allows."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import IO, Protocol

from drivenorm.bsm import FIELDS, MOTION_FIELDS
from drivenorm.engine.anomaly.detector import SecondsSink
from drivenorm.engine.history import History
from drivenorm.engine.risk.model import Model
from drivenorm.engine.runner import Engine
from drivenorm.events import AnyEvent, to_json_lines
from drivenorm.formats.files.sorting import (
    MixedVehiclesError,
    Progress,
    by_runs,
    in_order,
    silently,
)
from drivenorm.formats.files.source import Source
from drivenorm.formats.prefetch import made_ahead
from drivenorm.scanning.scan import scan, scan_together
from drivenorm.scanning.seconds import SecondsWriter
from drivenorm.scanning.summary import Summary
from drivenorm.settings import Method
from drivenorm.state.database import State

_IN_MEMORY = 16 * 2**20
_BATCHES_AHEAD = 12  # vehicles differ in how much judging they take
_PAPER_FIELDS = ("t", "speed", "ax", "ay")


def _spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(_IN_MEMORY)


class Sink(Protocol):
    def take_events(self, events: list[AnyEvent]) -> None: ...
    def seconds_sink(self) -> SecondsSink | None: ...
    def forget(self) -> None:
        """The scan starts again."""


@dataclass
class Output:
    """Holds events and seconds, as they will be written, until the scan is known to stand."""

    wants_seconds: bool
    summary: Summary = field(default_factory=Summary)
    events: IO[bytes] = field(default_factory=_spool)
    seconds: IO[bytes] = field(default_factory=_spool)

    def take_events(self, events: list[AnyEvent]) -> None:
        self.events.write(to_json_lines(events))
        self.summary.add(events)

    def seconds_sink(self) -> SecondsSink | None:
        return SecondsWriter(self.seconds) if self.wants_seconds else None

    def forget(self) -> None:
        self.summary = Summary()
        for file in (self.events, self.seconds):
            file.seek(0)
            file.truncate()

    def deliver(self, events: IO[bytes], seconds: IO[bytes] | None) -> None:
        """The events go last, since whoever reads them may close the pipe."""
        for held, file in ((self.seconds, seconds), (self.events, events)):
            with held:
                if file:
                    held.seek(0)
                    shutil.copyfileobj(held, file, 2**20)
                    file.flush()


@dataclass(frozen=True)
class Scanner:
    method: Method
    model: Model | None = None
    conflicts: bool = False
    max_vehicles: int = 1  # at once, with conflicts

    @property
    def fields(self) -> tuple[str, ...]:
        """Those worth parsing."""
        if self.conflicts:
            return FIELDS
        return _PAPER_FIELDS if self.method.preset == "paper" else MOTION_FIELDS

    def engine(self, history: History, sink: Sink) -> Engine:
        return Engine(
            self.method,
            history,
            capacity=self.max_vehicles if self.conflicts else 1,
            conflicts=self.conflicts,
            model=self.model,
            on_seconds=sink.seconds_sink(),
        )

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
                made_ahead(by_runs, source.batches(report, self.fields), _BATCHES_AHEAD) as batches,
            ):
                return _drain(scan(batches, self.engine(history, sink)), sink.take_events)
            sink.forget()
        with in_order(
            source, self.fields, progress, "judging", by_vehicle=not self.conflicts
        ) as batches:
            judge = scan_together if self.conflicts else scan
            return _drain(judge(batches, self.engine(history, sink)), sink.take_events)


def _drain(found: Iterable[list[AnyEvent]], take: Callable[[list[AnyEvent]], None]) -> None:
    for events in found:
        take(events)
