"""The places where flags and conflicts gather, and the events near one event."""

import math
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.clustering import EARTH_RADIUS_M, RADIUS_M, clusters, to_vectors
from drivenorm.cloud.store.queries import Scope, StoredEpisode

NEARBY_M = 200.0
_COUNTED = "lat IS NOT NULL AND verdict IS NOT 'sensor_error' AND verdict IS NOT 'trivial'"
_COLUMNS = {
    "id": pl.Int64,
    "start": pl.Float64,
    "lat": pl.Float64,
    "lon": pl.Float64,
    "vehicle": pl.String,
    "driver": pl.String,
    "encounter": pl.Int64,
}
_MOSTLY = 0.75
_ZONE_STEP_S = 900  # every zone's days begin on a quarter of an hour
_BATCH_ROWS = 20_000


class Place(NamedTuple):
    rank: int
    id: int  # of its first episode
    lat: float
    lon: float
    events: int
    vehicles: int
    drivers: int  # a vehicle with no driver signed on counts as one
    days: int
    most_by_one: int  # the events of the vehicle or driver that has the most
    first: float
    last: float

    @property
    def position(self) -> tuple[float, float]:
        return self.lat, self.lon

    @property
    def pattern(self) -> str:
        """What its events have in common besides the place, which may explain them instead."""
        counts = {
            "one_event": self.events,
            "one_vehicle": self.vehicles,
            "one_driver": self.drivers,
            "one_day": self.days,
        }
        spread = "mostly_one" if self.most_by_one > _MOSTLY * self.events else "recurring"
        return next((name for name, count in counts.items() if count == 1), spread)


class Places:
    """A scope's places, ranked by the least of their counts of vehicles, drivers and days."""

    def __init__(self, db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> None:
        episodes = _placed_episodes(db, scope)
        vectors = to_vectors(episodes["lat"].to_numpy(), episodes["lon"].to_numpy())
        self._episodes = episodes.with_columns(
            *pl.DataFrame(vectors, ["x", "y", "z"], orient="row"), cluster=clusters(vectors)
        )
        self._ranked = _ranked(self._episodes, zone)

    def __len__(self) -> int:
        return len(self._ranked)

    def ranked(self, skipped: int = 0, limit: int | None = None) -> Iterator[Place]:
        return map(Place._make, self._ranked.slice(skipped, limit)[Place._fields].iter_rows())

    def of(self, episode: StoredEpisode) -> Place | None:
        """The episode's place. If it is not counted here, that of the nearest one that is."""
        if episode.lat is None:
            return None
        (own,) = to_vectors(*np.transpose([episode.position]))
        gap = pl.sum_horizontal((pl.col(axis) - own[i]) ** 2 for i, axis in enumerate("xyz")).sqrt()
        nearest = self._episodes.filter(gap <= RADIUS_M).bottom_k(1, by=gap)
        found = self._ranked.join(nearest, on="cluster", how="semi")[Place._fields]
        return Place._make(found.row(0)) if len(found) else None

    def positions(self, place: Place) -> dict[int, tuple[float, float]]:
        """Those of its episodes, by their ids, latest first."""
        own = self._episodes.filter(cluster=self._ranked["cluster"][place.rank - 1])
        rows = own.sort("start", descending=True)["id", "lat", "lon"].iter_rows()
        return {id_: (lat, lon) for id_, lat, lon in rows}


def _placed_episodes(db: sqlite3.Connection, scope: Scope) -> pl.DataFrame:
    """An encounter's worse side stands for it, or its other side if that one is left out."""
    query = f"""
        SELECT {", ".join(_COLUMNS)}
        FROM episodes {scope.index("episodes", "INDEXED BY episodes_with_place")}
        WHERE start >= :start AND start < :end AND {_COUNTED} {scope.owner_filter("episodes")}
    """
    rows, parts = db.execute(query, scope.values), [pl.DataFrame(schema=_COLUMNS)]
    while batch := rows.fetchmany(_BATCH_ROWS):
        parts.append(pl.DataFrame(batch, _COLUMNS, orient="row"))
    encounter = pl.coalesce("encounter", "id")
    return (
        pl.concat(parts)
        .sort(encounter != pl.col("id"), maintain_order=True)
        .filter(encounter.is_first_distinct())
    )


def _ranked(episodes: pl.DataFrame, zone: ZoneInfo) -> pl.DataFrame:
    start, x, y, z = map(pl.col, ("start", "x", "y", "z"))
    # The slash keeps a vehicle from passing for a driver with the same name.
    driver = pl.when(driver="").then("/" + pl.col("vehicle")).otherwise("driver")
    people = pl.min_horizontal("vehicles", "drivers")
    return (
        episodes.lazy()
        .with_columns(
            day=_local_days(episodes["start"], zone),
            vehicle=pl.col("vehicle").hash(),
            driver=driver.hash(),
        )
        .with_columns(
            by_one=pl.max_horizontal(pl.len().over("cluster", key) for key in ("vehicle", "driver"))
        )
        .group_by("cluster")
        .agg(
            pl.col("id").min(),
            pl.mean("x", "y", "z"),
            pl.col("vehicle", "driver", "day").n_unique().name.suffix("s"),
            events=pl.len(),
            most_by_one=pl.max("by_one"),
            first=start.min(),
            last=start.max(),
        )
        .with_columns(
            lat=pl.arctan2(z, (x**2 + y**2).sqrt()).degrees().round(6),
            lon=pl.arctan2(y, x).degrees().round(6),
        )
        .sort(pl.min_horizontal(people, "days"), people, "events", "last", "id", descending=True)
        .with_row_index("rank", 1)
        .collect()
    )


def _local_days(times: pl.Series, zone: ZoneInfo) -> pl.Series:
    """polars does not know every zone that Python does, such as `localtime`."""
    steps = times.cast(pl.Int64) // _ZONE_STEP_S * _ZONE_STEP_S
    days = {t: datetime.fromtimestamp(t, zone).toordinal() for t in steps.unique()}
    return steps.replace_strict(days, return_dtype=pl.Int32)


def nearby(db: sqlite3.Connection, episode: StoredEpisode, limit: int) -> list[StoredEpisode]:
    """Other encounters and flags within `NEARBY_M`, the nearest in time first."""
    if episode.lat is None:
        return []
    east = "min(abs(lon - :lon), 360 - abs(lon - :lon)) * :shrink"
    query = f"""
        SELECT id, max(id = encounter) FROM episodes INDEXED BY episodes_by_place
        WHERE lat BETWEEN :lat - :reach AND :lat + :reach AND {_COUNTED}
            AND (lat - :lat) * (lat - :lat) + {east} * {east} <= :reach * :reach
            AND coalesce(encounter, id)
                != (SELECT coalesce(encounter, id) FROM episodes WHERE id = :id)
        GROUP BY coalesce(encounter, id) ORDER BY abs(start - :start) LIMIT :limit
    """
    values = episode._asdict() | {
        "reach": math.degrees(NEARBY_M / EARTH_RADIUS_M),
        "shrink": math.cos(math.radians(episode.lat)),
        "limit": limit,
    }
    found = queries.episodes_among(db, [id_ for id_, _ in db.execute(query, values)])
    return sorted(found, key=lambda other: abs(other.start - episode.start))
