"""The pages about the whole fleet: the overview, the vehicles and the report."""

import time
from collections import Counter

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from drivenorm.clock import DAY_S
from drivenorm.cloud.fleet import read_agents, read_fleet
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Scope
from drivenorm.web.figures import figures_and_chart
from drivenorm.web.report import write_report
from drivenorm.web.site import Site, requested_fleet, requested_page
from drivenorm.web.views.review import backlog

PREVIEW = 6


def overview(site: Site, request: Request) -> Response:
    with site.store() as db:
        scope, period = site.period(request, db, longest=30)
        figures, chart = figures_and_chart(db, scope, site.settings)
        waiting = figures.totals["unreviewed"] + figures.totals["conflict unreviewed"]
        fleet = read_fleet(db, time.time())
        return site.render(
            "overview",
            request,
            db,
            **period,
            figures=figures,
            backlog=backlog(db, scope, waiting),
            period_chart=chart,
            worst=list(queries.episodes(db, scope, "worst", limit=PREVIEW)),
            latest=list(queries.episodes(db, Scope(end=time.time() + DAY_S), "latest", limit=3)),
            fleet=fleet[:PREVIEW],
            agents=read_agents(db, time.time()),
            counts=Counter(vehicle.condition for vehicle in fleet),
            attention=sum(vehicle.needs_attention for vehicle in fleet),
        )


def vehicles(site: Site, request: Request) -> Response:
    page = requested_page(request)
    with site.store() as db:
        fleet = requested_fleet(request, db)
        agents = read_agents(db, time.time())
        return site.render(
            "vehicles",
            request,
            db,
            agents=agents,
            attention=sum(each.needs_attention for each in fleet + agents),
            fleet=page.of(fleet),
            total=len(fleet),
            **page.controls(len(fleet)),
        )


def report(site: Site, request: Request) -> Response:
    with site.store() as db:
        return HTMLResponse(write_report(db, site.period(request, db)[0], site.settings))
