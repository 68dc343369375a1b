"""The Places page, each place's own page, and the map of an event's page."""

import sqlite3
from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.places import NEARBY_M, Places, nearby
from drivenorm.cloud.store.queries import StoredEpisode
from drivenorm.web.graphics.maps import STREET_ZOOM, ZOOMS, Map, tiles_of
from drivenorm.web.site import Page, Site, episode_id, requested_page

_PLACES_A_PAGE, _MAX_NEARBY = 20, 50


class PlaceViews:
    def __init__(self, site: Site) -> None:
        self._site, self._tiles = site, tiles_of(site.settings)

    @property
    def routes(self) -> list[Route]:
        return [Route("/places", self.places), Route("/places/{id:int}", self.place)]

    def places(self, request: Request) -> Response:
        page = Page(requested_page(request).number, _PLACES_A_PAGE)
        with self._site.store() as db:
            scope, period = self._site.period(request, db)
            places = Places(db, scope, self._site.zone)
            shown = list(places.ranked(page.skipped, page.size))
            view = Map.around(place.position for place in shown) if shown else None
            return self._site.render(
                "places",
                request,
                db,
                **period,
                **page.controls(len(places)),
                **self._map(request, view),
                places=shown,
                total=len(places),
            )

    def place(self, request: Request) -> Response:
        """Places depend on the period and filters, so one is named by any of its episodes."""
        page = requested_page(request)
        with self._site.store() as db:
            if not (episode := queries.episode(db, episode_id(request))) or episode.lat is None:
                raise HTTPException(404, "There is no such place. It may have been erased.")
            scope, period = self._site.period(request, db)
            places = Places(db, scope, self._site.zone)
            sides = [episode, *queries.other_sides(db, episode.id)]
            place = next(filter(None, map(places.of, sides)), None)
            positions = places.positions(place) if place else {}
            return self._site.render(
                "place",
                request,
                db,
                **period,
                **page.controls(len(positions)),
                **self._map(request, Map(*(place or episode).position, STREET_ZOOM + 1)),
                place=place,
                total=len(places),
                positions=positions,
                episodes=queries.episodes_among(db, list(positions), page.size, page.skipped),
            )

    def around(
        self, request: Request, db: sqlite3.Connection, episode: StoredEpisode
    ) -> dict[str, Any]:
        """What an event's page needs to show where it was."""
        view = None if episode.lat is None else Map(*episode.position)
        others = nearby(db, episode, _MAX_NEARBY)
        return self._map(request, view) | {"nearby": others, "nearby_m": NEARBY_M}

    def _map(self, request: Request, view: Map | None) -> dict[str, Any]:
        zoom = request.query_params.get("zoom", "")
        if view and zoom in map(str, ZOOMS):
            view = replace(view, zoom=int(zoom))
        return {"view": view, "map_tiles": self._tiles, "zooms": ZOOMS}
