"""Opens the event store. The cloud service, the dashboard and commands can share it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import filelock

from drivenorm.errors import UserError
from drivenorm.migrations import format_of, migrate
from drivenorm.names import normal_name

DATABASE = "events.sqlite"
STEPS = (
    """
    CREATE TABLE events (
        vehicle TEXT NOT NULL,
        event_id TEXT NOT NULL,
        driver TEXT NOT NULL,
        t REAL NOT NULL,
        received REAL NOT NULL,
        payload BLOB NOT NULL,
        UNIQUE (vehicle, event_id)
    );
    CREATE INDEX events_by_age ON events (received);
    CREATE TABLE episodes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        vehicle TEXT NOT NULL,
        episode_id TEXT NOT NULL,
        driver TEXT NOT NULL,
        type TEXT NOT NULL,
        start REAL NOT NULL,
        end REAL,
        weight REAL NOT NULL,
        received REAL NOT NULL,
        event_id TEXT NOT NULL,
        verdict TEXT,
        note TEXT NOT NULL DEFAULT '',
        UNIQUE (vehicle, episode_id)
    );
    CREATE INDEX episodes_by_start ON episodes (start, weight, type, verdict, vehicle, driver);
    CREATE INDEX episodes_by_weight ON episodes (weight, start);
    CREATE INDEX episodes_by_vehicle ON episodes (vehicle, start);
    CREATE INDEX episodes_by_driver ON episodes (driver, start);
    CREATE INDEX episodes_by_age ON episodes (received);
    CREATE TABLE trips (
        end REAL NOT NULL,
        vehicle TEXT NOT NULL,
        event_id TEXT NOT NULL,
        driver TEXT NOT NULL,
        start REAL NOT NULL,
        received REAL NOT NULL,
        metres REAL NOT NULL,
        seconds REAL NOT NULL,
        judged REAL NOT NULL,
        learning REAL NOT NULL,
        faulty REAL NOT NULL,
        PRIMARY KEY (end, vehicle, event_id)
    ) WITHOUT ROWID;
    CREATE INDEX trips_by_vehicle ON trips (vehicle, end);
    CREATE INDEX trips_by_driver ON trips (driver, end);
    CREATE INDEX trips_by_age ON trips (received);
    CREATE INDEX trips_by_length ON trips (end - start);
    CREATE TABLE vehicles (
        name TEXT PRIMARY KEY, received REAL NOT NULL, status BLOB, release TEXT
    );
    CREATE TABLE daemons (
        name TEXT PRIMARY KEY, received REAL NOT NULL, online INTEGER NOT NULL, health BLOB NOT NULL
    );
    CREATE TABLE facts (name TEXT PRIMARY KEY, value);
    """,
    """
    ALTER TABLE episodes ADD COLUMN pair TEXT;
    ALTER TABLE episodes ADD COLUMN encounter INTEGER;
    CREATE INDEX episodes_by_pair ON episodes (pair, max(start + 5, coalesce(end, 0)))
        WHERE pair IS NOT NULL;
    CREATE INDEX episodes_by_encounter ON episodes (encounter) WHERE encounter IS NOT NULL;
    DROP INDEX episodes_by_start;
    CREATE INDEX episodes_by_start
        ON episodes (start, weight, type, verdict, vehicle, driver, encounter);
    DROP INDEX episodes_by_weight;
    CREATE INDEX episodes_by_weight ON episodes (weight, start, encounter);
    """,
    """
    CREATE TABLE tombstones (key INTEGER PRIMARY KEY, expires REAL);
    CREATE INDEX tombstones_by_age ON tombstones (expires) WHERE expires IS NOT NULL;
    CREATE TABLE erasures (id INTEGER PRIMARY KEY, key INTEGER NOT NULL, at REAL NOT NULL);
    CREATE INDEX erasures_by_key ON erasures (key);
    CREATE TABLE cutoffs (
        erasure INTEGER NOT NULL,
        vehicle INTEGER NOT NULL,
        t REAL NOT NULL,
        is_sure INTEGER NOT NULL,
        PRIMARY KEY (erasure, vehicle)
    ) WITHOUT ROWID;
    CREATE TABLE checks (
        daemon INTEGER PRIMARY KEY,
        cursor TEXT,
        events_sent INTEGER NOT NULL DEFAULT 0,
        never_arrived INTEGER NOT NULL DEFAULT 0,
        erasure_heard INTEGER NOT NULL DEFAULT 0,
        sent_when_heard INTEGER NOT NULL DEFAULT 0,
        erasure_passed INTEGER NOT NULL DEFAULT 0
    );
    INSERT INTO facts VALUES ('salt', randomblob(16));

    UPDATE OR IGNORE events SET vehicle = nfc(vehicle), driver = nfc(driver)
        WHERE (vehicle, driver) != (nfc(vehicle), nfc(driver));
    DELETE FROM events WHERE vehicle != nfc(vehicle);
    UPDATE OR REPLACE trips SET vehicle = nfc(vehicle), driver = nfc(driver)
        WHERE (vehicle, driver) != (nfc(vehicle), nfc(driver));
    UPDATE OR IGNORE episodes SET vehicle = nfc(vehicle), driver = nfc(driver)
        WHERE (vehicle, driver) != (nfc(vehicle), nfc(driver));
    INSERT INTO episodes
        SELECT NULL, nfc(vehicle), episode_id, driver, type, start, end, weight, received,
            event_id, verdict, note, pair, NULL
        FROM episodes WHERE vehicle != nfc(vehicle)
        ON CONFLICT (vehicle, episode_id) DO UPDATE SET
            verdict = coalesce(verdict, excluded.verdict), end = coalesce(end, excluded.end),
            note = trim(note || char(10) || excluded.note, char(10));
    UPDATE episodes SET encounter = NULL
        WHERE encounter IN (SELECT id FROM episodes WHERE vehicle != nfc(vehicle));
    DELETE FROM episodes WHERE vehicle != nfc(vehicle);
    REPLACE INTO vehicles SELECT nfc(name), max(received), status, release FROM vehicles GROUP BY 1;
    DELETE FROM vehicles WHERE name != nfc(name);
    REPLACE INTO daemons SELECT nfc(name), max(received), online, health FROM daemons GROUP BY 1;
    DELETE FROM daemons WHERE name != nfc(name);
    """,
    """
    ALTER TABLE episodes ADD COLUMN lat REAL;
    ALTER TABLE episodes ADD COLUMN lon REAL;
    ALTER TABLE episodes ADD COLUMN heading REAL;
    ALTER TABLE episodes ADD COLUMN changed INTEGER;
    UPDATE episodes SET changed = id, (lat, lon, heading) = (
        SELECT lat, lon, CASE WHEN heading BETWEEN 0 AND 360 THEN heading END FROM (
            SELECT json_extract(body, '$.lat') AS lat, json_extract(body, '$.lon') AS lon,
                json_extract(body, '$.heading') AS heading
            FROM (
                SELECT CAST(payload AS TEXT) AS body FROM events
                WHERE vehicle = episodes.vehicle AND event_id = episodes.event_id
            )
        ) WHERE lat BETWEEN -90 AND 90 AND lon BETWEEN -180 AND 180 AND (lat, lon) != (0, 0)
    );
    CREATE INDEX episodes_by_place
        ON episodes (lat, lon, start, verdict, vehicle, driver, encounter) WHERE lat IS NOT NULL;
    CREATE INDEX episodes_with_place
        ON episodes (start, lat, lon, verdict, vehicle, driver, encounter) WHERE lat IS NOT NULL;

    CREATE INDEX episodes_by_change ON episodes (changed);
    CREATE TABLE changes (latest INTEGER NOT NULL);
    INSERT INTO changes SELECT coalesce(max(changed), 0) FROM episodes;
    CREATE TRIGGER episode_added AFTER INSERT ON episodes BEGIN
        UPDATE changes SET latest = latest + 1;
        UPDATE episodes SET changed = (SELECT latest FROM changes) WHERE id = new.id;
    END;
    CREATE TRIGGER episode_changed AFTER UPDATE OF event_id, start, end, verdict, note, lat
    ON episodes WHEN (old.event_id, old.start, old.end, old.verdict, old.note, old.lat)
        IS NOT (new.event_id, new.start, new.end, new.verdict, new.note, new.lat)
    BEGIN
        UPDATE changes SET latest = latest + 1;
        UPDATE episodes SET changed = (SELECT latest FROM changes) WHERE id = new.id;
    END;
    """,
    """
    CREATE TABLE notices (
        receiver INTEGER NOT NULL,
        kind TEXT NOT NULL,
        subject INTEGER NOT NULL,
        queued REAL NOT NULL,
        seen REAL NOT NULL,
        sent REAL,
        in_summary INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (kind, subject, receiver)
    ) WITHOUT ROWID;
    CREATE INDEX notices_by_receiver ON notices (receiver, kind, sent, in_summary);
    """,
    """
    CREATE TABLE reviews (
        episode INTEGER NOT NULL,
        version INTEGER NOT NULL,
        at REAL,
        reviewer TEXT NOT NULL,
        verdict TEXT,
        note TEXT NOT NULL,
        PRIMARY KEY (episode, version)
    );
    INSERT INTO reviews SELECT id, 1, NULL, '', verdict, note FROM episodes
        WHERE verdict IS NOT NULL OR note != '';
    CREATE TRIGGER episode_deleted AFTER DELETE ON episodes BEGIN
        DELETE FROM reviews WHERE episode = old.id;
    END;
    CREATE INDEX episodes_by_rank
        ON episodes (verdict IS NOT 'sensor_error', weight, start, encounter, verdict);

    ALTER TABLE episodes ADD COLUMN kind TEXT;
    ALTER TABLE episodes ADD COLUMN score REAL;
    ALTER TABLE episodes ADD COLUMN sensitivity INTEGER;
    UPDATE episodes SET (kind, score, sensitivity) = (
        SELECT nullif(json_extract(body, '$.kind'), ''), json_extract(body, '$.score'),
            CASE WHEN json_type(body, '$.sensitivity') = 'integer'
                AND json_extract(body, '$.sensitivity') BETWEEN 1 AND 5
            THEN json_extract(body, '$.sensitivity') END
        FROM (
            SELECT CAST(payload AS TEXT) AS body FROM events
            WHERE vehicle = episodes.vehicle AND event_id = episodes.event_id
        )
    );
    CREATE INDEX episodes_by_score
        ON episodes (start, kind, sensitivity, score, verdict, vehicle, driver) WHERE type = 'flag';
    """,
)
_BUSY_S = 30.0


@contextlib.contextmanager
def open_store(folder: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    path = folder / DATABASE
    if not path.exists():
        if not create:
            raise UserError(
                f"{folder} holds no events: pass the --state folder of 'drivenorm cloud'"
            )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    try:
        with contextlib.closing(sqlite3.connect(path, _BUSY_S, check_same_thread=False)) as db:
            if format_of(db) > len(STEPS):
                raise UserError(f"{path} was written by a newer release of drivenorm: upgrade")
            db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
            (journal,) = db.execute("PRAGMA journal_mode").fetchone()
            if format_of(db) < len(STEPS) or journal != "wal":
                # If two processes switch to WAL at once, SQLite fails one without waiting.
                with filelock.FileLock(folder / "setup.lock", mode=0o600):
                    db.execute("PRAGMA journal_mode = WAL").fetchall()
                    _migrate(db)
            yield db
    except sqlite3.DatabaseError as error:
        raise UserError(f"cannot use {path}: {error}") from error


@contextlib.contextmanager
def scratch_store() -> Iterator[sqlite3.Connection]:
    """A temporary event store, deleted on close. SQLite spills it to disk as it grows."""
    with contextlib.closing(sqlite3.connect("")) as db:
        _migrate(db)
        yield db


def _migrate(db: sqlite3.Connection) -> None:
    db.create_function("nfc", 1, normal_name, deterministic=True)
    migrate(db, STEPS)
