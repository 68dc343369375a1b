"""What a scan prints: its events, its seconds, and a summary of them."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from drivenorm.engine.advice import Problem, problems_of
from drivenorm.engine.anomaly.detector import SecondsSink
from drivenorm.engine.anomaly.kpis import KPIS, SIGNS
from drivenorm.engine.runner import Listener
from drivenorm.events import AnyEvent, Conflict, Flag, Risk, Trip, VehicleStatus, to_json_lines
from drivenorm.formats.tables.writer import to_csv
from drivenorm.kernels.structs import Records

_SAME_ENCOUNTER_S = 5.0  # as in the event store, whose totals must agree with a scan's


class _Side(NamedTuple):
    """One vehicle's episode of a conflict."""

    start: float
    reach: float  # the other's episode is of the same encounter if it starts by then
    vehicle: str


def _count_encounters(sides: Iterable[_Side]) -> int:
    """Episodes of one pair are one encounter if they overlap, directly or through a third."""
    count = 0
    current: list[list[_Side]] = []  # the encounters that a later episode could still join
    for side in sorted(sides):
        joined, apart = [side], []
        for encounter in current:
            lasting = [each for each in encounter if each.reach >= side.start]
            if any(each.vehicle != side.vehicle for each in lasting):
                joined += lasting
                count -= 1
            elif lasting:
                apart.append(lasting)
        current = [*apart, joined]
        count += 1
    return count


@dataclass
class Summary(Listener):
    _counts: Counter[str] = field(default_factory=Counter)
    _pairs: dict[str, dict[tuple[str, str], _Side]] = field(default_factory=dict)
    judged_s: dict[str, int] = field(default_factory=dict)  # by vehicle
    fault_s: Counter[str] = field(default_factory=Counter)
    unjudged_s: Counter[str] = field(default_factory=Counter)
    problems: dict[Problem, set[str]] = field(default_factory=dict)  # the vehicles that had each

    @property
    def counts(self) -> Counter[str]:
        """An encounter that both vehicles report is one conflict."""
        paired = sum(_count_encounters(sides.values()) for sides in self._pairs.values())
        return self._counts + Counter(conflicts=paired)

    def status_changed(self, status: VehicleStatus) -> None:
        for problem in problems_of(status):
            self.problems.setdefault(problem, set()).add(status.vehicle)

    def add(self, events: Iterable[AnyEvent]) -> None:
        counts = self._counts
        for event in events:
            if isinstance(event, Flag):
                counts["flags"] += event.state == "raised"
            elif isinstance(event, Trip):
                counts.update(
                    seconds=event.seconds, judged=event.judged_s, abnormal=event.abnormal_s
                )
                self.judged_s[event.vehicle] = self.judged_s.get(event.vehicle, 0) + event.judged_s
                self.fault_s[event.vehicle] += event.fault_s or 0
                self.unjudged_s[event.vehicle] += event.seconds - event.judged_s
            elif isinstance(event, Risk):
                counts.update(windows=1, dangerous=event.dangerous)
            elif isinstance(event, Conflict) and event.pair:
                end = event.t if event.state == "cleared" else event.start
                side = _Side(event.start, max(end, event.start + _SAME_ENCOUNTER_S), event.vehicle)
                sides, key = (
                    self._pairs.setdefault(event.pair, {}),
                    (event.vehicle, event.episode_id),
                )
                sides[key] = max(side, sides.get(key, side))
            elif isinstance(event, Conflict):
                counts["conflicts"] += event.state == "raised"

    def merge(self, other: "Summary") -> None:
        """Add a summary that has none of this one's vehicles."""
        self._counts += other._counts
        for pair, sides in other._pairs.items():
            self._pairs.setdefault(pair, {}).update(sides)
        self.judged_s |= other.judged_s
        self.fault_s += other.fault_s
        self.unjudged_s += other.unjudged_s
        for problem, vehicles in other.problems.items():
            self.problems.setdefault(problem, set()).update(vehicles)


def seconds_frame(owners: list[tuple[str, str]], seconds: Records) -> pl.DataFrame:
    """A KPI's column has the second's most extreme value of that sign, or null if it had none."""
    extremes = np.where(seconds["extremes"] > 0, seconds["extremes"] * SIGNS, np.nan)
    pose = seconds["pose"]
    is_placed = abs(pose["lat"]) + abs(pose["lon"]) > 0
    verdicts = pl.Series(["not_judged", "normal", "abnormal"])
    columns: dict[str, Any] = {
        "vehicle": pl.Series([vehicle for vehicle, _ in owners], dtype=pl.String),
        "t": seconds["start"].astype(np.int64),
        "speed": seconds["speed"].copy(),
        **{kpi: extremes[:, place].round(4) for place, kpi in enumerate(KPIS)},
        "outliers": seconds["outliers"].copy(),
        "sensor_fault": seconds["fault"].copy(),
        "verdict": verdicts.gather(np.where(seconds["abnormal"], 2, seconds["judged"])),
        **{name: np.where(is_placed, pose[name], np.nan) for name in ("lat", "lon", "heading")},
        "driver": pl.Series([driver or None for _, driver in owners], dtype=pl.String),
    }
    return pl.DataFrame(columns, nan_to_null=True)


class SecondsWriter:
    """Writes seconds to a CSV file as they are finished."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._started = False

    def __call__(self, owners: list[tuple[str, str]], seconds: Records) -> None:
        self._file.write(to_csv(seconds_frame(owners, seconds), header=not self._started))
        self._started = True


def _spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(16 * 2**20)


class Sink(Protocol):
    def take_events(self, events: list[AnyEvent]) -> None: ...
    def seconds_sink(self) -> SecondsSink | None: ...
    def listener(self) -> Listener | None: ...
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

    def listener(self) -> Listener:
        return self.summary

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
