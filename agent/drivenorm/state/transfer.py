"""Moves vehicles between states: as an exported JSON profile, or straight from one to another."""

import datetime
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from drivenorm.documents import read_document
from drivenorm.engine.anomaly.kpis import KPIS, N_BINS, SIGNS
from drivenorm.engine.anomaly.table import empty_table, occupied
from drivenorm.engine.history import Coverage, Day, date_of, number_of
from drivenorm.errors import UserError
from drivenorm.names import normal_name
from drivenorm.prior import Kpi
from drivenorm.settings import Method
from drivenorm.state.database import State

MAX_FILE_SIZE = 256 * 2**20


class _Strict(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class ExportedCell(_Strict):
    """The samples of one KPI in one 1 mph bin. m2 is their sum of squared deviations."""

    bin: int = Field(ge=0, lt=N_BINS)
    kpi: Kpi
    n: int = Field(ge=1, lt=2**53)
    mean: float = Field(ge=-1e9, le=1e9)
    m2: float = Field(ge=0, le=1e30)


class ExportedDay(_Strict):
    """One day's summary, and the intervals of Unix time that it was learned from."""

    date: datetime.date
    driver: Annotated[str, AfterValidator(normal_name)] = ""
    moving_s: float = Field(0, ge=0, le=1e6)
    excess: float = Field(0, ge=0, le=1e6)
    coverage: list[tuple[float, float]]
    cells: list[ExportedCell]

    @classmethod
    def of(cls, day: Day) -> "ExportedDay":
        cells = []
        for bin_, kpi in np.argwhere(day.table["n"]).tolist():
            n, mean, m2 = day.table[bin_, kpi].tolist()
            cells.append(ExportedCell(bin=bin_, kpi=KPIS[kpi], n=n, mean=mean * SIGNS[kpi], m2=m2))
        return cls(
            date=date_of(day.number),
            driver=day.driver,
            moving_s=day.moving_s,
            excess=day.excess,
            coverage=day.coverage.intervals,
            cells=cells,
        )

    def to_day(self) -> Day:
        table, coverage = empty_table(), Coverage()
        for cell in self.cells:
            table[cell.bin, KPIS.index(cell.kpi)] = (cell.n, abs(cell.mean), cell.m2)
        for interval in self.coverage:
            coverage.add(*sorted(interval))
        return Day(
            number_of(self.date), self.driver, occupied(table), coverage, self.moving_s, self.excess
        )


class ExportedProfile(_Strict):
    """What drivenorm has learned about one vehicle."""

    format: Literal[1, 2]
    vehicle: Annotated[str, Field(min_length=1), AfterValidator(normal_name)]
    method: Method
    days: Annotated[list[ExportedDay], Field(min_length=1)]


def export_profile(vehicle: str, method: Method, days: Sequence[Day]) -> str:
    exported = [ExportedDay.of(day) for day in days]
    return ExportedProfile(
        format=2, vehicle=vehicle, method=method, days=exported
    ).model_dump_json()


def read_profile(path: Path) -> ExportedProfile:
    return read_document(
        path, ExportedProfile, max_size=MAX_FILE_SIZE, noun="profile", verb="import"
    )


def gather(sources: Sequence[State], target: State, wanted: Callable[[str], bool]) -> int:
    """Copy each wanted vehicle's days, events and place in its stream, and count the vehicles."""

    def is_wanted(topic: str) -> bool:
        return wanted(topic.rpartition("/")[2])

    known = set(target.history.vehicles())
    before = len(known)
    for source in sources:
        for vehicle in filter(wanted, source.history.vehicles()):
            if vehicle in known:
                raise UserError(f"{vehicle!r} is in two of these states: reset it in one")
            known.add(vehicle)
            target.history.restore(vehicle, source.history.stored_vehicle(vehicle))
        target.outbox.add_copies(each for each in source.outbox.copies() if is_wanted(each.topic))
        for event in source.outbox.undelivered():
            if is_wanted(event.topic):
                target.outbox.add(*event)
        for fallback in source.outbox.fallbacks():
            if wanted(fallback.vehicle):
                target.outbox.add_fallback(fallback)
    return len(known) - before
