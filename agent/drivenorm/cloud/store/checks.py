"""How far the store has checked each daemon's events.

A daemon is found by a hash of its name, so its cursor outlasts both retention and an erasure.
"""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from drivenorm.cloud.store import tombstones
from drivenorm.cloud.store.queries import Daemon
from drivenorm.mqtt.health import Health


class Check(NamedTuple):
    cursor: str | None = None  # None until the daemon has answered a request
    events_sent: int = 0  # as its health had it when the last complete check began
    never_arrived: int = 0
    erasure_heard: int = 0  # the last erasure before it reported an empty outbox
    sent_when_heard: int = 0  # its `events_sent` in that report
    erasure_passed: int = 0  # all that it had queued before this erasure has arrived


def read(db: sqlite3.Connection, daemon: str) -> Check:
    key = tombstones.key(db, "daemon", daemon)
    row = db.execute("SELECT * FROM checks WHERE daemon = ?", [key]).fetchone()
    return Check(*row[1:]) if row else Check()


def never_arrived(db: sqlite3.Connection, daemons: Sequence[Daemon]) -> dict[str, int]:
    """The number of events that were given up on, for each daemon that has any."""
    counts = dict(db.execute("SELECT daemon, never_arrived FROM checks WHERE never_arrived"))
    if not counts:
        return {}
    keys = tombstones.keys(db, (("daemon", each.name) for each in daemons))
    return {
        each.name: counts[key] for each, key in zip(daemons, keys, strict=True) if key in counts
    }


def write(db: sqlite3.Connection, daemon: str, check: Check) -> None:
    if check.cursor is None or check.events_sent >= check.sent_when_heard:
        check = check._replace(erasure_passed=check.erasure_heard)
    key = tombstones.key(db, "daemon", daemon)
    db.execute("REPLACE INTO checks VALUES (?, ?, ?, ?, ?, ?, ?)", [key, *check])


def note_report(db: sqlite3.Connection, daemon: str, health: Health) -> None:
    """Call with each health report that has just been sent."""
    (last,) = db.execute("SELECT max(id) FROM erasures").fetchone()
    if last and _has_sent_all(health):
        check = read(db, daemon)
        write(db, daemon, check._replace(erasure_heard=last, sent_when_heard=health.events_sent))


def is_caught_up(db: sqlite3.Connection, daemon: Daemon) -> bool:
    """Whether it is connected and has nothing more for us, as far as we can find out."""
    check = read(db, daemon.name)
    is_checked = check.cursor is None or daemon.health.events_sent == check.events_sent
    return daemon.online and _has_sent_all(daemon.health) and is_checked


def _has_sent_all(health: Health) -> bool:
    """On connecting, a daemon first repeats a report that it made while it was cut off."""
    return health.online and health.cloud_connected and not health.outbox


def has_seen(db: sqlite3.Connection, vehicle: str, event_id: str) -> bool:
    """Whether an event is stored, was once, or arrived and was turned away."""
    query = "SELECT 1 FROM events WHERE vehicle = ? AND event_id = ?"
    return bool(db.execute(query, [vehicle, event_id]).fetchone()) or tombstones.has_any(
        db, [("event", vehicle, event_id), ("skipped", vehicle, event_id)]
    )
