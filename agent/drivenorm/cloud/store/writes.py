"""Everything that is written to the event store. The caller commits."""

import secrets
import sqlite3
import time
from typing import Literal

import msgspec

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import encounters, erasures, impacts, tombstones
from drivenorm.cloud.store.queries import DROVE_ON
from drivenorm.cloud.store.records import (
    MAX_BYTES,
    StoredEvent,
    check_utf8_and_depth,
    decode_event,
    event_id_of,
)
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent, Escalation, OpenTrip, to_json
from drivenorm.names import normal_name

VERDICTS = ("confirmed", "trivial", "not_at_fault", "sensor_error")
MAX_NOTE = 2000
_HISTORY_TABLES = ("events", "episodes", "trips")
_STATUS_TABLES = ("vehicles", "daemons")
_PRUNE_BATCH_ROWS = 5000
_TOMBSTONE_S = 400 * DAY_S  # of an event that expired or was skipped; an erased one's lasts
_OPEN = "open"  # in place of the event id of a trip that has not ended
_SAME_TRIP = """
    trips INDEXED BY trips_by_vehicle
    WHERE vehicle = ?1 AND end >= ?2 AND (start = ?2 OR (start < ?3 AND end > ?2))
"""

# With :describes, this event describes the episode from now on. The two then expire together.
_UPSERT_EPISODE = """
    INSERT INTO episodes (
        vehicle, episode_id, driver, type, start, end, pair, lat, lon, heading,
        event_id, received, weight, kind, score, sensitivity
    ) VALUES (
        :vehicle, :episode_id, :driver, :type, :start, :end, :pair, :lat, :lon, :heading,
        :event_id, :received, :weight, :kind, :score, :sensitivity
    ) ON CONFLICT (vehicle, episode_id) DO UPDATE SET
        start = min(start, :start), end = coalesce(:end, end), pair = coalesce(pair, :pair),
        lat = coalesce(lat, :lat), lon = coalesce(lon, :lon), heading = coalesce(heading, :heading),
        event_id = iif(:describes, :event_id, event_id),
        received = iif(:describes, :received, received),
        weight = iif(:describes, :weight, weight),
        kind = iif(:describes, :kind, kind),
        score = iif(:describes, :score, score),
        sensitivity = iif(:describes, :sensitivity, sensitivity)
"""
_EPISODE_ID = "SELECT id FROM episodes WHERE vehicle = ? AND episode_id = ?"
_DESCRIPTION = """
    SELECT payload FROM episodes JOIN events USING (vehicle, event_id)
    WHERE vehicle = ? AND episode_id = ?
"""


def add_event(
    db: sqlite3.Connection, sender: str, payload: bytes, now: float
) -> StoredEvent | None:
    """Store an event once, and return it if it is new.

    Count and skip one that is invalid or names another vehicle.
    """
    if len(payload) > MAX_BYTES:
        _skip(db, sender, payload, now, "oversized")
        return None
    try:
        check_utf8_and_depth(payload)
        record = decode_event(payload)
    except ValueError:
        _skip(db, sender, payload, now, "malformed")
        return None
    if record.vehicle != sender:
        _skip(db, sender, payload, now, "sent for another vehicle")
        return None
    row = [sender, record.event_id, record.driver or "", record.t, now, payload]
    if (
        not erasures.turn_away(db, record)
        and db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", row).rowcount
    ):
        _index(db, record, now)
        return record
    return None


def add_open_trip(db: sqlite3.Connection, vehicle: str, trip: OpenTrip, now: float) -> bool:
    """Count a trip's hours until its event replaces them, and say whether they were news.

    Raises ValueError if it is invalid.
    """
    about = {"type": "trip", "event_id": _OPEN, "vehicle": vehicle, "t": trip.end}
    record = msgspec.convert(msgspec.structs.asdict(trip) | about, StoredEvent)
    newer = f"SELECT 1 FROM {_SAME_TRIP} AND (event_id != '{_OPEN}' OR end >= ?3)"
    is_known = db.execute(newer, [vehicle, trip.start, trip.end]).fetchone()
    if is_known or erasures.turn_away(db, record, is_event=False):
        return False
    _add_trip(db, record, now)
    return True


def _skip(db: sqlite3.Connection, sender: str, payload: bytes, now: float, why: str) -> None:
    _increment(db, f"skipped: {why}")
    if event_id := event_id_of(payload):  # so that we do not ask for it again
        tombstones.add(db, [("skipped", sender, event_id)], now + _TOMBSTONE_S)


def _add_trip(db: sqlite3.Connection, record: StoredEvent, now: float) -> None:
    assert record.end is not None
    vehicle, start, end = record.vehicle, record.began, record.end
    db.execute(f"DELETE FROM {_SAME_TRIP} AND event_id = '{_OPEN}'", [vehicle, start, end])
    # Whole seconds are counted, so a trip can have one extra at each end. Capping it there
    # keeps one bad event from distorting the fleet's hours.
    seconds = end - start if record.seconds is None else min(record.seconds, end - start + 2)
    judged = seconds if record.judged_s is None else record.judged_s
    parts = (min(part or 0, seconds) for part in (judged, record.learning_s, record.fault_s))
    amounts = record.distance_m, seconds, *parts
    row = [end, vehicle, record.event_id, record.driver or "", start, now, *amounts]
    db.execute("REPLACE INTO trips VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def _index(db: sqlite3.Connection, record: StoredEvent, now: float) -> None:
    """Update the tables that are derived from events: vehicles, trips and episodes."""
    db.execute(
        "INSERT INTO vehicles VALUES (?1, ?2, NULL, ?3)"
        " ON CONFLICT (name) DO UPDATE SET received = ?2, release = ?3",
        [record.vehicle, now, record.release],
    )
    if record.clock_unsynchronised:
        _increment(db, "unsynchronised")
    if record.type == "trip":
        _add_trip(db, record, now)
    elif record.type != "risk":
        _add_to_episode(db, record, now)


def _add_to_episode(db: sqlite3.Connection, record: StoredEvent, now: float) -> None:
    key = [record.vehicle, record.episode_id]
    held = db.execute(_DESCRIPTION, key).fetchone()
    values = msgspec.structs.asdict(record) | {
        "driver": record.driver or "",
        "type": record.episode_type,
        "start": record.began,
        "end": max(record.t, record.began) if record.state == "cleared" else None,
        "pair": record.pair if record.type == "conflict" and record.pair else None,
        "received": now,
        "weight": record.weight,
        "kind": record.kind or None,
        "describes": not held or record.precedence > decode_event(held[0]).precedence,
    }
    db.execute(_UPSERT_EPISODE, values)
    if record.type == "conflict":  # its times or its weight may have changed
        (id_,) = db.execute(_EPISODE_ID, key).fetchone()
        encounters.join(db, [id_, *encounters.separate(db, "id = ?", [id_])])


def save_status(
    db: sqlite3.Connection, vehicle: str, status: bytes, now: float, retained: bool
) -> None:
    """An unchanged retained status leaves `received` alone: every connect redelivers it."""
    db.execute(
        "INSERT INTO vehicles VALUES (?1, ?2, ?3, NULL) ON CONFLICT (name)"
        " DO UPDATE SET received = ?2, status = ?3 WHERE status IS NOT ?3 OR NOT ?4",
        [vehicle, now, status, retained],
    )


def clear_status(db: sqlite3.Connection, vehicle: str) -> None:
    """Drop a vehicle's status only. Its row and its history expire at their usual time."""
    db.execute("UPDATE vehicles SET status = NULL WHERE name = ?", [vehicle])


def save_health(
    db: sqlite3.Connection, daemon: str, health: bytes, online: bool, now: float, retained: bool
) -> None:
    if not retained:  # else we were away, and may have missed reports
        impacts.note_driving(db, daemon, health, now)
    db.execute(
        "INSERT INTO daemons VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name)"
        " DO UPDATE SET received = ?2, online = ?3, health = ?4"
        " WHERE health != ?4 OR NOT ?5",
        [daemon, now, online, health, retained],
    )


def save_last_will(db: sqlite3.Connection, daemon: str, will: bytes, now: float) -> None:
    """Mark a daemon offline. Keep its last health report, which says if the vehicle was parked."""
    db.execute(
        "INSERT INTO daemons VALUES (?1, ?2, 0, ?3)"
        " ON CONFLICT (name) DO UPDATE SET received = ?2, online = 0 WHERE online",
        [daemon, now, will],
    )


def mark_offline(db: sqlite3.Connection, daemon: str) -> None:
    """For a daemon that has not answered the roll call."""
    db.execute("UPDATE daemons SET online = 0 WHERE name = ?", [daemon])


def save_heartbeat(db: sqlite3.Connection, now: float, flag_lists: dict[str, list[str]]) -> None:
    rows = [("alive", now), ("flag lists", msgspec.json.encode(flag_lists))]
    db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)


def mark_simulated(db: sqlite3.Connection) -> None:
    """Have the pages say that this store's traffic is simulated."""
    db.execute("REPLACE INTO facts VALUES ('simulated', 1)")


def _increment(db: sqlite3.Connection, name: str) -> None:
    db.execute(
        "INSERT INTO facts VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET value = value + 1", [name]
    )


def session_id(db: sqlite3.Connection) -> str:
    """Our MQTT client id. It is random, since whoever guessed it could take the queued events."""
    new = f"drivenorm-{secrets.token_hex(12)}"
    db.execute("INSERT OR IGNORE INTO facts VALUES ('session', ?)", [new])
    return str(db.execute("SELECT value FROM facts WHERE name = 'session'").fetchone()[0])


def set_verdict(
    db: sqlite3.Connection, episode: int, verdict: str | None, note: str, reviewer: str = ""
) -> None:
    """Replace an episode's verdict and note, and add the change to its history."""
    if verdict not in (None, *VERDICTS):
        raise UserError(f"a verdict is one of {', '.join(VERDICTS)}")
    if len(note) > MAX_NOTE:
        raise UserError(f"a note can have {MAX_NOTE:,} characters at most")
    change = """
        UPDATE episodes SET verdict = ?2, note = ?3
        WHERE id = ?1 AND (verdict, note) IS NOT (?2, ?3)
    """
    if db.execute(change, [episode, verdict, note]).rowcount:
        db.execute(
            "INSERT INTO reviews SELECT ?1, count(*) + 1, ?2, ?3, ?4, ?5"
            " FROM reviews WHERE episode = ?1",
            [episode, time.time(), reviewer, verdict, note],
        )


def prune(db: sqlite3.Connection, before: float, now: float) -> None:
    """Delete rows received before `before`, one batch a table, so that ingest is not held up."""
    for table in _HISTORY_TABLES + _STATUS_TABLES:
        key = "end, vehicle, event_id" if table == "trips" else "rowid"
        old = f"SELECT {key} FROM {table} WHERE received < ? LIMIT {_PRUNE_BATCH_ROWS}"
        if table == "episodes":
            encounters.delete(db, f"id IN ({old})", [before])
        else:
            where = f"({key}) IN ({old})"
            if table in _HISTORY_TABLES:
                gone = tombstones.of_rows(db, table, where, [before])
                tombstones.add(db, gone, now + _TOMBSTONE_S)
            db.execute(f"DELETE FROM {table} WHERE {where}", [before])
    db.execute("DELETE FROM tombstones WHERE expires < ?", [now])
    db.execute("DELETE FROM facts WHERE name GLOB ? AND value < ?", [f"{DROVE_ON}*", before])


def erase(db: sqlite3.Connection, column: Literal["vehicle", "driver"], name: str) -> int:
    """Delete a vehicle's or driver's rows, commit, and empty the WAL. Return the event count."""
    name = normal_name(name)
    erasures.add(db, column, name)
    for table in _HISTORY_TABLES:
        tombstones.add(db, tombstones.of_rows(db, table, f"{column} = ?", [name]))
    if column == "driver":  # also episodes that began under another driver and ended under this
        own = "SELECT vehicle, event_id FROM events WHERE driver = ?"
        encounters.delete(db, f"(vehicle, event_id) IN ({own})", [name])
    encounters.delete(db, f"{column} = ?", [name])
    db.execute(f"DELETE FROM trips WHERE {column} = ?", [name])
    count = db.execute(f"DELETE FROM events WHERE {column} = ?", [name]).rowcount
    if column == "vehicle":
        for table in _STATUS_TABLES:
            db.execute(f"DELETE FROM {table} WHERE name = ?", [name])
    db.commit()
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise UserError(
            "the records are erased, but a running export or report keeps old copies on disk: "
            "erase again when it has finished"
        )
    return count


class StoreSink:
    """Takes a scan's events into a store."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def take_events(self, events: list[AnyEvent]) -> None:
        for event in events:
            is_open = isinstance(event, Escalation) or getattr(event, "state", None) == "raised"
            if not is_open:  # a scan always sends the clear too
                add_event(self._db, event.vehicle, to_json(event), time.time())

    def seconds_sink(self) -> None:
        return None

    def listener(self) -> None:
        return None

    def forget(self) -> None:
        self._db.rollback()
