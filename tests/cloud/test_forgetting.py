"""Erasure and retention, whatever the clocks say."""

import json
import time

import pytest

from drivenorm.cloud.fleet import read_fleet
from drivenorm.cloud.ingest import Ingest
from drivenorm.cloud.store import checks, queries, writes
from drivenorm.cloud.store.database import scratch_store
from drivenorm.cloud.store.queries import Scope
from support.drives import DAY, NOON
from support.stores import flag, trip

YEAR = 365 * DAY


class Service:
    def __init__(self, db, monkeypatch):
        self.db, self.steady, self.error = db, 0.0, 0.0
        monkeypatch.setattr(time, "monotonic", lambda: self.steady)
        monkeypatch.setattr(time, "time", lambda: self.now + self.error)
        self.restart()

    @property
    def now(self):
        return NOON + self.steady

    def restart(self, down_s=0):
        self.steady += down_s
        self.ingest = Ingest(self.db, "drivenorm", 400)
        self.run(0)

    def run(self, seconds):
        self.steady += seconds
        self.ingest.heartbeat({}, self.steady)

    def take(self, kind, *messages, retained=False):
        payloads = (json.dumps(each, separators=",:").encode() for each in messages)
        self.ingest.store([(f"drivenorm/{kind}/secret-bus", each, retained) for each in payloads])

    def stored(self):
        return [json.loads(payload) for payload in queries.payloads(self.db, Scope())]


@pytest.fixture
def service(monkeypatch):
    with scratch_store() as db:
        yield Service(db, monkeypatch)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("error", [2 * YEAR, -50 * YEAR])
def test_a_wrong_clock_neither_hastens_retention_nor_stops_it(service, error, restarts):
    service.take("events/local", first := flag("secret-bus", 1))
    service.run(390 * DAY)
    service.error = error
    service.restart(60) if restarts else service.run(10)
    service.take("events/local", second := flag("secret-bus", 2))
    service.run(3600)
    service.error = 0
    service.restart(60) if restarts else service.run(10)
    assert service.stored() == [first, second]
    assert read_fleet(service.db, time.time())[0].heard_s_ago == pytest.approx(3600, abs=130)
    service.restart(11 * DAY)
    service.take("events/local", first)
    assert service.stored() == [second]
    assert checks.has_seen(service.db, "secret-bus", first["event_id"])
    for _ in range(20):
        service.restart(20 * DAY)
    assert service.stored() == []


@pytest.mark.parametrize("is_connected", [False, True])
@pytest.mark.parametrize("ahead", [0, 2 * YEAR, -3 * YEAR])
@pytest.mark.parametrize("who", [("driver", "secret-ann"), ("vehicle", "secret-bus")])
def test_what_was_erased_stays_away_and_later_driving_is_stored(service, who, ahead, is_connected):
    def own_flag():
        return flag("secret-bus", service.now + ahead - 5, driver="secret-ann")

    health = {"online": True, "cloud_connected": True, "status": "normal"}
    start = service.now + ahead - 60
    so_far = {"start": start, "end": start + 60, "seconds": 60, "driver": "secret-ann"}
    status = {"vehicle": "secret-bus", "status": "normal", "trip": so_far}
    service.take("health", health, *[{"online": False}] * (not is_connected))
    service.take("status/local", status)
    service.take("events/local", held := own_flag())
    service.run(600)
    late = own_flag()
    writes.erase(service.db, *who)
    service.run(600)
    service.take("status/local", status, retained=True)
    service.take("events/local", held, late)
    service.take("health", health)
    service.take("events/local", late, trip("secret-bus", start, 0.3, driver="secret-ann"))
    assert (service.stored(), queries.totals(service.db, Scope())) == ([], {})
    dump = "".join(service.db.iterdump())
    assert who[1] not in dump
    assert who[1].encode().hex() not in dump.lower()
    service.take("events/local", later := own_flag())
    assert service.stored() == [later]


def test_a_backlog_is_turned_away_if_its_clock_may_have_leapt(service):
    service.take("health", {"online": False})
    service.take("events/local", flag("secret-bus", 1000, driver="ann"))
    writes.erase(service.db, "driver", "ann")
    other = flag("secret-bus", NOON + 99, driver="bob")
    service.take("events/local", flag("secret-bus", NOON + YEAR, driver="ann"), other)
    service.take("health", {"online": True, "cloud_connected": True})
    service.take("events/local", later := flag("secret-bus", NOON + 999, driver="ann"))
    assert service.stored() == [other, later]


def test_a_trips_event_replaces_its_hours_so_far(service):
    def report(seconds):
        so_far = {"start": NOON, "end": NOON + seconds, "seconds": seconds}
        service.take("status/local", {"vehicle": "secret-bus", "status": "normal", "trip": so_far})
        return queries.totals(service.db, Scope())[""]["seconds"]

    assert [report(300), report(600), report(300)] == [300, 600, 600]
    service.take("events/local", trip("secret-bus", NOON, 1))
    assert report(900) == 3600


def test_refused_events_are_a_problem_with_their_cause(service):
    service.take("health", {"online": True, "events_refused": 2, "refusal": "not authorized"})
    (vehicle,) = read_fleet(service.db, time.time())
    assert vehicle.problems == ["the broker refused 2 of its events (not authorized)"]
