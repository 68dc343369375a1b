"""Everything that is written to the ledger. The caller commits."""

import secrets
import sqlite3
from typing import Any, Literal, get_args

import msgspec

from drivenorm.cloud.store.records import MAX_BYTES, Record, check_plain, read_record
from drivenorm.errors import UserError

Verdict = Literal["confirmed", "not_at_fault", "sensor_error"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
MAX_NOTE = 2000
_DATED = ("events", "episodes", "trips", "vehicles", "daemons")
_PRUNED_AT_ONCE = 5000

# A clear has the whole episode, so it replaces the raise, whichever of them comes first.
_EPISODE = """
    INSERT INTO episodes (vehicle, episode_id, driver, type, start, end, weight, received, event_id)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
    ON CONFLICT (vehicle, episode_id) DO UPDATE SET
        start = min(start, ?5), end = coalesce(?6, end), weight = max(weight, ?7),
        received = CASE WHEN ?6 IS NULL THEN received ELSE ?8 END,
        event_id = CASE WHEN ?6 IS NULL THEN event_id ELSE ?9 END
"""


def add_event(db: sqlite3.Connection, sender: str, payload: bytes, now: float) -> None:
    """Keep an event once. What is none, or is not the sender's own, is counted and skipped."""
    if len(payload) > MAX_BYTES:
        return count(db, "skipped: oversized")
    try:
        check_plain(payload)
        record = read_record(payload)
    except ValueError:
        return count(db, "skipped: malformed")
    if record.vehicle != sender:
        return count(db, "skipped: sent for another vehicle")
    row = [sender, record.event_id, record.driver or "", record.t, now, payload]
    if db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", row).rowcount:
        _index(db, record, now)
    return None


def _index(db: sqlite3.Connection, record: Record, now: float) -> None:
    vehicle, driver = record.vehicle, record.driver or ""
    start = record.t if record.start is None else record.start
    db.execute(
        "INSERT INTO vehicles VALUES (?1, ?2, NULL, ?3)"
        " ON CONFLICT (name) DO UPDATE SET received = ?2, release = ?3",
        [vehicle, now, record.release],
    )
    if record.clock_unsynchronised:
        count(db, "unsynchronised")
    if record.type == "trip":
        assert record.end is not None
        span = record.end - start
        # It may touch a second more at each end. Anything beyond would swamp the fleet's hours.
        seconds = span if record.seconds is None else min(record.seconds, span + 2)
        judged = seconds if record.judged_s is None else record.judged_s
        parts = (min(part or 0, seconds) for part in (judged, record.learning_s, record.fault_s))
        amounts = record.distance_m, seconds, *parts
        row = [record.end, vehicle, record.event_id, driver, start, now, *amounts]
        db.execute("REPLACE INTO trips VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    elif record.type != "risk":
        end = max(record.t, start) if record.state == "cleared" else None
        about = vehicle, record.episode_id, driver, record.type
        db.execute(_EPISODE, [*about, start, end, record.weight, now, record.event_id])


def note_status(
    db: sqlite3.Connection, vehicle: str, status: bytes, now: float, retained: bool
) -> None:
    """A retained status comes again at every connect, and that is no sign of life."""
    db.execute(
        "INSERT INTO vehicles VALUES (?1, ?2, ?3, NULL) ON CONFLICT (name)"
        " DO UPDATE SET received = ?2, status = ?3 WHERE status IS NOT ?3 OR NOT ?4",
        [vehicle, now, status, retained],
    )


def note_health(
    db: sqlite3.Connection, daemon: str, health: bytes, online: bool, now: float, retained: bool
) -> None:
    db.execute(
        "INSERT INTO daemons VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name)"
        " DO UPDATE SET received = ?2, online = ?3, health = ?4"
        " WHERE health != ?4 OR online != ?3 OR NOT ?5",
        [daemon, now, online, health, retained],
    )


def note_will(db: sqlite3.Connection, daemon: str, will: bytes, now: float) -> None:
    """Its last report stays, since that tells whether the vehicle was standing."""
    db.execute(
        "INSERT INTO daemons VALUES (?1, ?2, 0, ?3)"
        " ON CONFLICT (name) DO UPDATE SET received = ?2, online = 0 WHERE online",
        [daemon, now, will],
    )


def set_fact(db: sqlite3.Connection, name: str, value: Any) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", [name, value])


def set_flag_lists(db: sqlite3.Connection, ids: dict[str, list[str]]) -> None:
    set_fact(db, "flag lists", msgspec.json.encode(ids))


def count(db: sqlite3.Connection, name: str) -> None:
    db.execute(
        "INSERT INTO facts VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET value = value + 1", [name]
    )


def session_id(db: sqlite3.Connection) -> str:
    """The broker keeps our events under it. A vehicle that could guess it could take them."""
    new = f"drivenorm-{secrets.token_hex(12)}"
    db.execute("INSERT OR IGNORE INTO facts VALUES ('session', ?)", [new])
    return str(db.execute("SELECT value FROM facts WHERE name = 'session'").fetchone()[0])


def give_verdict(db: sqlite3.Connection, episode: int, verdict: str | None, note: str) -> bool:
    if verdict not in (None, *VERDICTS):
        raise UserError(f"a verdict is one of {', '.join(VERDICTS)}")
    if len(note) > MAX_NOTE:
        raise UserError(f"a note can have {MAX_NOTE:,} characters at most")
    query = "UPDATE episodes SET verdict = ?, note = ? WHERE id = ?"
    return bool(db.execute(query, [verdict, note, episode]).rowcount)


def prune(db: sqlite3.Connection, before: float) -> None:
    """Delete some of what was received before that time."""
    for table in _DATED:
        key = "end, vehicle, event_id" if table == "trips" else "rowid"
        old = f"SELECT {key} FROM {table} WHERE received < ? LIMIT {_PRUNED_AT_ONCE}"
        db.execute(f"DELETE FROM {table} WHERE ({key}) IN ({old})", [before])


def erase(db: sqlite3.Connection, column: Literal["vehicle", "driver"], name: str) -> int:
    """Commit at once, leave no trace in the files, and say how many events went."""
    if column == "driver":  # an episode whose clear names another driver than its raise
        own = "SELECT vehicle, event_id FROM events WHERE driver = ?"
        db.execute(f"DELETE FROM episodes WHERE (vehicle, event_id) IN ({own})", [name])
    counts = [
        db.execute(f"DELETE FROM {t} WHERE {column} = ?", [name]).rowcount for t in _DATED[:3]
    ]
    if column == "vehicle":
        for table in _DATED[3:]:
            db.execute(f"DELETE FROM {table} WHERE name = ?", [name])
    db.commit()
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise UserError("erased, but a long export or report holds old copies on disk: erase again")
    return counts[0]
