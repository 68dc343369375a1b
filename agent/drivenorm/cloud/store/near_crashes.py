"""What made a conflict a near-crash. Its event says only that one of the two was flagged."""

import sqlite3

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import StoredEpisode

_MAX_FLAGS = 6


def open_flags(db: sqlite3.Connection, conflict: StoredEpisode) -> list[StoredEpisode]:
    """Either vehicle's flags that were open during a near-crash, worst first."""
    if not conflict.record.near_crash:
        return []
    query = f"""
        SELECT id FROM episodes INDEXED BY episodes_by_vehicle
        WHERE vehicle = :vehicle AND type = 'flag' AND start BETWEEN :start - {DAY_S} AND :end
            AND (end IS NULL OR end >= :start)
    """
    span = {"start": conflict.start, "end": conflict.end or conflict.start}
    vehicles = {side.record.vehicle for side in (conflict, *queries.other_sides(db, conflict.id))}
    ids = [id_ for name in vehicles for (id_,) in db.execute(query, span | {"vehicle": name})]
    return queries.episodes_among(db, ids, _MAX_FLAGS)
