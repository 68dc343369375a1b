"""The page that shows what a stricter `sensitivity` would do, and which boxes differ."""

from starlette.requests import Request
from starlette.responses import Response

from drivenorm.cloud.store import tuning
from drivenorm.web.site import Site

MAX_LOST = 5


def tuning_page(site: Site, request: Request) -> Response:
    with site.store() as db:
        scope, period = site.period(request, db)
        forecast = tuning.forecast(db, scope)
        return site.render(
            "tuning",
            request,
            db,
            **period,
            forecast=forecast,
            missed=tuning.confirmed_but_lost(db, scope, forecast.lost, MAX_LOST),
            setups=tuning.setups(db),
        )
