"""Every query that reads the event store."""

import functools
import math
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import msgspec

from drivenorm.clock import DAY_S
from drivenorm.cloud.store.encounters import WORST_FIRST
from drivenorm.cloud.store.records import StoredEvent, decode_event
from drivenorm.mqtt.health import Health
from drivenorm.settings import Shard

_AGENT = re.compile(r"fleet(-[0-9]{1,6}-of-[1-9][0-9]{0,5})?")
DROVE_ON = "drove on from "  # followed by an impact's id, this names a row of `facts`
# Beyond this, the index on rank finds the worst episodes faster than the index on time.
_LONG_PERIOD_S = 62 * DAY_S
# Longer trips get a query of their own, so that the others can search a narrow range of end times.
_LONG_TRIP_S = 6 * 3600
_EPISODES = """
    SELECT episodes.id, start, end, verdict, note, lat, lon, heading, payload
    FROM episodes JOIN events USING (vehicle, event_id)
"""
_ORDERS = {  # sensor errors come last among the worst
    "worst": "verdict IS NOT 'sensor_error' DESC, weight DESC, start DESC, id DESC",
    "latest": "start DESC, id DESC",
    "earliest": "start, id",
}
_FOLLOWS = {  # the unreviewed episodes that come after the episode :after
    "worst": "(weight, start, id) < (SELECT weight, start, id FROM episodes WHERE id = :after)",
    "latest": "(start, id) < (SELECT start, id FROM episodes WHERE id = :after)",
    "earliest": "(start, id) > (SELECT start, id FROM episodes WHERE id = :after)",
}
# A trip that crosses an end of the period counts by the fraction that lies within it.
# A unary + keeps SQLite from using an index for that term.
_PART = "(min(end, :end) - max(start, :start)) / (end - start)"
_CROSSES = "(+start < :start OR +end >= :end) AND +start < :end AND +end > :start"
_AMOUNTS = ("seconds", "metres", "judged", "learning", "faulty")
_COMPASS = "north north-east east south-east south south-west west north-west"

Owner = Literal["vehicle", "driver"]
Order = Literal["worst", "latest", "earliest"]


@dataclass(frozen=True)
class Scope:
    """From `start` up to but not including `end`; of some vehicles or one driver, or of all."""

    start: float = -math.inf
    end: float = math.inf
    vehicles: frozenset[str] = frozenset()
    driver: str = ""

    def owner_filter(self, table: str) -> str:
        """SQL conditions that select the vehicles and the driver, to append to a WHERE."""
        names = ", ".join(f":v{number}" for number in range(len(self.vehicles)))
        vehicles = f" AND {table}.vehicle IN ({names})" * bool(names)
        return vehicles + f" AND {table}.driver = :driver" * bool(self.driver)

    def once_filter(self, by: str = "''") -> str:
        """An SQL condition that keeps one episode of each encounter, to append to a WHERE.

        That is the worst among the vehicles in question. A single vehicle keeps all of its own.
        """
        if by == "vehicle" or len(self.vehicles) == 1:
            return ""
        owners = self.owner_filter("mate") + " AND mate.driver = episodes.driver" * (by == "driver")
        if not owners:
            return " AND (encounter IS NULL OR encounter = id)"
        mates = f"""
            FROM episodes AS mate INDEXED BY episodes_by_encounter
            WHERE mate.encounter = episodes.encounter {owners}
        """
        return f""" AND (
            encounter IS NULL OR NOT EXISTS (SELECT 1 {mates} AND mate.vehicle != episodes.vehicle)
            OR id = (SELECT id {mates} ORDER BY {WORST_FIRST} LIMIT 1)
        )"""

    def index(self, table: str, otherwise: str) -> str:
        """An INDEXED BY clause. Without statistics, SQLite's choice can be 1,000 times slower."""
        own = "vehicle" if self.vehicles else "driver" if self.driver else None
        return f"INDEXED BY {table}_by_{own}" if own else otherwise

    @property
    def values(self) -> dict[str, Any]:
        names = {f"v{number}": name for number, name in enumerate(self.vehicles)}
        return {"start": self.start, "end": self.end, "driver": self.driver, **names}


class StoredEpisode(NamedTuple):
    """A flag or a conflict from raise to clear, with the operator's verdict."""

    id: int
    start: float
    end: float | None  # None until it clears
    verdict: str | None
    note: str
    lat: float | None  # where it was raised, if any of its events says
    lon: float | None
    heading: float | None
    record: StoredEvent  # the event that describes it best

    @property
    def position(self) -> tuple[float, float]:
        """Only for an episode that has one."""
        assert self.lat is not None
        assert self.lon is not None
        return self.lat, self.lon

    @property
    def compass_point(self) -> str:
        """Its heading in words. Only for an episode that has one."""
        assert self.heading is not None
        return _COMPASS.split()[int((self.heading + 22.5) // 45) % 8]

    @property
    def interrupted(self) -> bool:
        """A true clear always describes its episode, so any other end was an interrupted one."""
        return self.record.interrupted or (self.end is not None and self.record.state != "cleared")


class Review(NamedTuple):
    """One change of an episode's verdict or note."""

    at: float | None  # None if an older release saved it
    reviewer: str  # the name given at login, if any
    verdict: str | None
    note: str


def reviews(db: sqlite3.Connection, id_: int) -> list[Review]:
    """An episode's history, oldest first. Its length is the version of the verdict."""
    query = "SELECT at, reviewer, verdict, note FROM reviews WHERE episode = ? ORDER BY version"
    return [Review(*row) for row in db.execute(query, [id_])]


def episode(db: sqlite3.Connection, id_: int) -> StoredEpisode | None:
    return next(_read(db.execute(f"{_EPISODES} WHERE episodes.id = ?", [id_])), None)


def episodes_among(
    db: sqlite3.Connection, ids: list[int], limit: int = -1, skipped: int = 0
) -> list[StoredEpisode]:
    """Worst first."""
    chosen = f"""
        SELECT id FROM episodes WHERE id IN (SELECT value FROM json_each(?))
        ORDER BY {_ORDERS["worst"]} LIMIT ? OFFSET ?
    """
    query = f"{_EPISODES} WHERE episodes.id IN ({chosen}) ORDER BY {_ORDERS['worst']}"
    return list(_read(db.execute(query, [str(ids), limit, skipped])))


def other_sides(db: sqlite3.Connection, id_: int) -> list[StoredEpisode]:
    """The other vehicle's episodes of the same encounter, if it is one of the fleet's."""
    mates = """
        SELECT mate.id FROM episodes AS own JOIN episodes AS mate USING (encounter)
        WHERE own.id = ? AND mate.vehicle != own.vehicle
    """
    return list(
        _read(db.execute(f"{_EPISODES} WHERE episodes.id IN ({mates}) ORDER BY start", [id_]))
    )


def episodes(
    db: sqlite3.Connection,
    scope: Scope,
    order: Order,
    *,
    limit: int = -1,
    skipped: int = 0,
    unreviewed: bool = False,
    both_sides: bool = False,
) -> Iterator[StoredEpisode]:
    """An encounter between two of the scope's vehicles is listed once, unless `both_sides`."""
    among = _among(scope, order, unreviewed=unreviewed, both_sides=both_sides)
    chosen = f"SELECT id {among} ORDER BY {_ORDERS[order]} LIMIT :limit OFFSET :skipped"
    query = f"{_EPISODES} WHERE episodes.id IN ({chosen}) ORDER BY {_ORDERS[order]}"
    return _read(db.execute(query, scope.values | {"limit": limit, "skipped": skipped}))


class Counts(NamedTuple):
    total: int
    unreviewed: int


def count(db: sqlite3.Connection, scope: Scope) -> Counts:
    """How many `episodes` lists."""
    query = f"SELECT count(*), count(*) - count(verdict) {_among(scope, 'earliest')}"
    return Counts(*db.execute(query, scope.values).fetchone())


def next_unreviewed(
    db: sqlite3.Connection, scope: Scope, order: Order, after: int | None
) -> int | None:
    """The id that follows `after` in the queue. At its end, the first of those passed over."""
    among = _among(scope, order, unreviewed=True)
    for where in [_FOLLOWS[order]] * (after is not None) + ["id IS NOT :after"]:
        query = f"SELECT id {among} AND {where} ORDER BY {_ORDERS[order]} LIMIT 1"
        if row := db.execute(query, scope.values | {"after": after}).fetchone():
            return int(row[0])
    return None


def _among(
    scope: Scope, order: Order, *, unreviewed: bool = False, both_sides: bool = False
) -> str:
    """The FROM and WHERE of a list of episodes, with the index that suits its order."""
    by_rank = order == "worst" and scope.end - scope.start > _LONG_PERIOD_S
    index = f"INDEXED BY episodes_by_{'rank' if by_rank else 'start'}"
    where = "start >= :start AND start < :end" + scope.owner_filter("episodes")
    where += " AND verdict IS NULL" * unreviewed + ("" if both_sides else scope.once_filter())
    return f"FROM episodes {scope.index('episodes', index)} WHERE {where}"


def latest_change(db: sqlite3.Connection) -> int:
    """Every new episode, and every change to one, takes the next number."""
    return int(db.execute("SELECT latest FROM changes").fetchone()[0])


def changes(
    db: sqlite3.Connection, scope: Scope, after: int, limit: int
) -> list[tuple[int, StoredEpisode]]:
    """The owners' episodes of any date whose last change is after `after`, each with its number."""
    query = f"""
        SELECT changed, id FROM episodes INDEXED BY episodes_by_change
        JOIN events USING (vehicle, event_id)
        WHERE changed > :after {scope.owner_filter("episodes")} ORDER BY changed LIMIT :limit
    """
    rows = db.execute(query, scope.values | {"after": after, "limit": limit})
    return [(number, found) for number, id_ in rows if (found := episode(db, id_))]


def totals(
    db: sqlite3.Connection, scope: Scope, by: Literal["vehicle", "driver", "''"] = "''"
) -> dict[str, Counter[str]]:
    """Totals for each vehicle or driver, or for the whole scope under the key "".

    Each counter holds the trips' `_AMOUNTS`, the number of episodes of each type (`flag`,
    `conflict`), and the number of flags with each verdict or `unreviewed`. Those of conflicts are
    under `conflict unreviewed` and so on.
    """
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    own, is_short = scope.index("trips", ""), f"+end - start <= {_LONG_TRIP_S} AND {_CROSSES}"
    # Whole trips, then short ones across the period's start and across its end, then long ones.
    for part, index, where in (
        ("", own, "end >= :start AND end < :end AND +start >= :start"),
        (
            _PART,
            own,
            f"end BETWEEN :start AND :start + {_LONG_TRIP_S} AND +end < :end AND {is_short}",
        ),
        (_PART, own, f"end BETWEEN :end AND :end + {_LONG_TRIP_S} AND {is_short}"),
        (_PART, "INDEXED BY trips_by_length", f"end - start > {_LONG_TRIP_S} AND {_CROSSES}"),
    ):
        sums = ", ".join(f"total({amount}{part and ' * '}{part})" for amount in _AMOUNTS)
        trips = f"""
            SELECT count(*), {by}, {sums} FROM trips {index}
            WHERE {where} {scope.owner_filter("trips")} {"" if by == "''" else "GROUP BY 2"}
        """
        for trip_count, name, *amounts in db.execute(trips, scope.values):
            if trip_count:
                found[name].update(dict(zip(_AMOUNTS, amounts, strict=True)))
    counts = f"""
        SELECT {by}, type, verdict, count(*)
        FROM episodes {scope.index("episodes", "INDEXED BY episodes_by_start")}
        WHERE start >= :start AND start < :end {scope.owner_filter("episodes")}
            {scope.once_filter(by)}
        GROUP BY 1, 2, 3
    """
    for name, type_, verdict, number in db.execute(counts, scope.values):
        found[name][type_] += number
        found[name]["conflict " * (type_ == "conflict") + (verdict or "unreviewed")] += number
    return dict(found)


def clamp_to_data(db: sqlite3.Connection, scope: Scope) -> Scope | None:
    """Replace infinite ends by the times of the first and last event. None if there is no event."""
    ends = [
        db.execute(f"SELECT {column} FROM {table} ORDER BY {key} {way} LIMIT 1").fetchone()
        for table, key, column in (
            ("episodes", "start", "start, start"),
            ("trips", "end", "start, end"),
        )
        for way in ("ASC", "DESC")
    ]
    if not (times := [t for pair in filter(None, ends) for t in pair]):
        return scope if math.isfinite(scope.end - scope.start) else None
    start = scope.start
    if not math.isfinite(start):  # the trip that ends first need not be the first to start
        query = "SELECT min(start) FROM trips WHERE end <= ? + (SELECT max(end - start) FROM trips)"
        (earliest,) = db.execute(query, [min(times)]).fetchone()
        start = min(*times, math.inf if earliest is None else earliest, scope.end - 1)
    return replace(
        scope, start=start, end=scope.end if math.isfinite(scope.end) else max(*times, start) + 1
    )


def latest_time(db: sqlite3.Connection, before: float, vehicle: str = "") -> float | None:
    queries = "max(start) FROM episodes WHERE start", "max(end) FROM trips WHERE end"
    own, values = " AND vehicle = :vehicle" * bool(vehicle), {"before": before, "vehicle": vehicle}
    times = (db.execute(f"SELECT {each} < :before{own}", values).fetchone()[0] for each in queries)
    return max((t for t in times if t is not None), default=None)


def payloads(db: sqlite3.Connection, scope: Scope) -> Iterator[bytes]:
    where = "t >= :start AND t < :end" + scope.owner_filter("events")
    query = f"SELECT payload FROM events WHERE {where} ORDER BY rowid"
    return (payload for (payload,) in db.execute(query, scope.values))


def metadata(db: sqlite3.Connection) -> dict[str, Any]:
    """The last heartbeat and the data quality counters. The secrets are left out."""
    query = "SELECT * FROM facts WHERE name NOT IN ('session', 'salt') AND name NOT GLOB ?"
    return dict(db.execute(query, [f"{DROVE_ON}*"]))


class Daemon(NamedTuple):
    name: str
    received: float
    online: bool
    health: Health  # its last report, which a will leaves in place

    @property
    def is_agent(self) -> bool:
        """Whether it serves a fleet, and is no vehicle itself."""
        return self.health.status is None and bool(_AGENT.fullmatch(self.name))

    def serves(self, vehicle: str) -> bool:
        """Whether it is an agent, and the vehicle is in its shard if it has one."""
        return self.is_agent and _shard_of(self.name).holds(vehicle)


@functools.lru_cache
def _shard_of(agent: str) -> Shard:
    number, of = map(int, re.findall("[0-9]+", agent) or (0, 1))
    return Shard.model_construct(number=number, of=of)


def vehicles(db: sqlite3.Connection) -> list[Any]:
    return db.execute("SELECT name, received, status, release FROM vehicles").fetchall()


def daemons(db: sqlite3.Connection, pattern: str = "*") -> list[Daemon]:
    return _daemons(db.execute("SELECT * FROM daemons WHERE name GLOB ? ORDER BY name", [pattern]))


def daemon(db: sqlite3.Connection, name: str) -> Daemon | None:
    return next(iter(_daemons(db.execute("SELECT * FROM daemons WHERE name = ?", [name]))), None)


def daemons_of(db: sqlite3.Connection, vehicle: str) -> list[Daemon]:
    """The vehicle's own daemon, or else the fleet agents that may serve it."""
    own = daemon(db, vehicle)
    return [own] if own else [each for each in daemons(db, "fleet*") if each.serves(vehicle)]


def names(db: sqlite3.Connection, of: Owner) -> list[str]:
    """Every name that has a trip or an episode. Each step leaps to the next name in an index."""
    query = """
        WITH RECURSIVE found(name) AS (
            SELECT '' UNION ALL
            SELECT (SELECT min({of}) FROM {table} WHERE {of} > name) FROM found WHERE name NOTNULL
        ) SELECT name FROM found WHERE name != ''
    """
    rows = (db.execute(query.format(of=of, table=table)) for table in ("trips", "episodes"))
    return sorted({name for each in rows for (name,) in each}, key=str.casefold)


def is_known(db: sqlite3.Connection, vehicle: str) -> bool:
    return bool(db.execute("SELECT 1 FROM vehicles WHERE name = ?", [vehicle]).fetchone())


def has_owner(db: sqlite3.Connection, owner: Owner, name: str) -> bool:
    if owner == "vehicle":
        return is_known(db, name) or bool(daemon(db, name))
    query = """
        SELECT 1 FROM trips WHERE driver = ?1 UNION ALL SELECT 1 FROM episodes WHERE driver = ?1
    """
    return bool(db.execute(query, [name]).fetchone())


def _daemons(rows: sqlite3.Cursor) -> list[Daemon]:
    return [
        Daemon(name, at, bool(online), msgspec.json.decode(health, type=Health))
        for name, at, online, health in rows
    ]


def _read(rows: sqlite3.Cursor) -> Iterator[StoredEpisode]:
    return (StoredEpisode(*row[:-1], decode_event(row[-1])) for row in rows)  # type: ignore[call-arg]
