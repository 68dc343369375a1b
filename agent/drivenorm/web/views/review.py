"""The list of events, an event's page with its verdict, and the queue of those not reviewed."""

import functools
import sqlite3
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple, get_args
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from drivenorm.cloud.store import near_crashes, queries, writes
from drivenorm.cloud.store.queries import Order, Owner, Scope, StoredEpisode
from drivenorm.web.guards import login_name
from drivenorm.web.site import (
    Site,
    episode_id,
    only_unreviewed,
    requested_episode,
    requested_page,
    with_filters,
)
from drivenorm.web.views.places import PlaceViews

_MAX_FORM_BYTES = 16 * writes.MAX_NOTE


class Draft(NamedTuple):
    """What the verdict form holds."""

    verdict: str | None
    note: str


class ReviewViews:
    def __init__(self, site: Site, places: PlaceViews) -> None:
        self._site, self._places = site, places

    @property
    def routes(self) -> list[Route]:
        return [
            Route("/events", self.events),
            Route("/events/{id:int}", self.event),
            Route("/events/{id:int}", self.save, methods=["POST"]),
            Route("/events/{id:int}/next", self.next_in_queue),
            Route("/review", self.next_in_queue),
            *(Route(f"/names/{of}", functools.partial(self.names, of)) for of in get_args(Owner)),
        ]

    def names(self, of: Owner, request: Request) -> Response:
        with self._site.store() as db:
            return JSONResponse(queries.names(db, of))

    def events(self, request: Request) -> Response:
        page, unreviewed = requested_page(request), only_unreviewed(request)
        with self._site.store() as db:
            scope, period = self._site.period(request, db)
            counts = queries.count(db, scope)
            total = counts.unreviewed if unreviewed else counts.total
            found = queries.episodes(
                db,
                scope,
                _order(request),
                limit=page.size,
                skipped=page.skipped,
                unreviewed=unreviewed,
            )
            return self._site.render(
                "events",
                request,
                db,
                **period,
                **page.controls(total),
                episodes=list(found),
                total=total,
                unreviewed=unreviewed,
                backlog=backlog(db, scope, counts.unreviewed),
            )

    def event(self, request: Request) -> Response:
        with self._site.store() as db:
            db.execute("BEGIN")  # so that the form's version is that of the verdict it shows
            return self._page(request, db, requested_episode(request, db))

    def next_in_queue(self, request: Request) -> Response:
        with self._site.store() as db:
            after = episode_id(request) if request.path_params else None
            return self._to_next(request, db, after)

    async def save(self, request: Request) -> Response:
        body = b""
        async for part in request.stream():
            if len(body := body + part) > _MAX_FORM_BYTES:
                raise HTTPException(413, "That note is too long.")
        form = dict(parse_qsl(body.decode(errors="replace")))
        return await run_in_threadpool(self._save, request, form)

    def _save(self, request: Request, form: dict[str, str]) -> Response:
        draft = Draft(form.get("verdict"), form.get("note", "").replace("\r\n", "\n").strip())
        with self._site.store() as db:
            db.execute("BEGIN IMMEDIATE")  # so that nobody saves between the check and the write
            episode = requested_episode(request, db)
            history = queries.reviews(db, episode.id)
            if "version" not in form:  # a program, which may not have read the note
                draft = draft._replace(note=_joined(episode.note, draft.note))
            elif form["version"] != str(len(history)) and draft != (episode.verdict, episode.note):
                db.rollback()
                seen = {str(n): each.note for n, each in enumerate(history, 1)}.get(form["version"])
                note = episode.note if draft.note == seen else _joined(episode.note, draft.note)
                return self._page(request, db, episode, draft._replace(note=note), len(history))
            writes.set_verdict(db, episode.id, *draft, login_name(request))
            db.commit()
            if form.get("then") == "next":
                return self._to_next(request, db, episode.id, reviewed=episode.id)
        return RedirectResponse(with_filters(request, f"/events/{episode.id}", saved=1), 303)

    def _to_next(
        self, request: Request, db: sqlite3.Connection, after: int | None, **notice: Any
    ) -> Response:
        scope, _ = self._site.period(request, db)
        if (found := queries.next_unreviewed(db, scope, _order(request), after)) is None:
            return RedirectResponse(with_filters(request, "/events", unreviewed=1, **notice), 303)
        return RedirectResponse(with_filters(request, f"/events/{found}", **notice), 303)

    def _page(
        self,
        request: Request,
        db: sqlite3.Connection,
        episode: StoredEpisode,
        refused: Draft | None = None,
        version: int | None = None,
    ) -> Response:
        """With `refused`, the form holds what was not saved, to be saved over `version`."""
        scope, _ = self._site.period(request, db)
        response = self._site.render(
            "event",
            request,
            db,
            episode=episode,
            others=queries.other_sides(db, episode.id),
            open_flags=near_crashes.open_flags(db, episode),
            history=queries.reviews(db, episode.id)[:version],
            draft=refused or Draft(episode.verdict, episode.note),
            was_refused=bool(refused),
            max_note=writes.MAX_NOTE,
            scope=scope,
            waiting=queries.count(db, scope).unreviewed,
            **self._places.around(request, db, episode),
        )
        response.status_code = 409 if refused else 200
        return response


class Backlog(NamedTuple):
    """What is left to review: in the period, or else on any day."""

    waiting: int
    elsewhere: int = 0
    every_day: Scope | None = None


def backlog(db: sqlite3.Connection, scope: Scope, waiting: int) -> Backlog:
    if waiting:
        return Backlog(waiting)
    always = replace(scope, start=-inf, end=inf)
    return Backlog(0, queries.count(db, always).unreviewed, queries.clamp_to_data(db, always))


def _order(request: Request) -> Order:
    return "latest" if request.query_params.get("order") == "latest" else "worst"


def _joined(stored: str, new: str) -> str:
    """A note that has all that both say."""
    return stored if new in stored else new if stored in new else f"{stored}\n{new}"
