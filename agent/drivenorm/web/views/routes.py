"""Every address of the dashboard."""

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from drivenorm.web.api import Api
from drivenorm.web.pages import asset
from drivenorm.web.plan.view import Plan
from drivenorm.web.site import Site
from drivenorm.web.views import fleet
from drivenorm.web.views.day import vehicle_day
from drivenorm.web.views.downloads import download_routes
from drivenorm.web.views.owners import owner_page
from drivenorm.web.views.places import PlaceViews
from drivenorm.web.views.review import ReviewViews
from drivenorm.web.views.tuning import tuning_page

_ASSETS = {
    "style.css": "text/css",
    "live.js": "text/javascript",
    "plan.js": "text/javascript",
    "review.js": "text/javascript",
    "names.js": "text/javascript",
}


def routes(site: Site, plan: Plan | None) -> list[BaseRoute]:
    places = PlaceViews(site)
    return [
        Route("/", partial(fleet.overview, site)),
        Route("/vehicles", partial(fleet.vehicles, site)),
        Route("/report", partial(fleet.report, site)),
        Route("/vehicle", partial(owner_page, site, "vehicle")),
        Route("/driver", partial(owner_page, site, "driver")),
        Route("/tuning", partial(tuning_page, site)),
        Route("/day", partial(vehicle_day, site)),
        *ReviewViews(site, places).routes,
        *places.routes,
        *download_routes(site),
        Route("/plan", plan.page if plan else _no_plan),
        Route("/plan/scene", plan.scene if plan else _no_plan),
        Api(site).mount,
        *(
            Route(f"/{name}", Response(asset(name), media_type=kind))
            for name, kind in _ASSETS.items()
        ),
    ]


def _no_plan(request: Request) -> Response:
    raise HTTPException(404, "The plan view needs the dashboard's --broker.")
