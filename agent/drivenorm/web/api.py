"""The dashboard's read-only JSON API. docs/api.md is its reference."""

import contextlib
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args
from urllib.parse import urlencode

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from drivenorm.cloud.fleet import Vehicle, read_agents
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Scope, StoredEpisode
from drivenorm.cloud.store.writes import VERDICTS
from drivenorm.errors import UserError
from drivenorm.web.figures import Figures, fleet_figures
from drivenorm.web.periods import local
from drivenorm.web.site import (
    MAX_DAYS,
    PAGE_SIZE,
    Page,
    Site,
    is_stale,
    owners,
    requested_episode,
    requested_fleet,
)

PREFIX = "/api"
_MAX_PAGE_SIZE = 1000
_OWNERS, _PERIOD, _PAGING = ("vehicle", "driver"), ("days", "from", "to"), ("page", "page_size")
# These are passed on as the vehicle sent them.
_FIELDS = (
    "episode_id vehicle driver score reasons learning clock_unsynchronised"
    " delta_v direction aftermath ttc drac near_crash"
)


class Api:
    def __init__(self, site: Site) -> None:
        self._site = site

    @property
    def mount(self) -> Mount:
        routes = [
            Route("/events", self.events),
            Route("/events/{id:int}", self.event),
            Route("/changes", self.changes),
            Route("/vehicles", self.vehicles),
            Route("/rates", self.rates),
        ]
        handlers = dict.fromkeys((HTTPException, UserError, Exception), _on_error)
        return Mount(PREFIX, Starlette(routes=routes, exception_handlers=handlers))

    def events(self, request: Request) -> Response:
        _allow(request, *_OWNERS, *_PERIOD, "order", "unreviewed", *_PAGING)
        order: Any = _choice(request, "order", get_args(queries.Order))
        unreviewed = _choice(request, "unreviewed", ("0", "1", "false", "true")) in ("1", "true")
        page = _page(request)
        with self._snapshot() as db:
            scope = self._scope(request, db)
            found = queries.episodes(
                db, scope, order, limit=page.size, skipped=page.skipped, unreviewed=unreviewed
            )
            counts = queries.count(db, scope)
            total = counts.unreviewed if unreviewed else counts.total
            return _json(
                events=[self._event(db, episode) for episode in found],
                start=scope.start,
                end=scope.end,
                cursor=queries.latest_change(db),
                **_paging(request, page, total),
            )

    def event(self, request: Request) -> Response:
        _allow(request)
        with self._snapshot() as db:
            episode = requested_episode(request, db)
            return _json(
                **self._event(db, episode),
                trace=episode.record.trace,
                path=episode.record.path,
                history=[each._asdict() for each in queries.reviews(db, episode.id)],
            )

    def changes(self, request: Request) -> Response:
        _allow(request, "cursor", *_OWNERS, "page_size")
        cursor, size = _number(request, "cursor", 0, 0, 10**18), _page(request).size
        vehicles, driver = owners(request)
        with self._snapshot() as db:
            if cursor > (latest := queries.latest_change(db)):
                raise HTTPException(
                    409, "This cursor is from another store, or one since restored. Start from 0."
                )
            found = queries.changes(db, Scope(vehicles=vehicles, driver=driver), cursor, size + 1)
            has_more = len(found) > size
            return _json(
                events=[self._event(db, episode) for _, episode in found[:size]],
                cursor=found[size - 1][0] if has_more else latest,
                has_more=has_more,
            )

    def vehicles(self, request: Request) -> Response:
        _allow(request, "name", *_PAGING)
        page = _page(request)
        with self._snapshot() as db:
            # By name, so that no vehicle moves to another page when its condition changes.
            fleet = sorted(requested_fleet(request, db), key=lambda vehicle: vehicle.name)
            return _json(
                vehicles=list(map(_vehicle, page.of(fleet))),
                agents=list(map(_vehicle, read_agents(db, time.time()))),
                stale=is_stale(queries.metadata(db)),
                **_paging(request, page, len(fleet)),
            )

    def rates(self, request: Request) -> Response:
        _allow(request, *_OWNERS, *_PERIOD, "by", *_PAGING)
        by: Any = _choice(request, "by", ("vehicle", "driver"))
        page, min_hours = _page(request), self._site.settings.min_hours
        with self._snapshot() as db:
            scope = self._scope(request, db)
            totals = queries.totals(db, scope, by)
            names = sorted(filter(None, totals))
            return _json(
                overall=_rate(fleet_figures(db, scope, min_hours)),
                rates=[
                    {by: name} | _rate(Figures(name, totals[name], min_hours))
                    for name in page.of(names)
                ],
                start=scope.start,
                end=scope.end,
                **_paging(request, page, len(names)),
            )

    @contextlib.contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        """The store as of one moment, so that an answer's rows, total and cursor agree."""
        with self._site.store() as db:
            db.execute("BEGIN")
            yield db

    def _scope(self, request: Request, db: sqlite3.Connection) -> Scope:
        _number(request, "days", 1, 1, MAX_DAYS)  # a page would take its default instead
        return self._site.period(request, db)[0]

    def _event(self, db: sqlite3.Connection, episode: StoredEpisode) -> dict[str, Any]:
        record = episode.record
        return {
            "id": episode.id,
            "type": record.episode_type,
            "title": record.title,
            "kind": record.kind or None,
            "geometry": record.geometry or None,
            "severity": record.level,
            "time": local(episode.start, self._site.zone).isoformat(timespec="seconds"),
            "start": episode.start,
            "end": episode.end,
            "interrupted": episode.interrupted,
            "lat": episode.lat,
            "lon": episode.lon,
            "heading": episode.heading,
            "verdict": episode.verdict,
            "note": episode.note,
            "other_sides": [other.id for other in queries.other_sides(db, episode.id)],
            **{name: getattr(record, name) for name in _FIELDS.split()},
        }


def error(cause: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode({"error": cause}), status, headers, "application/json")


def _on_error(request: Request, raised: Exception) -> Response:
    if isinstance(raised, UserError):
        return error(str(raised), 503)
    if not isinstance(raised, HTTPException):
        return error("The dashboard failed. Its log has the cause.", 500)
    cause = {  # in place of the router's own words
        "Not Found": "The API has /events, /events/ID, /changes, /vehicles and /rates.",
        "Method Not Allowed": "The API is read-only: use GET.",
    }.get(raised.detail, raised.detail)
    return error(cause, raised.status_code, raised.headers)


def _json(**fields: Any) -> Response:
    """msgspec writes NaN and infinity as null."""
    return Response(msgspec.json.encode(fields), media_type="application/json")


def _vehicle(vehicle: Vehicle) -> dict[str, Any]:
    return {
        "name": vehicle.name,
        "condition": vehicle.condition,
        "needs_attention": vehicle.needs_attention,
        "problems": vehicle.problems,
        "advice": list(filter(None, [vehicle.advice, *(each.advice for each in vehicle.faults)])),
        "progress": vehicle.progress,
        "heard_s_ago": round(vehicle.heard_s_ago, 1),
        "release": vehicle.release or None,
        "impact": vehicle.impact and vehicle.impact.id,
    }


def _rate(figures: Figures) -> dict[str, Any]:
    totals, per_hour = figures.totals, figures.per_hour
    return {
        "hours": figures.hours,
        "judged_hours": totals["judged"] / 3600,
        "distance_m": totals["metres"],
        "flags": totals["flag"],
        "conflicts": totals["conflict"],
        "verdicts": {verdict: totals[verdict] for verdict in ("unreviewed", *VERDICTS)},
        "conflict_verdicts": {
            verdict: totals[f"conflict {verdict}"] for verdict in ("unreviewed", *VERDICTS)
        },
        "counted": figures.counted,
        "per_hour": per_hour and per_hour._asdict(),
    }


def _page(request: Request) -> Page:
    return Page(
        _number(request, "page", 1, 1, 10**9),
        _number(request, "page_size", PAGE_SIZE, 1, _MAX_PAGE_SIZE),
    )


def _paging(request: Request, page: Page, total: int) -> dict[str, Any]:
    following = urlencode({**request.query_params, "page": page.number + 1})
    return {
        "total": total,
        "page": page.number,
        "page_size": page.size,
        "next": f"{request.url.path}?{following}" if page.has_next(total) else None,
    }


def _allow(request: Request, *known: str) -> None:
    """Refuse what we would ignore: a misspelt filter would give a wrong answer that looks right."""
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in known:
            takes = ", ".join(known) or "none"
            raise HTTPException(400, f"Unknown parameter {name[:40]!r}. This path takes {takes}.")
        if count > 1:
            raise HTTPException(400, f"Give {name} only once.")


def _choice(request: Request, name: str, choices: tuple[str, ...]) -> str:
    """The first choice is the default."""
    if (given := request.query_params.get(name) or choices[0]) not in choices:
        raise HTTPException(400, f"{name} must be one of {', '.join(choices)}.")
    return given


def _number(request: Request, name: str, default: int, low: int, high: int) -> int:
    text = request.query_params.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 20 and low <= int(text) <= high):
        raise HTTPException(400, f"{name} must be a whole number from {low} to {high:,}.")
    return int(text)
