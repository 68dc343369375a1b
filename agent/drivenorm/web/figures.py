"""A period's hours and rates, which the pages, the API and the report share."""

import sqlite3
from collections import Counter
from dataclasses import dataclass, replace

from markupsafe import Markup

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Scope
from drivenorm.scanning.evaluate import Estimate, rate
from drivenorm.settings import Settings
from drivenorm.web import periods
from drivenorm.web.graphics.charts import daily_chart

ROUND_SPEEDS = {"mph": (15, 30, 45, 60), "km/h": (25, 50, 75, 100)}  # for tables of limits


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


def figures_and_chart(
    db: sqlite3.Connection, scope: Scope, settings: Settings
) -> tuple[Figures, Markup]:
    """The period's figures are the sum of its chart's bars, so its rows are read only once."""
    whole, bars = Counter[str](), []
    for first, start, end in periods.steps(scope.start, scope.end, settings.time_zone):
        part = fleet_figures(db, replace(scope, start=start, end=end), 0)
        whole.update(part.totals)
        bars.append((first, round(part.hours, 3), part.totals["flag"]))
    return Figures("", whole, settings.min_hours), daily_chart(tuple(bars))
