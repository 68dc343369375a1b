"""The report: one HTML file about a period, from a store or from recordings."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.places import Places
from drivenorm.cloud.store.queries import Scope
from drivenorm.engine.anomaly.limits import RollingDays
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.anomaly.table import empty_table, merged
from drivenorm.kernels.structs import Floats
from drivenorm.physics import MPH
from drivenorm.settings import SPEED_UNITS, Settings
from drivenorm.state.database import State
from drivenorm.web.figures import ROUND_SPEEDS, Figures, figures_and_chart
from drivenorm.web.graphics.charts import limits_chart
from drivenorm.web.graphics.maps import Map
from drivenorm.web.pages import Templates

TITLES = ("Braking", "Accelerating", "Turning")
MAX_ROWS, MAX_EVENTS, MAX_PLACES, MAX_LIMIT_CHARTS = 5000, 12, 10, 12
_TOP_MPH = 80


class LimitCurves(NamedTuple):
    name: str
    samples: float
    by_speed: Floats  # by mph and title; NaN where it has not driven


def _curves_in(state: State) -> tuple[list[LimitCurves], Floats]:
    """Each driver's limits for sustained flags, or the paper's; and the population's."""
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
            found.append(LimitCurves(name, samples.sum(), limits))
    return found, _by_title(preset.baseline(pooled, method))


def _by_title(limits: Floats) -> Floats:
    accelerating, braking, right, left = limits[:_TOP_MPH, :4].T
    return np.column_stack([braking, accelerating, np.fmax(right, left)])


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

    fleet, chart = figures_and_chart(db, scope, settings)
    metadata = queries.metadata(db)
    skipped = {
        name.removeprefix("skipped: "): n
        for name, n in metadata.items()
        if name.startswith("skipped")
    }
    return Templates(settings.time_zone, settings.speed_unit).render(
        "report",
        scope=scope,
        fleet=fleet,
        period_chart=chart,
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
    own, population = _curves_in(state)
    bins = [int(speed * (SPEED_UNITS[unit] / MPH)) for speed in ROUND_SPEEDS[unit]]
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
        "speeds": ROUND_SPEEDS[unit],
        "rows": [
            (name, limits[bins, :].T.ravel())
            for name, limits in [
                ("Population", population),
                *((e.name, e.by_speed) for e in own[:MAX_ROWS]),
            ]
        ],
    }
