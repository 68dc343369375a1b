"""Gathers what the report says about a period."""

import sqlite3
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal
from zoneinfo import ZoneInfo

from markupsafe import Markup

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Scope
from drivenorm.settings import Settings
from drivenorm.state.database import State
from drivenorm.web import periods
from drivenorm.web.charts import daily_chart, limits_chart
from drivenorm.web.limits import TITLES, limits_in
from drivenorm.web.pages import Pages
from drivenorm.web.rates import Figures

MOST_ROWS, MOST_EVENTS, MOST_LIMIT_CHARTS = 5000, 12, 12
_SHOWN_MPH = (15, 30, 45, 60)


def fleet_figures(db: sqlite3.Connection, scope: Scope, least_hours: float) -> Figures:
    return Figures("", queries.totals(db, scope).get("", Counter()), least_hours)


def course_chart(db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> Markup:
    days = []
    for first, start, end in periods.steps(scope.start, scope.end, zone):
        figures = fleet_figures(db, replace(scope, start=start, end=end), 0)
        days.append((first, round(figures.hours, 3), figures.totals["flag"]))
    return daily_chart(tuple(days))


def write_report(
    db: sqlite3.Connection,
    scope: Scope,
    settings: Settings,
    *,
    state: State | None = None,
    faults: Mapping[str, int] | None = None,
    has_conflicts: bool = True,
) -> str:
    """`state` and `faults` are those of a scan, if the events come from files."""

    def figures(by: Literal["vehicle", "driver"]) -> list[Figures]:
        totals = sorted(queries.totals(db, scope, by).items())
        return [Figures(name, own, settings.min_hours) for name, own in totals if name]

    facts = queries.facts(db)
    skipped = {
        name.removeprefix("skipped: "): n for name, n in facts.items() if name.startswith("skipped")
    }
    return Pages(settings.time_zone).render(
        "report",
        scope=scope,
        fleet=fleet_figures(db, scope, settings.min_hours),
        course=course_chart(db, scope, settings.time_zone),
        drivers=figures("driver"),
        vehicles=figures("vehicle"),
        has_conflicts=has_conflicts,
        most_rows=MOST_ROWS,
        worst=list(queries.episodes(db, scope, "worst", limit=MOST_EVENTS)),
        limits=_limits(state) if state else None,
        faults=faults if state else skipped,
        unsynchronised=facts.get("unsynchronised", 0),
    )


def _limits(state: State) -> dict[str, Any]:
    own, population = limits_in(state)
    busiest = sorted(own, key=lambda limits: -limits.samples)
    return {
        "is_paper": state.method.preset == "paper",
        "everyone": limits_chart([each.by_speed for each in busiest[:100]], population, TITLES),
        "charts": [
            (each.name, limits_chart([each.by_speed], population, TITLES))
            for each in busiest[:MOST_LIMIT_CHARTS]
        ],
        "titles": TITLES,
        "speeds": _SHOWN_MPH,
        "rows": [
            (name, limits[_SHOWN_MPH, :].T.ravel())
            for name, limits in [
                ("Population", population),
                *((e.name, e.by_speed) for e in own[:MOST_ROWS]),
            ]
        ],
    }
