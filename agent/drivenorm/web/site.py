"""What the dashboard's handlers share: the store, a request's period and page, and rendering."""

import datetime
import functools
import math
import sqlite3
import time
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from drivenorm.clock import DAY_S
from drivenorm.cloud import outages
from drivenorm.cloud.fleet import CONDITIONS, Vehicle, read_fleet
from drivenorm.cloud.ingest import HEARTBEAT_S
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Owner, Scope, StoredEpisode
from drivenorm.names import normal_name
from drivenorm.settings import Settings
from drivenorm.web import periods
from drivenorm.web.pages import Templates

PAGE_SIZE = 50
MAX_DAYS = 100_000
PERIODS = {1: "Day", 7: "Week", 30: "30 days", 365: "Year"}
_PERIOD = ("days", "from", "to")
_FILTERS = (*_PERIOD, "vehicle", "driver", "order", "unreviewed")
_NOT_KEPT = dict.fromkeys(["page", "saved", "reviewed"])
T = TypeVar("T")


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.zone = settings, settings.time_zone
        self.templates = Templates(self.zone, settings.speed_unit)

    def store(self) -> AbstractContextManager[sqlite3.Connection]:
        return open_store(self.settings.state)

    def period(
        self, request: Request, db: sqlite3.Connection, longest: int = MAX_DAYS
    ) -> tuple[Scope, dict[str, Any]]:
        """The requested days, vehicle and driver, and the values that a page's controls need.

        By default the period ends on the latest event's day. `from` takes the place of `days`.
        """
        asked = _number(request, "days", 7)
        latest = queries.latest_time(db, time.time() + DAY_S)
        last = (
            date(request, "to")
            or periods.local(time.time() if latest is None else latest, self.zone).date()
        )
        if first := date(request, "from"):
            if first > last and date(request, "to"):
                raise HTTPException(400, "The 'from' date is after the 'to' date.")
            last = max(first, last)
            asked = (last - first).days + 1
        days = min(asked, longest)
        span, day = datetime.timedelta(days), datetime.timedelta(1)
        start, end = (periods.midnight(d + day, self.zone) for d in (last - span, last))
        scope = Scope(start, end, *owners(request))
        return scope, {
            "scope": scope,
            "days": days,
            "is_cut": days < asked,
            "periods": {length: name for length, name in PERIODS.items() if length <= longest},
            "earlier": last - span,
            "later": last + span,
            "names": functools.partial(queries.names, db),
        }

    def render(
        self, name: str, request: Request, db: sqlite3.Connection, **values: Any
    ) -> Response:
        """The template `name`, with what every page is given besides `values`."""
        metadata, given = queries.metadata(db), dict(request.query_params)

        def link(path: str = "", **changes: Any) -> str:
            kept = {key: value for key, value in (given | _NOT_KEPT | changes).items() if value}
            return f"{path or request.url.path}?{urlencode(kept)}"

        quiet_s = time.time() - metadata["alive"] if "alive" in metadata else None
        stale = is_stale(metadata)
        lists = {} if stale else msgspec.json.decode(metadata.get("flag lists", b"{}"))
        common = {
            "is_stale": stale,
            "quiet_s": quiet_s,
            "outage": outages.current(metadata, 3 * HEARTBEAT_S),
            "is_simulated": "simulated" in metadata,
            "flag_lists": lists,
            "conditions": CONDITIONS,
        }
        about = {"here": name, "given": given, "link": link, "has_plan": bool(self.settings.broker)}
        about["with_filters"] = functools.partial(with_filters, request)
        about["with_period"] = functools.partial(with_period, request)
        return HTMLResponse(self.templates.render(name, **common, **about, **values))


class Page(NamedTuple):
    """One page of a long list. Pages count from 1."""

    number: int
    size: int = PAGE_SIZE

    @property
    def skipped(self) -> int:
        return (self.number - 1) * self.size

    def of(self, items: list[T]) -> list[T]:
        return items[self.skipped : self.skipped + self.size]

    def has_next(self, total: int) -> bool:
        return total > self.number * self.size

    def controls(self, total: int) -> dict[str, Any]:
        """The values that the links to a list's other pages need."""
        return {"page": self.number, "last_page": math.ceil(total / self.size)}


def is_stale(metadata: dict[str, Any]) -> bool:
    """Whether the cloud service has lost its broker, so that the store may be behind."""
    return "alive" not in metadata or abs(time.time() - metadata["alive"]) > 3 * HEARTBEAT_S


def requested_page(request: Request) -> Page:
    return Page(_number(request, "page", 1))


def only_unreviewed(request: Request) -> bool:
    return request.query_params.get("unreviewed", "") not in ("", "0", "false")


def with_filters(request: Request, path: str, **changes: Any) -> str:
    """The address of `path`, with the request's period, owners and order."""
    return _address(request, _FILTERS, path, **changes)


def with_period(request: Request, path: str, **changes: Any) -> str:
    return _address(request, _PERIOD, path, **changes)


def _address(request: Request, kept: tuple[str, ...], path: str, **changes: Any) -> str:
    values = {name: request.query_params.get(name) for name in kept} | changes
    query = urlencode({name: value for name, value in values.items() if value})
    return f"{path}?{query}" if query else path


def owners(request: Request) -> tuple[frozenset[str], str]:
    """The requested vehicles and driver, as a `Scope` takes them."""
    return frozenset(filter(None, [name_in(request, "vehicle")])), name_in(request, "driver")


def name_in(request: Request, parameter: str) -> str:
    return normal_name(request.query_params.get(parameter, "").strip())


def date(request: Request, parameter: str) -> datetime.date | None:
    if not (text := request.query_params.get(parameter)):
        return None
    try:
        day = datetime.date.fromisoformat(text)
        if not 1969 <= day.year < 9000:  # leaves room for the periods before and after
            raise ValueError
    except ValueError:
        raise HTTPException(400, f"Write {parameter!r} as a date like 2027-01-31.") from None
    return day


def episode_id(request: Request) -> int:
    return min(int(request.path_params["id"]), 2**63 - 1)


def requested_episode(request: Request, db: sqlite3.Connection) -> StoredEpisode:
    if not (episode := queries.episode(db, episode_id(request))):
        raise HTTPException(404, "There is no such event. It may have been erased.")
    return episode


def requested_fleet(request: Request, db: sqlite3.Connection) -> list[Vehicle]:
    """The vehicles whose names contain `name`."""
    wanted = name_in(request, "name").casefold()
    return [each for each in read_fleet(db, time.time()) if wanted in each.name.casefold()]


def requested_name(request: Request, db: sqlite3.Connection, owner: Owner) -> str:
    """The vehicle or driver that a page is about."""
    if not ((name := name_in(request, owner)) and queries.has_owner(db, owner, name)):
        raise HTTPException(404, f"There is no such {owner}. It may have been erased.")
    return name


def _number(request: Request, parameter: str, default: int) -> int:
    text = request.query_params.get(parameter, "")
    return max(int(text), 1) if text.isascii() and text.isdigit() and len(text) < 7 else default
