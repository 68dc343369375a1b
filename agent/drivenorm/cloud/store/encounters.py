"""Joins the conflicts that two of the fleet's vehicles report of one encounter.

An episode's `encounter` is the id of the worst episode of its encounter, which may be its own.
It is null for an episode that stands alone.
"""

import sqlite3
from collections.abc import Iterable

WORST_FIRST = "weight DESC, start, vehicle, episode_id"  # not by id, which follows arrival
# More than this is no encounter of two vehicles, and would make every write slow.
_MAX_EPISODES = 32
# Two episodes are linked if they overlap or began within 5 s, so each counts as at least 5 s long.
# The index has the same expression. SQLite uses it only against a value with no affinity, hence
# the unary + in _LINKED.
_REACH = "max({0}.start + 5, coalesce({0}.end, 0))"
_LINKED = f"""
    SELECT other.id FROM episodes AS own CROSS JOIN episodes AS other INDEXED BY episodes_by_pair
    WHERE own.id = ? AND other.pair = own.pair AND other.vehicle != own.vehicle
        AND {_REACH.format("other")} >= +own.start AND other.start <= {_REACH.format("own")}
    LIMIT {_MAX_EPISODES}
"""


def separate(db: sqlite3.Connection, where: str, values: list[object]) -> list[int]:
    """Undo the encounters of the episodes that match. Return their episodes' ids, for `join`."""
    own = f"encounter IN (SELECT encounter FROM episodes WHERE {where})"
    ids = [id_ for (id_,) in db.execute(f"SELECT id FROM episodes WHERE {own}", values)]
    db.executemany("UPDATE episodes SET encounter = NULL WHERE id = ?", zip(ids))
    return ids


def join(db: sqlite3.Connection, episodes: Iterable[int]) -> None:
    """Find the encounter of each of these episodes, if it still exists."""
    seen: set[int] = set()
    for episode in episodes:
        if episode in seen:
            continue
        seen.update(members := _members(db, episode))
        if 1 < len(members) <= _MAX_EPISODES:
            among = f"id IN ({', '.join(map(str, members))})"
            worst = f"SELECT id FROM episodes WHERE {among} ORDER BY {WORST_FIRST} LIMIT 1"
            db.execute(f"UPDATE episodes SET encounter = ({worst}) WHERE {among}")


def delete(db: sqlite3.Connection, where: str, values: list[object]) -> None:
    """Delete episodes, so that what is left of their encounters still counts."""
    left = separate(db, where, values)
    db.execute(f"DELETE FROM episodes WHERE {where}", values)
    join(db, left)


def _members(db: sqlite3.Connection, episode: int) -> list[int]:
    """One vehicle may clear and raise again while the other's episode lasts, so links chain."""
    members = [episode]
    for member in members:
        if len(members) > _MAX_EPISODES:
            break
        members.extend([id_ for (id_,) in db.execute(_LINKED, [member]) if id_ not in members])
    return members
