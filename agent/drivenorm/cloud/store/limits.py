"""A driver's limits in a vehicle, as far as its events tell. The whole table stays on the box."""

import bisect
import sqlite3
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from drivenorm.cloud.store import queries, trips
from drivenorm.cloud.store.queries import Scope
from drivenorm.cloud.store.records import StoredTrace
from drivenorm.cloud.store.trips import StoredMinute

Bands = Sequence[float]  # the speeds in m/s at which one band ends and the next begins
MAX_TRIPS, MAX_FLAGS = 20, 50
_KPIS = {"braking": ("ax_neg",), "accelerating": ("ax_pos",), "turning": ("ay_neg", "ay_pos")}


class Braking(NamedTuple):
    """Of the minutes whose highest speed was in one band."""

    minutes: int
    hardest: float
    limit: float  # the median


class ReportedLimits(NamedTuple):
    """Each dict is keyed by the number of a band of speed."""

    vehicle: str
    driver: str
    in_trips: dict[int, Braking]
    in_flags: dict[int, dict[str, float]]  # by "braking", "accelerating" and "turning"


def latest_limits(db: sqlite3.Connection, scope: Scope, bands: Bands) -> ReportedLimits | None:
    """Those of the scope's last pair of vehicle and driver, since each pair has its own."""
    latest = [
        row
        for table, t in (("trips", "end"), ("episodes", "start"))
        for row in db.execute(
            f"""
            SELECT {t}, vehicle, driver FROM {table} {scope.index(table, "")}
            WHERE {t} >= :start AND start < :end {scope.owner_filter(table)}
            ORDER BY {t} DESC LIMIT 1
            """,
            scope.values,
        )
    ]
    if not latest:
        return None
    _, vehicle, driver = max(latest)
    values = scope.values | {"vehicle": vehicle, "driver": driver}
    own = "vehicle = :vehicle AND driver = :driver AND start < :end"
    last_trips = f"""
        SELECT min(start) FROM (
            SELECT start FROM trips INDEXED BY trips_by_vehicle
            WHERE {own} AND end >= :start ORDER BY end DESC LIMIT {MAX_TRIPS}
        )
    """
    (since,) = db.execute(last_trips, values).fetchone()
    driven = [] if since is None else trips.between(db, vehicle, since, scope.end)
    minutes = [
        minute
        for trip in driven
        for minute in trip.minutes
        if trip.driver == driver and scope.start <= minute.start < scope.end
    ]
    # A sustained flag's trace holds other limits, the edge of everyday driving.
    last_flags = f"""
        SELECT id FROM episodes INDEXED BY episodes_by_vehicle
        WHERE {own} AND start >= :start AND kind = 'acute' ORDER BY start DESC LIMIT {MAX_FLAGS}
    """
    flags = queries.episodes_among(db, [id_ for (id_,) in db.execute(last_flags, values)])
    flags.sort(key=lambda flag: flag.start)
    traces = [flag.record.trace for flag in flags if flag.record.trace]
    return ReportedLimits(vehicle, driver, _in_minutes(minutes, bands), _in_traces(traces, bands))


def _in_minutes(minutes: Sequence[StoredMinute], bands: Bands) -> dict[int, Braking]:
    found = defaultdict(list)
    for minute in minutes:
        if minute.speed is not None and minute.braking and minute.braking_limit:
            found[bisect.bisect(bands, minute.speed)].append((minute.braking, minute.braking_limit))
    return {
        band: Braking(len(pairs), max(pairs)[0], statistics.median(limit for _, limit in pairs))
        for band, pairs in sorted(found.items())
    }


def _in_traces(traces: Sequence[StoredTrace], bands: Bands) -> dict[int, dict[str, float]]:
    """Limits move as they are learned, so a later trace replaces an earlier one."""
    found: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for trace in traces:
        seen = defaultdict(list)
        for measure, kpis in _KPIS.items():
            for column in filter(None, map(trace.limits.get, kpis)):
                for speed, limit in zip(trace.speed, column, strict=True):
                    if speed is not None and limit:
                        seen[bisect.bisect(bands, speed), measure].append(abs(limit))
        for (band, measure), limits in seen.items():
            found[band][measure] = statistics.median(limits)
    return dict(sorted(found.items()))
