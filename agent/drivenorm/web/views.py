"""The dashboard's routes, and the handlers of the pages that have no file of their own."""

import functools
import time
from collections import Counter

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from drivenorm.clock import DAY_S
from drivenorm.cloud.fleet import read_agents, read_fleet
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Scope
from drivenorm.settings import Settings
from drivenorm.web.api import Api
from drivenorm.web.day import vehicle_day
from drivenorm.web.downloads import download_routes
from drivenorm.web.owners import owner_page
from drivenorm.web.pages import asset
from drivenorm.web.places import PlaceViews
from drivenorm.web.plan.view import Plan
from drivenorm.web.report import fleet_figures, period_chart, write_report
from drivenorm.web.review import ReviewViews, backlog
from drivenorm.web.site import Site, name_in, requested_page
from drivenorm.web.tuning import tuning_page

PREVIEW = 6
_ASSETS = {
    "style.css": "text/css",
    "live.js": "text/javascript",
    "plan.js": "text/javascript",
    "review.js": "text/javascript",
    "names.js": "text/javascript",
}


class Views:
    def __init__(self, settings: Settings, plan: Plan | None) -> None:
        self._settings, self._zone, self._plan = settings, settings.time_zone, plan
        self._site = Site(settings, has_plan=bool(plan))
        self._places = PlaceViews(self._site)

    @property
    def routes(self) -> list[BaseRoute]:
        return [
            Route("/", self.overview),
            Route("/vehicles", self.vehicles),
            Route("/vehicle", functools.partial(owner_page, self._site, "vehicle")),
            Route("/driver", functools.partial(owner_page, self._site, "driver")),
            Route("/tuning", functools.partial(tuning_page, self._site)),
            Route("/day", functools.partial(vehicle_day, self._site)),
            *ReviewViews(self._site, self._places).routes,
            *self._places.routes,
            *download_routes(self._site),
            Route("/report", self.report),
            Route("/plan", self._plan.page if self._plan else _no_plan),
            Route("/plan/scene", self._plan.scene if self._plan else _no_plan),
            Api(self._site).mount,
            *(
                Route(f"/{name}", Response(asset(name), media_type=kind))
                for name, kind in _ASSETS.items()
            ),
        ]

    def overview(self, request: Request) -> Response:
        with self._site.store() as db:
            scope, period = self._site.period(request, db, longest=30)
            figures = fleet_figures(db, scope, self._settings.min_hours)
            waiting = figures.totals["unreviewed"] + figures.totals["conflict unreviewed"]
            fleet = read_fleet(db, time.time())
            return self._site.render(
                "overview",
                request,
                db,
                **period,
                figures=figures,
                backlog=backlog(db, scope, waiting),
                period_chart=period_chart(db, scope, self._zone),
                worst=list(queries.episodes(db, scope, "worst", limit=PREVIEW)),
                latest=list(
                    queries.episodes(db, Scope(end=time.time() + DAY_S), "latest", limit=3)
                ),
                fleet=fleet[:PREVIEW],
                agents=read_agents(db, time.time()),
                counts=Counter(vehicle.condition for vehicle in fleet),
                attention=sum(vehicle.needs_attention for vehicle in fleet),
            )

    def vehicles(self, request: Request) -> Response:
        wanted, page = name_in(request, "name"), requested_page(request)
        with self._site.store() as db:
            fleet = [
                v for v in read_fleet(db, time.time()) if wanted.casefold() in v.name.casefold()
            ]
            agents = read_agents(db, time.time())
            return self._site.render(
                "vehicles",
                request,
                db,
                agents=agents,
                attention=sum(each.needs_attention for each in fleet + agents),
                fleet=page.of(fleet),
                total=len(fleet),
                **page.controls(len(fleet)),
            )

    def report(self, request: Request) -> Response:
        with self._site.store() as db:
            return HTMLResponse(write_report(db, self._site.period(request, db)[0], self._settings))


def _no_plan(request: Request) -> Response:
    raise HTTPException(404, "The plan view needs the dashboard's --broker.")
