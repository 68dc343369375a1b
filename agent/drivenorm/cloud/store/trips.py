"""Reads a vehicle's trips, with the summary of each of their minutes."""

import sqlite3
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from drivenorm.cloud.store.records import Time

_Sizes = list[Annotated[float, Meta(ge=0, le=1e4)] | None]
# Why a trip lacks some or all of its minutes.
Gap = Literal["under_way", "not_sent", "unreadable", "partial"]


class StoredMinute(NamedTuple):
    start: int
    speed: float | None
    braking: float | None
    braking_limit: float | None
    turning: float | None

    @property
    def is_beyond_limit(self) -> bool:
        return self.braking_limit is not None and (self.braking or 0) > self.braking_limit


class StoredTrip(NamedTuple):
    start: float
    end: float  # so far, if it is under way
    driver: str
    metres: float
    minutes: list[StoredMinute]
    gap: Gap | None


class _MinuteColumns(msgspec.Struct):
    start: Time
    speed: _Sizes
    braking: _Sizes
    braking_limit: _Sizes
    turning: _Sizes


class _MinutesField(msgspec.Struct):
    """Decoded apart from `StoredEvent`, so that odd minutes do not cost a trip its hours."""

    minutes: _MinuteColumns | None = None


def between(db: sqlite3.Connection, vehicle: str, start: float, end: float) -> list[StoredTrip]:
    """The trips that reach into a period, each whole, earliest first."""
    query = """
        SELECT start, end, trips.driver, metres, payload
        FROM trips INDEXED BY trips_by_vehicle LEFT JOIN events USING (vehicle, event_id)
        WHERE vehicle = ? AND end >= ? AND start < ? ORDER BY start
    """
    return [
        StoredTrip(first, last, driver, metres, *_minutes(payload, first, last))
        for first, last, driver, metres, payload in db.execute(query, [vehicle, start, end])
    ]


def minute_of(t: float) -> int:
    return int(t // 60) * 60


def _minutes(
    payload: bytes | None, start: float, end: float
) -> tuple[list[StoredMinute], Gap | None]:
    if payload is None:  # only a status has told of this trip
        return [], "under_way"
    try:
        if not (sent := msgspec.json.decode(payload, type=_MinutesField).minutes):
            return [], "not_sent"
        rows = list(zip(sent.speed, sent.braking, sent.braking_limit, sent.turning, strict=True))
    except ValueError:
        return [], "unreadable"
    minutes = [StoredMinute(minute_of(sent.start) + 60 * n, *row) for n, row in enumerate(rows)]
    minutes = [minute for minute in minutes if minute_of(start) <= minute.start <= end]
    if not minutes:
        return [], "unreadable"
    # A trip's last second may begin in the minute before its last message.
    is_whole = minutes[0].start <= start and minutes[-1].start >= minute_of(end - 1)
    return minutes, None if is_whole else "partial"
