"""The impacts from which vehicles have not driven on."""

import sqlite3
from typing import NamedTuple

import msgspec

from drivenorm.cloud import aftermath
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import DROVE_ON, Scope, StoredEpisode
from drivenorm.cloud.store.records import IMPACT_WEIGHT
from drivenorm.mqtt.health import Health

_LATER_EPISODES = 20  # the latest are enough: a vehicle that stands adds few
# SQLite takes the other columns from the row that has the max().
_UNENDED = f"""
    SELECT vehicle, id, received FROM (
        SELECT vehicle, id, received, max(start) AS at FROM episodes INDEXED BY episodes_by_weight
        WHERE weight >= {IMPACT_WEIGHT} AND verdict IS NOT 'sensor_error' GROUP BY vehicle
    ) AS latest
    WHERE NOT EXISTS (
        SELECT 1 FROM trips INDEXED BY trips_by_vehicle
        WHERE vehicle = latest.vehicle AND end >= at + {aftermath.SETTLE_S}
            AND drove_at(start, end, metres) >= at + {aftermath.SETTLE_S}
    ) AND NOT EXISTS (SELECT 1 FROM facts WHERE name = '{DROVE_ON}' || latest.id)
"""
_read_health = msgspec.json.Decoder(Health).decode


class Impact(NamedTuple):
    episode: StoredEpisode
    received: float


def unended(db: sqlite3.Connection) -> dict[str, Impact]:
    """Each vehicle's latest impact, unless the store shows that it has driven since."""
    db.create_function("drove_at", 3, aftermath.trip_drove_at, deterministic=True)
    found = {}
    for vehicle, id_, received in db.execute(_UNENDED).fetchall():
        if not (impact := queries.episode(db, id_)):
            continue
        since = Scope(impact.start, vehicles=frozenset([vehicle]))
        later = list(queries.episodes(db, since, "latest", limit=_LATER_EPISODES))
        if all(aftermath.ends_impacts_until(each.record) < impact.start for each in later):
            found[vehicle] = Impact(impact, received)
    return found


def note_driving(db: sqlite3.Connection, vehicle: str, health: bytes, now: float) -> None:
    """Call before a health report replaces the last, which may be the only sign of driving."""
    last = db.execute("SELECT received, health FROM daemons WHERE name = ? AND online", [vehicle])
    since, earlier = last.fetchone() or (now, None)
    if not (earlier and aftermath.kept_moving(_read_health(earlier), _read_health(health))):
        return
    # Every stop sends a report, so only recent impacts are read. Trips end the older ones.
    own = f"""
        SELECT id, received, end FROM (
            SELECT * FROM episodes INDEXED BY episodes_by_vehicle
            WHERE vehicle = ? ORDER BY start DESC LIMIT {_LATER_EPISODES}
        ) WHERE weight >= {IMPACT_WEIGHT}
    """
    for id_, received, end in db.execute(own, [vehicle]).fetchall():
        if aftermath.moved_on(since, now, received, end is not None):
            db.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", [f"{DROVE_ON}{id_}", now])
