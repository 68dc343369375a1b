"""The page of one vehicle or one driver: its rate, its trend and its limits."""

import datetime
from collections.abc import Iterator
from dataclasses import replace
from zoneinfo import ZoneInfo

from starlette.requests import Request
from starlette.responses import Response

from drivenorm.cloud.store import limits, queries
from drivenorm.cloud.store.queries import Owner, Scope
from drivenorm.settings import SPEED_UNITS
from drivenorm.web.figures import ROUND_SPEEDS, Figures, figures_and_chart, fleet_figures
from drivenorm.web.periods import local, midnight
from drivenorm.web.site import Site, name_in, requested_name

MAX_EVENTS, EARLIER_PERIODS = 5, 3


def owner_page(site: Site, owner: Owner, request: Request) -> Response:
    settings = site.settings
    other: Owner = "driver" if owner == "vehicle" else "vehicle"
    edges = ROUND_SPEEDS[settings.speed_unit]
    with site.store() as db:
        name = requested_name(request, db, owner)
        scope, period = site.period(request, db)
        figures, chart = figures_and_chart(db, scope, settings)
        earlier = [
            (span, fleet_figures(db, span, settings.min_hours))
            for span in _earlier(scope, site.zone)
        ]
        return site.render(
            "owner",
            request,
            db,
            **period,
            owner=owner,
            owner_name=name,
            other=other,
            other_name=name_in(request, other),
            trend=[(scope, figures), *earlier],
            period_chart=chart,
            shares=[
                Figures(key, totals, settings.min_hours)
                for key, totals in sorted(queries.totals(db, scope, other).items())
            ],
            worst=list(queries.episodes(db, scope, "worst", limit=MAX_EVENTS)),
            limits=limits.latest_limits(
                db, scope, [edge * SPEED_UNITS[settings.speed_unit] for edge in edges]
            ),
            bands=[
                *(f"{low}–{high}" for low, high in zip((0, *edges), edges, strict=False)),
                f"Over {edges[-1]}",
            ],
            max_trips=limits.MAX_TRIPS,
        )


def _earlier(scope: Scope, zone: ZoneInfo) -> Iterator[Scope]:
    """The periods of as many days that come before this one, latest first."""
    first, after = (local(t, zone).date().toordinal() for t in (scope.start, scope.end))
    days, epoch = after - first, datetime.date(1970, 1, 1).toordinal()
    for day in range(first - days, epoch, -days)[:EARLIER_PERIODS]:
        start, end = (midnight(datetime.date.fromordinal(n), zone) for n in (day, day + days))
        yield replace(scope, start=start, end=end)
