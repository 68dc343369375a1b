"""The dashboard's exports, of the period and filters of the page that links to them."""

import functools
from collections.abc import Callable, Iterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from drivenorm.web import exports
from drivenorm.web.site import Site, only_unreviewed

_FILES: dict[str, tuple[Callable[..., Iterator[bytes]], str]] = {
    "events.csv": (exports.as_csv, "text/csv"),
    "events.geojson": (exports.as_geojson, "application/geo+json"),
    "places.csv": (exports.places_as_csv, "text/csv"),
    "places.geojson": (exports.places_as_geojson, "application/geo+json"),
}


def download_routes(site: Site) -> list[Route]:
    return [Route(f"/{name}", functools.partial(_download, site, name)) for name in _FILES]


def _download(site: Site, name: str, request: Request) -> Response:
    write, media_type = _FILES[name]
    if name.startswith("events."):
        write = functools.partial(write, unreviewed=only_unreviewed(request))
    with site.store() as db:
        scope, _ = site.period(request, db)

    def parts() -> Iterator[bytes]:
        with site.store() as db:
            yield from write(db, scope, site.zone)

    saved = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(parts(), headers=saved, media_type=media_type)
