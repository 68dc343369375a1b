"""The page of one vehicle's day: a time line, its trips and events, and the minutes at a time."""

import datetime
import functools
import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import queries, trips
from drivenorm.cloud.store.queries import Scope, StoredEpisode
from drivenorm.cloud.store.trips import StoredMinute, StoredTrip, minute_of
from drivenorm.web.graphics.timeline import Timeline
from drivenorm.web.periods import local, midnight
from drivenorm.web.site import Site, date, requested_name, with_period

MAX_EVENTS = 200
AROUND_S = 5 * 60  # the table reaches this far to each side of the chosen minute
_ONE_DAY = datetime.timedelta(1)


class MinuteRow(NamedTuple):
    """A minute of the table. One in which the driver changed has a row for each trip."""

    start: int
    trip: StoredTrip | None
    minute: StoredMinute | None
    episodes: list[StoredEpisode]


def vehicle_day(site: Site, request: Request) -> Response:
    zone = site.zone
    with site.store() as db:
        vehicle = requested_name(request, db, "vehicle")
        day, chosen = _requested(request, db, vehicle, zone)
        start, end = midnight(day, zone), midnight(day + _ONE_DAY, zone)
        driven = trips.between(db, vehicle, start, end)
        minutes = [each for trip in driven for each in trip.minutes if start <= each.start < end]
        scope = Scope(start, end, frozenset([vehicle]))
        worst = list(queries.episodes(db, scope, "worst", limit=MAX_EVENTS + 1))
        episodes = sorted(worst[:MAX_EVENTS], key=lambda episode: episode.start)
        times = [t for trip in driven for t in (trip.start, trip.end)]
        times += [episode.start for episode in episodes]
        is_hardest = chosen is None
        if chosen is None:
            braked = [minute for minute in minutes if minute.braking is not None]
            chosen = [max(braked, key=lambda minute: minute.braking or 0).start] if braked else []
        line = Timeline((start, end), times, zone) if times else None

        def clock(t: float) -> str:
            """The date is added on another day, and the zone when the clocks change."""
            moment = local(t, zone)
            other_day = f"{moment.day} {moment:%b} " * (moment.date() != day)
            return f"{other_day}{moment:%H:%M}" + f" {moment:%Z}" * (end - start != DAY_S)

        return site.render(
            "day",
            request,
            db,
            vehicle=vehicle,
            date=day,
            hours=(end - start) / 3600,
            neighbours=(day - _ONE_DAY, day + _ONE_DAY),
            trips=driven,
            episodes=episodes,
            has_more=len(worst) > MAX_EVENTS,
            line=line,
            panels=line.panels(minutes, site.settings.speed_unit) if line and minutes else [],
            tables={t: list(_rows(db, vehicle, t)) for t in chosen},
            is_hardest=is_hardest,
            around_s=AROUND_S,
            clock=clock,
            hour_minute=lambda t: f"{local(t, zone):%H:%M}",
            day_link=functools.partial(with_period, request, "/day", vehicle=vehicle),
        )


def _requested(
    request: Request, db: sqlite3.Connection, vehicle: str, zone: ZoneInfo
) -> tuple[datetime.date, Sequence[int] | None]:
    """The day, and the chosen minutes if a time was given.

    A link gives `t`. A person gives `date` and `at`: a time that the clocks may skip or repeat.
    """
    if t := request.query_params.get("t"):
        if not (t.isascii() and t.isdigit() and len(t) <= 10):
            raise HTTPException(400, "Write t as whole seconds since 1970.")
        return local(int(t), zone).date(), [minute_of(int(t))]
    if not (day := date(request, "date")):  # the vehicle's latest, up to the end of the period
        now, last = time.time(), date(request, "to")
        until = midnight(last + _ONE_DAY, zone) - 1 if last else now + DAY_S
        latest = queries.latest_time(db, until, vehicle)
        day = local(min(now, until) if latest is None else latest, zone).date()
    if not (at := request.query_params.get("at", "").strip()):
        return day, None
    try:
        hour, minute, *_ = map(int, at.split(":"))
        wanted = datetime.datetime.combine(day, datetime.time(hour, minute))
    except (ValueError, OverflowError):
        raise HTTPException(400, "Write the time as 14:32.") from None
    both = {wanted.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)}
    return day, sorted(minute_of(t) for t in both if local(t, zone).replace(tzinfo=None) == wanted)


def _rows(db: sqlite3.Connection, vehicle: str, chosen: int) -> Iterator[MinuteRow]:
    first, end = chosen - AROUND_S, chosen + AROUND_S + 60
    driven = trips.between(db, vehicle, first, end)
    for start in range(first, end, 60):
        scope = Scope(start, start + 60, frozenset([vehicle]))
        episodes = list(queries.episodes(db, scope, "earliest", limit=MAX_EVENTS))
        during = [trip for trip in driven if minute_of(trip.start) <= start <= trip.end]
        if not during:
            yield MinuteRow(start, None, None, episodes)
        for trip in during:
            own = [each for each in episodes if trip is during[-1] or each.start <= trip.end]
            episodes = episodes[len(own) :]
            minute = next((each for each in trip.minutes if each.start == start), None)
            yield MinuteRow(start, trip, minute, own)
