import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.cloud.fleet import read_fleet
from drivenorm.cloud.ingest import Ingest
from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.database import open_store, scratch_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.web import periods
from drivenorm.web.figures import Figures
from support.drives import DAY, NOON, commute, emergency_stop, write_csv
from support.processes import drivenorm, printed, refusal
from support.stores import fill, flag, trip


@given(st.lists(st.sampled_from(["raised", "cleared"]), min_size=1, max_size=5))
def test_an_episode_is_kept_once_however_its_events_arrive(states):
    with scratch_store() as db:
        for state in states:
            writes.add_event(db, "a", json.dumps(flag("a", NOON, state)).encode(), 0)
        (episode,) = queries.episodes(db, Scope(), "worst")
        assert (
            (episode.end is not None)
            == ("cleared" in states)
            == (episode.record.state == "cleared")
        )
        assert len(list(queries.payloads(db, Scope()))) == len(set(states))


def test_a_trip_across_the_end_of_a_period_is_shared_and_verdicts_change_the_rate(tmp_path):
    events = [
        trip("a", NOON - 3600, 4, driver="ann"),
        *(flag("a", NOON + s, driver="ann") for s in range(5)),
    ]
    with open_store(fill(tmp_path, events)) as db:
        for number, verdict in enumerate(writes.VERDICTS, 1):
            writes.set_verdict(db, number, verdict, "")
        totals = queries.totals(db, Scope(NOON, NOON + 7200), "driver")["ann"]
    figures = Figures("ann", totals, min_hours=1)
    assert (figures.hours, totals["flag"], figures.counted) == (2, 5, 2)
    assert figures.per_hour == pytest.approx(
        (1, 0.12, 3.61), abs=0.02
    )  # the exact Poisson interval
    assert Figures("ann", totals, min_hours=3).per_hour is None


def test_the_service_and_the_dashboard_can_start_together_on_a_new_store(tmp_path):
    together = threading.Barrier(3)

    def start(folder):
        together.wait()
        with open_store(folder, create=True) as db:
            return db.execute("PRAGMA journal_mode").fetchone()[0]

    with ThreadPoolExecutor(3) as pool:
        for number in range(20):
            assert set(pool.map(start, [tmp_path / str(number)] * 3)) == {"wal"}


def test_the_day_on_which_the_clocks_change_has_25_hours():
    zone = ZoneInfo("America/Detroit")
    steps = periods.steps(*periods.days_before(1_699_300_000, 3, zone), zone)
    assert [(end - start) / 3600 for _, start, end in steps] == [24, 24, 25]


@pytest.mark.parametrize("who", [("--driver", "secret-driver"), ("--vehicle", "secret-bus")])
def test_records_are_exported_and_erased_without_a_trace(who, tmp_path):
    own = [
        flag("secret-bus", NOON, driver="secret-driver"),
        trip("secret-bus", NOON, 1, driver="secret-driver"),
    ]
    store = fill(tmp_path / "store", [*own, other := flag("van", NOON)])
    assert printed("events", "export", "--state", store, *who) == own
    with open_store(store):  # as the running service has it
        drivenorm("events", "erase", "--state", store, *who)
        assert not any(who[1].encode() in file.read_bytes() for file in store.iterdir())
    assert printed("events", "export", "--state", store) == [other]


def test_what_was_received_too_long_ago_is_deleted_whatever_its_own_date():
    with scratch_store() as db:
        for age, event in [
            (11, flag("a", NOON)),
            (11, trip("a", NOON, 1)),
            (9, flag("b", 1000)),
            (1, flag("b", 2000)),
        ]:
            writes.add_event(
                db, event["vehicle"], json.dumps(event).encode(), time.time() - age * DAY
            )
        Ingest(db, "drivenorm", keep_days=10).heartbeat({}, 0)
        assert list(queries.totals(db, Scope(), "vehicle")) == ["b"]


def test_a_parked_vehicle_is_told_from_a_dead_agent_and_an_old_release_is_named():
    def messages_of(name, *reports):
        status = json.dumps({"vehicle": name, "status": "normal"}).encode()
        health = [
            (f"drivenorm/health/{name}", json.dumps(r, separators=",:").encode(), False)
            for r in reports
        ]
        return [(f"drivenorm/status/local/{name}", status, False), *health]

    healthy, will = (
        {"online": True, "status": "normal", "settings": "0", "standing": False},
        {"online": False},
    )
    with scratch_store() as db:
        messages = messages_of("a", healthy, will) + messages_of(
            "b", healthy | {"standing": True}, will
        )
        Ingest(db, "drivenorm", 10).store(
            messages + messages_of("c", healthy | {"release": "0.0.9"})
        )
        found = {v.name: (v.condition, v.problems) for v in read_fleet(db, time.time())}
        assert found == {
            "a": ("lost", []),
            "b": ("parked", []),
            "c": ("normal", ["old release 0.0.9"]),
        }
        assert {v.condition for v in read_fleet(db, time.time() + 4 * DAY)} == {"silent"}


def test_an_empty_status_clears_the_status_and_leaves_the_history_to_expire():
    received = time.time() - 2 * DAY
    with scratch_store() as db:
        writes.add_event(db, "a", json.dumps(flag("a", NOON)).encode(), received)
        writes.save_status(db, "a", b'{"vehicle":"a","status":"abnormal"}', received, False)
        Ingest(db, "drivenorm", 10).store(
            [(f"drivenorm/status/local/{name}", b"", False) for name in ("a", "never-seen")]
        )
        assert [row[:3] for row in queries.vehicles(db)] == [("a", received, None)]
        assert queries.metadata(db) == {}
        Ingest(db, "drivenorm", keep_days=5).heartbeat({}, 0)
        assert queries.totals(db, Scope(), "vehicle")["a"]["flag"] == 1
        Ingest(db, "drivenorm", keep_days=1).heartbeat({}, 0)
        assert (queries.vehicles(db), queries.totals(db, Scope())) == ([], {})


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_report_from_files_has_scans_counts_and_shows_names_as_text(preset, tmp_path):
    name, out = "<i>$x$", tmp_path / "report.html"
    path = write_csv(
        tmp_path / "a.csv", emergency_stop(1, name), commute(0, 60, "b"), commute(0, 600, name)
    )
    flags = [e for e in printed("scan", path, "--preset", preset) if e.get("state") == "raised"]
    drivenorm("report", path, "--out", out, "--preset", preset)
    page = out.read_text()
    assert f'<dd id="flags">{len(flags)}</dd>' in page
    assert flags
    assert "Limits by speed" in page
    assert "&lt;i&gt;$x$" in page
    assert name not in page


def test_a_report_without_a_store_says_so(tmp_path):
    assert "holds no events" in refusal("report", "--state", tmp_path, "--out", tmp_path / "r.html")


def test_a_report_of_no_driving_says_what_to_check(tmp_path):
    report = "report", write_csv(tmp_path / "a.csv", commute(0, 60)), "--out", tmp_path / "r.html"
    assert "no driving: check --days" in drivenorm(*report, "--days", "7").stderr
    assert "no driving" not in drivenorm(*report).stderr
