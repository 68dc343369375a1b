"""Everything that is read from the ledger."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from drivenorm.cloud.store.records import Record, read_record

_LONG_S = 62 * 86_400  # in a longer period, the worst are found sooner by weight than by time
_LONG_TRIP_S = 6 * 3600  # longer ones are looked up apart, or one would slow every query
_EPISODES = """
    SELECT episodes.id, start, end, verdict, note, payload
    FROM episodes JOIN events USING (vehicle, event_id)
"""
_ORDERS = {"worst": "weight DESC, start DESC", "latest": "start DESC", "earliest": "start"}
# A trip that crosses an end of the period counts by the part of it that lies within.
_PART = "(min(end, :end) - max(start, :start)) / (end - start)"
_CROSSES = "(+start < :start OR +end >= :end) AND +start < :end AND +end > :start"
_AMOUNTS = ("seconds", "metres", "judged", "learning", "faulty")

Order = Literal["worst", "latest", "earliest"]


@dataclass(frozen=True)
class Scope:
    """From `start` up to but not including `end`; of some vehicles or one driver, or of all."""

    start: float = -math.inf
    end: float = math.inf
    vehicles: frozenset[str] = frozenset()
    driver: str = ""

    def whose(self, table: str) -> str:
        names = ", ".join(f":v{number}" for number in range(len(self.vehicles)))
        vehicles = f" AND {table}.vehicle IN ({names})" * bool(names)
        return vehicles + f" AND {table}.driver = :driver" * bool(self.driver)

    def index(self, table: str, otherwise: str) -> str:
        """Without statistics, SQLite's own choice can be a thousand times slower."""
        own = "vehicle" if self.vehicles else "driver" if self.driver else None
        return f"INDEXED BY {table}_by_{own}" if own else otherwise

    @property
    def values(self) -> dict[str, Any]:
        names = {f"v{number}": name for number, name in enumerate(self.vehicles)}
        return {"start": self.start, "end": self.end, "driver": self.driver, **names}


class Episode(NamedTuple):
    id: int
    start: float
    end: float | None  # none while it is open
    verdict: str | None
    note: str
    record: Record  # its latest event


def episode(db: sqlite3.Connection, id_: int) -> Episode | None:
    return next(_read(db.execute(f"{_EPISODES} WHERE episodes.id = ?", [id_])), None)


def episodes(
    db: sqlite3.Connection,
    scope: Scope,
    order: Order,
    *,
    limit: int = -1,
    skipped: int = 0,
    unreviewed: bool = False,
) -> Iterator[Episode]:
    by_weight = order == "worst" and scope.end - scope.start > _LONG_S
    index = f"INDEXED BY episodes_by_{'weight' if by_weight else 'start'}"
    where = "start >= :start AND start < :end" + scope.whose("episodes")
    where += " AND verdict IS NULL AND type = 'flag'" * unreviewed
    chosen = f"""
        SELECT id FROM episodes {scope.index("episodes", index)}
        WHERE {where} ORDER BY {_ORDERS[order]} LIMIT :limit OFFSET :skipped
    """
    query = f"{_EPISODES} WHERE episodes.id IN ({chosen}) ORDER BY {_ORDERS[order]}"
    return _read(db.execute(query, scope.values | {"limit": limit, "skipped": skipped}))


def totals(
    db: sqlite3.Connection, scope: Scope, by: Literal["vehicle", "driver", "''"] = "''"
) -> dict[str, Counter[str]]:
    """Amounts of driving; `conflict`s and `flag`s; and flags by their verdict, or `unreviewed`."""
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    own, is_short = scope.index("trips", ""), f"+end - start <= {_LONG_TRIP_S} AND {_CROSSES}"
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
            WHERE {where} {scope.whose("trips")} {"" if by == "''" else "GROUP BY 2"}
        """
        for count, name, *amounts in db.execute(trips, scope.values):
            if count:
                found[name].update(dict(zip(_AMOUNTS, amounts, strict=True)))
    counts = f"""
        SELECT {by}, type, verdict, count(*)
        FROM episodes {scope.index("episodes", "INDEXED BY episodes_by_start")}
        WHERE start >= :start AND start < :end {scope.whose("episodes")} GROUP BY 1, 2, 3
    """
    for name, type_, verdict, count in db.execute(counts, scope.values):
        found[name][type_] += count
        found[name][verdict or "unreviewed"] += count * (type_ == "flag")
    return dict(found)


def within_the_data(db: sqlite3.Connection, scope: Scope) -> Scope | None:
    """The scope with its open ends closed at the first and last event; None if there is none."""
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


def latest_time(db: sqlite3.Connection, before: float) -> float | None:
    queries = "max(start) FROM episodes WHERE start", "max(end) FROM trips WHERE end"
    times = (db.execute(f"SELECT {query} < ?", [before]).fetchone()[0] for query in queries)
    return max((t for t in times if t is not None), default=None)


def payloads(db: sqlite3.Connection, scope: Scope) -> Iterator[bytes]:
    where = "t >= :start AND t < :end" + scope.whose("events")
    query = f"SELECT payload FROM events WHERE {where} ORDER BY rowid"
    return (payload for (payload,) in db.execute(query, scope.values))


def facts(db: sqlite3.Connection) -> dict[str, Any]:
    return dict(db.execute("SELECT * FROM facts WHERE name != 'session'"))


def vehicles(db: sqlite3.Connection) -> list[Any]:
    """Name, when it was last heard, status and release; then its own daemon's, if it has one."""
    query = """
        SELECT name, vehicles.received, status, release, daemons.received, online, health
        FROM vehicles LEFT JOIN daemons USING (name)
    """
    return db.execute(query).fetchall()


def fleet_daemons(db: sqlite3.Connection) -> list[Any]:
    query = "SELECT * FROM daemons WHERE name NOT IN (SELECT name FROM vehicles) ORDER BY name"
    return db.execute(query).fetchall()


def _read(rows: sqlite3.Cursor) -> Iterator[Episode]:
    return (Episode(*row[:-1], read_record(row[-1])) for row in rows)  # type: ignore[call-arg]
