"""Keeps out what was erased, including what was still on a box at the time.

What the store held has a tombstone. For the rest, an erasure notes a cutoff for each vehicle: the
moment of the erasure by that vehicle's clock. If the vehicle was out of touch and its clock is not
known to be right, its times prove nothing, and its whole backlog is taken for erased: later driving
looks just like earlier driving under a clock that leapt ahead.
"""

import sqlite3
import time

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import checks, clock, queries, tombstones
from drivenorm.cloud.store.records import StoredEvent

_AGREES_S = 60.0  # a vehicle's clock that is this near ours is right
_SERVICE_DOWN_S = 15.0
# The record that took the least time to arrive shows best how far its clock is ahead of ours.
_AHEAD = """
    SELECT max(ahead) FROM (
        SELECT * FROM (
            SELECT received, start - received AS ahead FROM episodes WHERE vehicle = ?1
            UNION ALL SELECT received, end - received FROM episodes WHERE vehicle = ?1
            UNION ALL SELECT trips.received, coalesce(t, end) - trips.received
                FROM trips LEFT JOIN events USING (vehicle, event_id) WHERE vehicle = ?1
        ) ORDER BY received DESC LIMIT 10
    )
"""


def add(db: sqlite3.Connection, column: str, name: str) -> None:
    """Call before the rows are deleted, since they show what the vehicles' clocks say."""
    wall = time.time()
    now = clock.store_time(db, wall)
    is_serving = abs(wall - queries.metadata(db).get("alive", 0)) < _SERVICE_DOWN_S
    cutoffs = []
    for vehicle in [name] if column == "vehicle" else [row[0] for row in queries.vehicles(db)]:
        (ahead,) = db.execute(_AHEAD, [vehicle]).fetchone()
        cutoff = wall if ahead is None else now + ahead
        is_right = ahead is not None and abs(cutoff - wall) < _AGREES_S
        daemons = _senders(db, vehicle)
        is_in_touch = all(is_serving and checks.is_caught_up(db, each) for each in daemons)
        key = tombstones.key(db, "vehicle", vehicle)
        cutoffs.append((key, max(cutoff, wall) if is_right else cutoff, is_right or is_in_touch))
    # Written last, so that the service is not kept waiting while a large fleet is read.
    row = [tombstones.key(db, column, name), wall]
    id_ = db.execute("INSERT INTO erasures VALUES (NULL, ?, ?)", row).lastrowid
    db.executemany("INSERT INTO cutoffs VALUES (?, ?, ?, ?)", [(id_, *each) for each in cutoffs])


def is_forgotten(db: sqlite3.Connection, vehicle: str) -> bool:
    """Whether it was erased and has not driven since."""
    if queries.is_known(db, vehicle):
        return False
    key = tombstones.key(db, "vehicle", vehicle)
    return bool(db.execute("SELECT 1 FROM erasures WHERE key = ?", [key]).fetchone())


def turn_away(db: sqlite3.Connection, record: StoredEvent, *, is_event: bool = True) -> bool:
    """Whether a record was erased or has expired. If so it gets a tombstone of its own."""
    own: list[tombstones.Mark] = [("event", record.vehicle, record.event_id)] if is_event else []
    if tombstones.has_any(db, own):
        return True
    whole = tombstones.of_whole(record)
    if tombstones.has_any(db, whole) or _precedes_erasure(db, record):
        tombstones.add(db, own + whole)
        return True
    return False


def _precedes_erasure(db: sqlite3.Connection, record: StoredEvent) -> bool:
    """An unsure cutoff follows the backlog, so that it also covers the trip that was under way."""
    keys = tombstones.keys(db, [("vehicle", record.vehicle), ("driver", record.driver or "")])
    query = """
        SELECT id, coalesce(t, at), coalesce(is_sure, 1)
        FROM erasures LEFT JOIN cutoffs ON erasure = id AND vehicle = ?1 WHERE key IN (?1, ?2)
    """
    for id_, cutoff, is_sure in db.execute(query, keys).fetchall():
        if _has_passed(db, record.vehicle, id_):
            # Only the trip that was under way is still to come. Its clock may since have been set.
            if record.type == "trip" and cutoff - DAY_S < record.began <= cutoff:
                return True
        elif record.began <= cutoff:
            return True
        elif not is_sure:
            moved = "UPDATE cutoffs SET t = ? WHERE erasure = ? AND vehicle = ?"
            db.execute(moved, [record.began, id_, keys[0]])
            return True
    return False


def _has_passed(db: sqlite3.Connection, vehicle: str, erasure: int) -> bool:
    """Whether all that was queued for the vehicle at the time of an erasure has arrived."""
    own = checks.read(db, vehicle)  # found even when its daemon's row was erased
    if own != checks.Check() or not (daemons := _senders(db, vehicle)):
        return own.erasure_passed >= erasure
    return all(checks.read(db, each.name).erasure_passed >= erasure for each in daemons)


def _senders(db: sqlite3.Connection, vehicle: str) -> list[queries.Daemon]:
    """An agent that is offline while another serves the vehicle is taken for retired."""
    daemons = queries.daemons_of(db, vehicle)
    return [each for each in daemons if each.online] or daemons
