"""What a scan prints: its events, its seconds, and a summary of them."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any, Protocol

import numpy as np
import polars as pl

from drivenorm.engine.anomaly.detector import SecondsSink
from drivenorm.engine.anomaly.kpis import KPIS, SIGNS
from drivenorm.events import AnyEvent, Conflict, Flag, Risk, Trip, to_json_lines
from drivenorm.formats.tables.writer import to_csv
from drivenorm.kernels.structs import Records


@dataclass
class Summary:
    counts: Counter[str] = field(default_factory=Counter)
    judged_s: dict[str, int] = field(default_factory=dict)  # by vehicle

    def add(self, events: Iterable[AnyEvent]) -> None:
        counts = self.counts
        for event in events:
            if isinstance(event, Flag):
                counts["flags"] += event.state == "raised"
            elif isinstance(event, Trip):
                counts.update(
                    seconds=event.seconds, judged=event.judged_s, abnormal=event.abnormal_s
                )
                self.judged_s[event.vehicle] = self.judged_s.get(event.vehicle, 0) + event.judged_s
            elif isinstance(event, Risk):
                counts.update(windows=1, dangerous=event.dangerous)
            elif isinstance(event, Conflict):
                counts["conflicts"] += event.state == "raised"

    def merge(self, other: "Summary") -> None:
        """`other` is of other vehicles."""
        self.counts += other.counts
        self.judged_s |= other.judged_s


def seconds_frame(vehicles: list[str], seconds: Records) -> pl.DataFrame:
    """A KPI's column has the second's most extreme value of that sign, or null if it had none."""
    extremes = np.where(seconds["extremes"] > 0, seconds["extremes"] * SIGNS, np.nan)
    verdicts = pl.Series(["not_judged", "normal", "abnormal"])
    columns: dict[str, Any] = {
        "vehicle": pl.Series(vehicles, dtype=pl.String),
        "t": seconds["start"].astype(np.int64),
        "speed": seconds["speed"].copy(),
        **{kpi: extremes[:, place].round(4) for place, kpi in enumerate(KPIS)},
        "outliers": seconds["outliers"].copy(),
        "sensor_fault": seconds["fault"].copy(),
        "verdict": verdicts.gather(np.where(seconds["abnormal"], 2, seconds["judged"])),
    }
    return pl.DataFrame(columns, nan_to_null=True)


class SecondsWriter:
    """Writes seconds to a CSV file as they are finished."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._started = False

    def __call__(self, vehicles: list[str], seconds: Records) -> None:
        self._file.write(to_csv(seconds_frame(vehicles, seconds), header=not self._started))
        self._started = True


def _spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(16 * 2**20)


class Sink(Protocol):
    def take_events(self, events: list[AnyEvent]) -> None: ...
    def seconds_sink(self) -> SecondsSink | None: ...
    def forget(self) -> None:
        """The scan starts again."""


@dataclass
class Output:
    """Holds events and seconds, as they will be written, until the scan cannot start again."""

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
