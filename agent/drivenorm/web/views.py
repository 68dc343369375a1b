"""The dashboard's pages."""

import datetime
import itertools
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlencode

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from drivenorm.clock import DAY_S
from drivenorm.cloud.ingest import HEARTBEAT_S
from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.settings import Settings
from drivenorm.web import periods
from drivenorm.web.exports import as_csv
from drivenorm.web.fleet import CONDITIONS, read_agents, read_fleet
from drivenorm.web.pages import Pages, asset
from drivenorm.web.plan import RANGE_M, Plan
from drivenorm.web.report import fleet_figures, period_chart, write_report

PAGE, PREVIEW = 50, 6
PERIODS = {1: "Day", 7: "Week", 30: "30 days", 365: "Year"}
_MAX_FORM_BYTES = 16 * writes.MAX_NOTE
_NO_SUCH_EVENT = "There is no such event. It may have been erased."
_ASSETS = {"style.css": "text/css", "live.js": "text/javascript"}


class Views:
    def __init__(self, settings: Settings, plan: Plan | None) -> None:
        self._settings, self._zone, self._plan = settings, settings.time_zone, plan
        self._pages = Pages(self._zone, settings.speed_unit)

    @property
    def routes(self) -> list[Route]:
        return [
            Route("/", self.overview),
            Route("/vehicles", self.vehicles),
            Route("/events", self.events),
            Route("/events.csv", self.events_csv),
            Route("/events/{id:int}", self.event),
            Route("/events/{id:int}", self.review, methods=["POST"]),
            Route("/report", self.report),
            Route("/plan", self.plan),
            *(
                Route(f"/{name}", Response(asset(name), media_type=kind))
                for name, kind in _ASSETS.items()
            ),
        ]

    def overview(self, request: Request) -> Response:
        with open_store(self._settings.state) as db:
            scope, period = self._period(request, db, longest=30)
            fleet = read_fleet(db, time.time())
            return self._page(
                "overview",
                request,
                db,
                **period,
                figures=fleet_figures(db, scope, self._settings.min_hours),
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
        wanted, page = request.query_params.get("name", "").strip(), _number(request, "page", 1)
        with open_store(self._settings.state) as db:
            fleet = [
                v for v in read_fleet(db, time.time()) if wanted.casefold() in v.name.casefold()
            ]
            shown, has_more = fleet[(page - 1) * PAGE : page * PAGE], len(fleet) > page * PAGE
            return self._page(
                "vehicles",
                request,
                db,
                agents=read_agents(db, time.time()),
                fleet=shown,
                total=len(fleet),
                page=page,
                has_more=has_more,
            )

    def events(self, request: Request) -> Response:
        order: queries.Order = (
            "latest" if request.query_params.get("order") == "latest" else "worst"
        )
        page, unreviewed = _number(request, "page", 1), bool(request.query_params.get("unreviewed"))
        with open_store(self._settings.state) as db:
            scope, period = self._period(request, db)
            skipped = (page - 1) * PAGE
            found = list(
                queries.episodes(
                    db, scope, order, limit=PAGE + 1, skipped=skipped, unreviewed=unreviewed
                )
            )
            return self._page(
                "events",
                request,
                db,
                **period,
                episodes=found[:PAGE],
                page=page,
                has_more=len(found) > PAGE,
            )

    def event(self, request: Request) -> Response:
        with open_store(self._settings.state) as db:
            if not (episode := queries.episode(db, _episode_id(request))):
                raise HTTPException(404, _NO_SUCH_EVENT)
            others = queries.other_sides(db, episode.id)
            return self._page(
                "event", request, db, episode=episode, others=others, max_note=writes.MAX_NOTE
            )

    async def review(self, request: Request) -> Response:
        body = b""
        async for part in request.stream():
            if len(body := body + part) > _MAX_FORM_BYTES:
                raise HTTPException(413, "That note is too long.")
        form = dict(parse_qsl(body.decode(errors="replace")))

        def save() -> bool:
            with open_store(self._settings.state) as db, db:
                note = form.get("note", "").replace("\r\n", "\n").strip()
                return writes.set_verdict(db, _episode_id(request), form.get("verdict"), note)

        if not await run_in_threadpool(save):
            raise HTTPException(404, _NO_SUCH_EVENT)
        return RedirectResponse(f"{request.url.path}?saved=1", 303)

    def events_csv(self, request: Request) -> Response:
        with open_store(self._settings.state) as db:
            scope, _ = self._period(request, db)

        def rows() -> Iterator[bytes]:
            with open_store(self._settings.state) as db:
                yield from as_csv(db, scope, self._zone)

        saved = {"Content-Disposition": 'attachment; filename="events.csv"'}
        return StreamingResponse(rows(), headers=saved, media_type="text/csv")

    def report(self, request: Request) -> Response:
        with open_store(self._settings.state) as db:
            return HTMLResponse(write_report(db, self._period(request, db)[0], self._settings))

    def plan(self, request: Request) -> Response:
        if not self._plan:
            raise HTTPException(404, "The plan view needs the dashboard's --broker.")
        hosts = self._plan.hosts
        host = request.query_params.get("host") or self._plan.host or next(iter(hosts), "")
        scene = self._plan.around(host)
        with open_store(self._settings.state) as db:
            shown = sorted({host, *itertools.islice(hosts, 12)} - {""})
            return self._page(
                "plan", request, db, hosts=shown, host=host, scene=scene, reach=RANGE_M
            )

    def _period(
        self, request: Request, db: sqlite3.Connection, longest: int = max(PERIODS)
    ) -> tuple[Scope, dict[str, Any]]:
        """The requested period in whole days. By default it ends on the latest event's day."""
        given, days = request.query_params, min(_number(request, "days", 7), longest)
        latest = queries.latest_time(db, time.time() + DAY_S)
        last = periods.local(time.time() if latest is None else latest, self._zone).date()
        try:
            last = datetime.date.fromisoformat(given["to"]) if given.get("to") else last
            if last.year < 1969:
                raise ValueError
            span, day = datetime.timedelta(days), datetime.timedelta(1)
            start, end = (periods.midnight(d + day, self._zone) for d in (last - span, last))
            neighbours = {"earlier": last - span, "later": last + span}
        except (ValueError, OverflowError):
            raise HTTPException(400, "Write the date as 2027-01-31.") from None
        vehicles = frozenset(filter(None, [given.get("vehicle", "").strip()]))
        scope = Scope(start, end, vehicles, given.get("driver", "").strip())
        choices = {length: name for length, name in PERIODS.items() if length <= longest}
        return scope, {"scope": scope, "days": days, "periods": choices, **neighbours}

    def _page(self, name: str, request: Request, db: sqlite3.Connection, **values: Any) -> Response:
        metadata, given = queries.metadata(db), dict(request.query_params)

        def link(path: str = "", **changes: Any) -> str:
            kept = {
                key: value for key, value in (given | {"page": None} | changes).items() if value
            }
            return f"{path or request.url.path}?{urlencode(kept)}"

        quiet_s = time.time() - metadata["alive"] if "alive" in metadata else None
        is_stale = quiet_s is None or abs(quiet_s) > 3 * HEARTBEAT_S
        lists = {} if is_stale else msgspec.json.decode(metadata.get("flag lists", b"{}"))
        common = {
            "is_stale": is_stale,
            "quiet_s": quiet_s,
            "flag_lists": lists,
            "conditions": CONDITIONS,
        }
        about = {"here": name, "given": given, "link": link, "has_plan": bool(self._plan)}
        return HTMLResponse(self._pages.render(name, **common, **about, **values))


def _number(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, "")
    return max(int(text), 1) if text.isascii() and text.isdigit() and len(text) < 7 else default


def _episode_id(request: Request) -> int:
    return min(int(request.path_params["id"]), 2**63 - 1)
