"""What a stricter `sensitivity` would have left of the stored flags, and how the boxes are set."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Daemon, Scope, StoredEpisode
from drivenorm.cloud.store.records import decode_event
from drivenorm.engine.anomaly.limits import ACUTE_SCALES
from drivenorm.engine.anomaly.rules.sustained import EVIDENCE_NEEDED

LEVELS = sorted(ACUTE_SCALES)
# What each level asks of a flag. A score is a multiple of what the box's own level asked.
_DEMANDS = {"acute": ACUTE_SCALES, "sustained": dict(zip(LEVELS, EVIDENCE_NEEDED, strict=True))}


class Forecast(NamedTuple):
    flags: Counter[str]  # by verdict, or "unreviewed"
    lost: dict[int, Counter[str]]  # the same for each stricter level, mildest first
    levels: Counter[int]  # the flags that were raised at each level
    impacts: int
    unscored: int  # of the paper's rule or an older release


class Setup(NamedTuple):
    """Boxes whose settings are alike."""

    settings: str  # their hash; empty if the boxes have not reported one
    release: str
    boxes: list[Daemon]
    levels: Counter[int]  # the boxes whose latest trip or flag had each level


def is_lost(kind: str, sensitivity: int | None, score: float | None, level: int) -> bool:
    """Whether a flag would not have been raised at `level`. A stricter box is left as it is."""
    if kind not in _DEMANDS or sensitivity is None or score is None or sensitivity <= level:
        return False
    return score <= _DEMANDS[kind][level] / _DEMANDS[kind][sensitivity]


def forecast(db: sqlite3.Connection, scope: Scope) -> Forecast:
    query = (
        f"SELECT kind, sensitivity, score, verdict, count(*) {_flags(scope)} GROUP BY 3, 1, 2, 4"
    )
    rows = db.execute(query, scope.values).fetchall()
    flags, levels, impacts, unscored = Counter[str](), Counter[int](), 0, 0
    lost = {level: Counter[str]() for level in reversed(LEVELS)}
    for kind, sensitivity, score, verdict, count in rows:
        flags[verdict or "unreviewed"] += count
        if kind == "impact":
            impacts += count
        elif kind not in _DEMANDS or None in (sensitivity, score):
            unscored += count
        else:
            levels[sensitivity] += count
        for level, verdicts in lost.items():
            if is_lost(kind, sensitivity, score, level):
                verdicts[verdict or "unreviewed"] += count
    stricter = {level: lost[level] for level in lost if level < max(levels, default=0)}
    return Forecast(flags, stricter, levels, impacts, unscored)


def confirmed_but_lost(
    db: sqlite3.Connection, scope: Scope, levels: Iterable[int], limit: int
) -> dict[int, list[StoredEpisode]]:
    """The worst confirmed flags that each level would lose, for the levels that lose any."""
    query = f"SELECT id, kind, sensitivity, score {_flags(scope)} AND verdict = 'confirmed'"
    rows = db.execute(query, scope.values).fetchall()
    lost = {
        level: [id_ for id_, kind, own, score in rows if is_lost(kind, own, score, level)]
        for level in levels
    }
    return {level: queries.episodes_among(db, ids, limit) for level, ids in lost.items() if ids}


def _flags(scope: Scope) -> str:
    return f"""
        FROM episodes {scope.index("episodes", "INDEXED BY episodes_by_score")}
        WHERE type = 'flag' AND start >= :start AND start < :end {scope.owner_filter("episodes")}
    """


def setups(db: sqlite3.Connection) -> list[Setup]:
    """The commonest first. Boxes that have reported no settings come last."""
    groups = defaultdict(list)
    for box in queries.daemons(db):
        settings = box.health.settings
        groups[settings, box.health.release if settings else ""].append(box)
    found = [
        Setup(*key, boxes, Counter(filter(None, (_latest_level(db, box.name) for box in boxes))))
        for key, boxes in groups.items()
    ]
    return sorted(found, key=lambda setup: (not setup.settings, -len(setup.boxes)))


def _latest_level(db: sqlite3.Connection, vehicle: str) -> int | None:
    flag = """
        SELECT start, sensitivity FROM episodes INDEXED BY episodes_by_vehicle
        WHERE vehicle = ? AND type = 'flag' ORDER BY start DESC LIMIT 1
    """
    trip = """
        SELECT end, event_id FROM trips INDEXED BY trips_by_vehicle
        WHERE vehicle = ?1 ORDER BY end DESC LIMIT 2
    """  # two, because a trip under way has no event yet
    trip = f"SELECT end, payload FROM ({trip}) JOIN events USING (event_id) WHERE vehicle = ?1"
    found = db.execute(flag, [vehicle]).fetchall()
    found += [(end, decode_event(body).sensitivity) for end, body in db.execute(trip, [vehicle])]
    return max(found, key=lambda row: row[0])[1] if found else None
