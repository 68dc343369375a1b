"""A period's figures and charts, for the report and the dashboard's overview."""

import sqlite3
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from markupsafe import Markup

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.places import Places
from drivenorm.cloud.store.queries import Scope
from drivenorm.engine.anomaly.kpis import MPH
from drivenorm.engine.anomaly.limits import RollingDays
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.anomaly.table import empty_table, merged
from drivenorm.kernels.structs import Floats
from drivenorm.scanning.evaluate import Estimate, rate
from drivenorm.settings import SPEED_UNITS, Settings
from drivenorm.state.database import State
from drivenorm.web import periods
from drivenorm.web.charts import daily_chart, limits_chart
from drivenorm.web.maps import Map
from drivenorm.web.pages import Pages

TITLES = ("Braking", "Accelerating", "Turning")
_TOP_MPH = 80


class Limits(NamedTuple):
    name: str
    samples: float
    by_speed: Floats  # by mph and title; NaN where it has not driven


def limits_in(state: State) -> tuple[list[Limits], Floats]:
    """Those of everyday driving: the ones behind sustained flags, or the paper's."""
    method, found, pooled = state.method, [], empty_table()
    preset = PRESETS[method.preset]
    for vehicle, _, _, drivers in state.history.summaries():
        days = state.history.days(vehicle)
        pooled = merged([pooled, *(day.table for day in days)])
        for driver in drivers or [""]:
            own = [day for day in days if day.driver == driver]
            others = [day for day in days if day.driver != driver]
            limits = _by_title(preset.limits(RollingDays(own, others), method).everyday)
            samples = merged(day.table for day in own)["n"].sum(axis=1)
            limits[samples[:_TOP_MPH] == 0] = np.nan
            name = f"Driver {driver} in vehicle {vehicle}" if driver else f"Vehicle {vehicle}"
            found.append(Limits(name, samples.sum(), limits))
    return found, _by_title(preset.baseline(pooled, method))


def _by_title(limits: Floats) -> Floats:
    return np.column_stack([limits[:, 1], limits[:, 0], np.fmax(limits[:, 2], limits[:, 3])])[
        :_TOP_MPH
    ]


MAX_ROWS, MAX_EVENTS, MAX_PLACES, MAX_LIMIT_CHARTS = 5000, 12, 10, 12
_SHOWN_SPEEDS = {"mph": (15, 30, 45, 60), "km/h": (25, 50, 75, 100)}


@dataclass(frozen=True)
class Figures:
    """The hours and flag rate of one driver, one vehicle or the fleet."""

    name: str
    totals: Counter[str]
    min_hours: float

    @property
    def hours(self) -> float:
        return self.totals["seconds"] / 3600

    @property
    def counted(self) -> int:
        """The flags in the rate: those that are confirmed, or not yet reviewed."""
        return self.totals["unreviewed"] + self.totals["confirmed"]

    @property
    def per_hour(self) -> Estimate | None:
        """Flags per judged hour. Hours that were not judged could not raise a flag."""
        judged = self.totals["judged"] / 3600
        return rate(self.counted, judged) if judged and judged >= self.min_hours else None

    def share(self, amount: str) -> float:
        return self.totals[amount] / self.totals["seconds"] if self.totals["seconds"] else 0.0


def fleet_figures(db: sqlite3.Connection, scope: Scope, min_hours: float) -> Figures:
    return Figures("", queries.totals(db, scope).get("", Counter()), min_hours)


def period_chart(db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> Markup:
    days = []
    for first, start, end in periods.steps(scope.start, scope.end, zone):
        figures = fleet_figures(db, replace(scope, start=start, end=end), 0)
        days.append((first, round(figures.hours, 3), figures.totals["flag"]))
    return daily_chart(tuple(days))


class Recording(NamedTuple):
    """The files that a report is made from, and what scanning them gave beside the events."""

    files: list[Path]
    state: State
    faults: Mapping[str, int]
    has_conflicts: bool


def write_report(
    db: sqlite3.Connection, scope: Scope, settings: Settings, recording: Recording | None = None
) -> str:
    """The report's HTML."""

    def figures(by: Literal["vehicle", "driver"]) -> list[Figures]:
        totals = sorted(queries.totals(db, scope, by).items())
        return [Figures(name, own, settings.min_hours) for name, own in totals if name]

    metadata = queries.metadata(db)
    skipped = {
        name.removeprefix("skipped: "): n
        for name, n in metadata.items()
        if name.startswith("skipped")
    }
    return Pages(settings.time_zone, settings.speed_unit).render(
        "report",
        scope=scope,
        fleet=fleet_figures(db, scope, settings.min_hours),
        period_chart=period_chart(db, scope, settings.time_zone),
        drivers=figures("driver"),
        vehicles=figures("vehicle"),
        sources=[path.name or str(path) for path in recording.files] if recording else [],
        settings=settings,
        has_conflicts=not recording or recording.has_conflicts,
        max_rows=MAX_ROWS,
        worst=list(queries.episodes(db, scope, "worst", limit=MAX_EVENTS)),
        limits=_limits(recording.state, settings.speed_unit) if recording else None,
        faults=recording.faults if recording else skipped,
        is_simulated="simulated" in metadata,
        unsynchronised=metadata.get("unsynchronised", 0),
        **_places(db, scope, settings.time_zone),
    )


def _places(db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> dict[str, Any]:
    """The worst places, each with its worst event."""
    places = Places(db, scope, zone)
    worst = list(places.ranked(limit=MAX_PLACES))
    return {
        "place_count": len(places),
        "view": Map.around(place.position for place in worst) if worst else None,
        "places": [
            (place, episode)
            for place in worst
            for episode in queries.episodes_among(db, list(places.positions(place)), limit=1)
        ],
    }


def _limits(state: State, unit: str) -> dict[str, Any]:
    own, population = limits_in(state)
    bins = [int(speed * (SPEED_UNITS[unit] / MPH)) for speed in _SHOWN_SPEEDS[unit]]
    busiest = sorted(own, key=lambda limits: -limits.samples)
    return {
        "uses_prior": PRESETS[state.method.preset].uses_prior,
        "everyone": limits_chart(
            [each.by_speed for each in busiest[:100]], population, TITLES, unit
        ),
        "charts": [
            (each.name, limits_chart([each.by_speed], population, TITLES, unit))
            for each in busiest[:MAX_LIMIT_CHARTS]
        ],
        "count": len(own),
        "titles": TITLES,
        "speeds": _SHOWN_SPEEDS[unit],
        "rows": [
            (name, limits[bins, :].T.ravel())
            for name, limits in [
                ("Population", population),
                *((e.name, e.by_speed) for e in own[:MAX_ROWS]),
            ]
        ],
    }
