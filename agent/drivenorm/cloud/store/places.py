"""The places where flags and conflicts gather, and the events near one event."""

import math
import sqlite3
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import polars as pl

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.clustering import RADIUS_M, clusters, to_vectors
from drivenorm.cloud.store.queries import Scope, StoredEpisode
from drivenorm.physics import METRES_PER_DEGREE

NEARBY_M = 200.0
_COUNTED = "lat IS NOT NULL AND verdict IS NOT 'sensor_error' AND verdict IS NOT 'trivial'"
_PER_DEGREE = 10**9
_COLUMNS = {  # SQLite writes whole numbers as JSON much faster than it does floats
    "id": ("id", pl.Int64),
    "encounter": ("coalesce(encounter, id)", pl.Int64),
    "start": ("CAST(start AS INT)", pl.Int64),
    "lat": (f"CAST(lat * {_PER_DEGREE} AS INT)", pl.Int64),
    "lon": (f"CAST(lon * {_PER_DEGREE} AS INT)", pl.Int64),
    "vehicle": ("vehicle", pl.String),
    # The slash keeps a vehicle from passing for a driver with the same name.
    "driver": ("iif(driver = '', '/' || vehicle, driver)", pl.String),
}
_MOSTLY = 0.75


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
        return self._described(self._ranked.slice(skipped, limit))

    def of(self, episode: StoredEpisode) -> Place | None:
        """The episode's place. If it is not counted here, that of the nearest one that is."""
        if episode.lat is None:
            return None
        (own,) = to_vectors(*np.transpose([episode.position]))
        gap = pl.sum_horizontal((pl.col(axis) - own[i]) ** 2 for i, axis in enumerate("xyz")).sqrt()
        nearest = self._episodes.filter(gap <= RADIUS_M).bottom_k(1, by=gap)
        return next(self._described(self._ranked.join(nearest, on="cluster", how="semi")), None)

    def positions(self, place: Place) -> dict[int, tuple[float, float]]:
        """Those of its episodes, by their ids, latest first."""
        own = self._episodes.filter(cluster=self._ranked["cluster"][place.rank - 1])
        rows = own.sort("start", descending=True)["id", "lat", "lon"].iter_rows()
        return {id_: (lat, lon) for id_, lat, lon in rows}

    def _described(self, ranked: pl.DataFrame) -> Iterator[Place]:
        """The ranking does not need `most_by_one`, which is slow to count for every place."""
        own = self._episodes.join(ranked, on="cluster", how="semi")
        by_one = pl.max_horizontal(pl.len().over("cluster", key) for key in ("vehicle", "driver"))
        most = own.select("cluster", most_by_one=by_one).group_by("cluster").max()
        return map(
            Place._make, ranked.join(most, "cluster").sort("rank")[Place._fields].iter_rows()
        )


def _placed_episodes(db: sqlite3.Connection, scope: Scope) -> pl.DataFrame:
    """An encounter's worse side stands for it, or its other side if that one is left out."""
    # Fetching each column as one JSON array takes half the time of fetching rows.
    query = f"""
        SELECT {", ".join(f"json_group_array({sql})" for sql, _ in _COLUMNS.values())}
        FROM episodes {scope.index("episodes", "INDEXED BY episodes_with_place")}
        WHERE start >= :start AND start < :end AND {_COUNTED} {scope.owner_filter("episodes")}
    """
    arrays = db.execute(query, scope.values).fetchone()
    episodes = pl.DataFrame(
        [
            pl.Series(name, msgspec.json.decode(array), dtype)
            for (name, (_, dtype)), array in zip(_COLUMNS.items(), arrays, strict=True)
        ]
    )
    return (
        episodes.with_columns(
            pl.col("lat", "lon") / _PER_DEGREE, pl.col("vehicle", "driver").hash()
        )
        .sort(pl.col("encounter") != pl.col("id"), maintain_order=True)
        .filter(pl.col("encounter").is_first_distinct())
    )


def _ranked(episodes: pl.DataFrame, zone: ZoneInfo) -> pl.DataFrame:
    start, x, y, z = map(pl.col, ("start", "x", "y", "z"))
    people = pl.min_horizontal("vehicles", "drivers")
    return (
        episodes.lazy()
        .with_columns(day=_local_days(episodes["start"], zone))
        .group_by("cluster")
        .agg(
            pl.col("id").min(),
            pl.mean("x", "y", "z"),
            pl.col("vehicle", "driver", "day").n_unique().name.suffix("s"),
            events=pl.len(),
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
    """A number for each local day. polars lacks some of Python's zones, such as `localtime`."""
    # The local day of a time ends at one of the three midnights from that of its date in UTC.
    days = {day + later for day in (times // DAY_S).unique() for later in range(3)}
    dates = (date(1970, 1, 1) + timedelta(day) for day in sorted(days))
    midnights = [datetime.combine(each, time(), zone).timestamp() for each in dates]
    return pl.Series(np.searchsorted(midnights, times.to_numpy(), "right"))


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
        "reach": NEARBY_M / METRES_PER_DEGREE,
        "shrink": math.cos(math.radians(episode.lat)),
        "limit": limit,
    }
    found = queries.episodes_among(db, [id_ for id_, _ in db.execute(query, values)])
    return sorted(found, key=lambda other: abs(other.start - episode.start))
