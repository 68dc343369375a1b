"""A period's figures and charts, for the report and the dashboard's overview."""

import sqlite3
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal
from zoneinfo import ZoneInfo

from markupsafe import Markup

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Scope
from drivenorm.scanning.intervals import Estimate, rate
from drivenorm.settings import Settings
from drivenorm.state.database import State
from drivenorm.web import periods
from drivenorm.web.charts import daily_chart, limits_chart
from drivenorm.web.limits import TITLES, limits_in
from drivenorm.web.pages import Pages

MAX_ROWS, MAX_EVENTS, MAX_LIMIT_CHARTS = 5000, 12, 12
_SHOWN_MPH = (15, 30, 45, 60)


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
        """The flags in the rate: all but those reviewed as not at fault or as a sensor error."""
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


def write_report(
    db: sqlite3.Connection,
    scope: Scope,
    settings: Settings,
    *,
    state: State | None = None,
    faults: Mapping[str, int] | None = None,
    has_conflicts: bool = True,
) -> str:
    """The report's HTML. For a report from files, pass the scan's `state` and `faults`."""

    def figures(by: Literal["vehicle", "driver"]) -> list[Figures]:
        totals = sorted(queries.totals(db, scope, by).items())
        return [Figures(name, own, settings.min_hours) for name, own in totals if name]

    metadata = queries.metadata(db)
    skipped = {
        name.removeprefix("skipped: "): n
        for name, n in metadata.items()
        if name.startswith("skipped")
    }
    return Pages(settings.time_zone).render(
        "report",
        scope=scope,
        fleet=fleet_figures(db, scope, settings.min_hours),
        period_chart=period_chart(db, scope, settings.time_zone),
        drivers=figures("driver"),
        vehicles=figures("vehicle"),
        has_conflicts=has_conflicts,
        max_rows=MAX_ROWS,
        worst=list(queries.episodes(db, scope, "worst", limit=MAX_EVENTS)),
        limits=_limits(state) if state else None,
        faults=faults if state else skipped,
        unsynchronised=metadata.get("unsynchronised", 0),
    )


def _limits(state: State) -> dict[str, Any]:
    own, population = limits_in(state)
    busiest = sorted(own, key=lambda limits: -limits.samples)
    return {
        "is_paper": state.method.preset == "paper",
        "everyone": limits_chart([each.by_speed for each in busiest[:100]], population, TITLES),
        "charts": [
            (each.name, limits_chart([each.by_speed], population, TITLES))
            for each in busiest[:MAX_LIMIT_CHARTS]
        ],
        "titles": TITLES,
        "speeds": _SHOWN_MPH,
        "rows": [
            (name, limits[_SHOWN_MPH, :].T.ravel())
            for name, limits in [
                ("Population", population),
                *((e.name, e.by_speed) for e in own[:MAX_ROWS]),
            ]
        ],
    }
