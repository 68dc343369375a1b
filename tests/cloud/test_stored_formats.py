"""Every release opens older event stores. Add a fixture for each new format, and edit none."""

import contextlib
import gzip
import sqlite3
from pathlib import Path

import pytest

from drivenorm.cloud.fleet import read_fleet
from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.database import DATABASE, STEPS, open_store, scratch_store
from drivenorm.cloud.store.queries import Scope
from support.drives import NOON
from support.processes import refusal


def unpack(number, folder):
    packed = Path(__file__).with_name("fixtures") / f"events-{number}.sqlite.gz"
    (path := folder / DATABASE).write_bytes(gzip.decompress(packed.read_bytes()))
    return path


@pytest.mark.parametrize("number", range(1, len(STEPS) + 1))
def test_an_event_store_of_each_format_opens_whole(number, tmp_path):
    unpack(number, tmp_path)
    with open_store(tmp_path) as db, scratch_store() as new:
        schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
        assert db.execute(schema).fetchall() == new.execute(schema).fetchall()
        assert len(list(queries.payloads(db, Scope()))) == 4
        reviewed, still_open = queries.episodes(db, Scope(), "earliest")
        assert (reviewed.verdict, reviewed.note, still_open.end) == ("not_at_fault", "A deer", None)
        assert queries.reviews(db, reviewed.id) == [(None, "", "not_at_fault", "A deer")]
        assert reviewed.record.trace.ax == [0, -5.2, -3]
        totals = queries.totals(db, Scope(), "driver")["ann"]
        assert (totals["seconds"], totals["flag"], totals["not_at_fault"]) == (7200, 1, 1)
        assert {v.name: v.progress for v in read_fleet(db, NOON)} == {"bus": 0.5, "van": None}
        assert queries.metadata(db) == {"skipped: malformed": 1}
        assert writes.session_id(db) == "drivenorm-fixture"


def test_a_newer_event_store_is_refused_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(path := unpack(1, tmp_path))) as db:
        db.execute(f"PRAGMA user_version = {len(STEPS) + 1}")
    before = path.read_bytes()
    assert "newer release" in refusal("events", "erase", "--state", tmp_path, "--vehicle", "bus")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_two_spellings_of_a_name_are_merged(tmp_path):
    apart, joined = "bu\u0308s", "b\u00fcs"
    with contextlib.closing(sqlite3.connect(unpack(2, tmp_path))) as db, db:
        for table in ("events", "episodes", "trips"):
            db.execute(f"UPDATE {table} SET vehicle = ? WHERE vehicle = 'bus'", [apart])
        db.execute("UPDATE vehicles SET name = ? WHERE name = 'bus'", [apart])
        db.execute("UPDATE daemons SET name = ? WHERE name = 'bus'", [apart])
        db.execute("INSERT INTO vehicles VALUES (?, 0, NULL, NULL)", [joined])
        again = "?, episode_id, driver, type, start, end, weight, received, event_id, NULL, ''"
        copy = f"INSERT INTO episodes SELECT NULL, {again}, NULL, NULL FROM episodes"
        db.execute(f"{copy} WHERE verdict IS NOT NULL", [joined])
    with open_store(tmp_path) as db:
        assert {v.name: v.progress for v in read_fleet(db, NOON)} == {joined: 0.5, "van": None}
        totals = queries.totals(db, Scope(), "vehicle")[joined]
        assert (totals["seconds"], totals["not_at_fault"]) == (7200, 1)
        reviewed, _ = queries.episodes(db, Scope(), "earliest")
        assert (reviewed.record.vehicle, reviewed.note) == ("bus", "A deer")


def test_scores_that_an_older_store_held_unread_are_found_as_new_ones_are(tmp_path):
    scores = "SELECT kind, score, sensitivity FROM episodes ORDER BY start"
    with contextlib.closing(sqlite3.connect(unpack(5, tmp_path))) as db, db:
        scored = "json_set(CAST(payload AS TEXT), '$.score', 1.5, '$.sensitivity', ?)"
        for vehicle, sensitivity in (("bus", 4), ("van", "keen")):
            query = f"UPDATE events SET payload = CAST({scored} AS BLOB) WHERE vehicle = ?"
            db.execute(query, [sensitivity, vehicle])
    with open_store(tmp_path) as db, scratch_store() as new:
        for vehicle, payload in db.execute("SELECT vehicle, payload FROM events"):
            writes.add_event(new, vehicle, payload, NOON)
        expected = [("acute", 1.5, 4), ("acute", 1.5, None)]
        assert db.execute(scores).fetchall() == new.execute(scores).fetchall() == expected


def test_positions_that_an_older_store_held_unread_are_found(tmp_path):
    with contextlib.closing(sqlite3.connect(unpack(3, tmp_path))) as db, db:
        placed = "json_set(CAST(payload AS TEXT), '$.lat', ?, '$.lon', -83.7, '$.heading', 90)"
        for vehicle, lat in (("bus", 42.3), ("van", "north")):
            query = f"UPDATE events SET payload = CAST({placed} AS BLOB) WHERE vehicle = ?"
            db.execute(query, [lat, vehicle])
    with open_store(tmp_path) as db:
        found = [(e.lat, e.lon, e.heading) for e in queries.episodes(db, Scope(), "earliest")]
        assert found == [(42.3, -83.7, 90), (None, None, None)]
