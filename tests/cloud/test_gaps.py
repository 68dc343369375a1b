"""The store finds what a broker lost: against real daemons, and against a scripted one."""

import contextlib
import json
import sqlite3
import time

import pytest

from drivenorm.cloud.fleet import read_agents, read_fleet
from drivenorm.cloud.ingest import Ingest
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.database import DATABASE, open_store, scratch_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.state.database import DATABASE as STATE
from drivenorm.state.outbox import StoredOutbox
from support.drives import DEFAULT, NOON, commute, emergency_stop, running
from support.mqtt import Mosquitto
from support.processes import drivenorm, eventually, stop
from support.stores import flag

SHORT_QUEUE = "allow_anonymous true\nmax_queued_messages 10"


def read(folder, query):
    if not (folder / DATABASE).exists():
        return None
    with open_store(folder) as db:
        return query(db)


def count(folder):
    return read(folder, lambda db: db.execute("SELECT count(*) FROM events").fetchone()[0])


def totals(folder):
    return read(folder, lambda db: queries.totals(db, Scope(), "driver")) or {}


def test_a_late_store_fills_thousands_of_gaps_through_a_short_queue(spawn, tmp_path):
    box, store = tmp_path / "box", tmp_path / "store"
    with running(DEFAULT, box):
        pass
    with contextlib.closing(sqlite3.connect(box / STATE)) as db, db:
        for n in range(3000):
            event = flag("car", NOON + n, padding="x" * 2000)
            StoredOutbox(db).add("drivenorm/events/local/car", json.dumps(event).encode())
    with contextlib.ExitStack() as stack:
        stack.callback((broker := Mosquitto(tmp_path / "short", SHORT_QUEUE).start()).stop)
        spawn("run", "--vehicle", "car", "--broker", broker.url, "--state", box)
        broker.client("drivenorm/health/#").health(lambda health: health["events_sent"] == 3000)
        spawn("cloud", "--cloud", broker.url, "--state", store)
        eventually(lambda: count(store) == 3000)


def test_a_stopped_fleet_has_its_hours_once_and_an_erased_trip_stays_away(broker, spawn, tmp_path):
    box, store, client = tmp_path / "box", tmp_path / "store", broker.client()
    spawn("cloud", "--cloud", broker.url, "--state", store)

    def drive(batch):
        agent = spawn("run", "--fleet", "--broker", broker.url, "--state", box)
        client.health(lambda health: health["cloud_connected"])  # so the store knows of no backlog
        client.publish("drivenorm/driver/car", "secret-ann", qos=1)
        eventually(lambda: read(store, lambda db: queries.metadata(db).get("alive")))
        client.drive(batch)
        client.health(lambda health: health["received"] >= len(batch))
        stop(agent)
        eventually(lambda: not client.on("health/+")[-1]["online"])

    first = commute(0, 60)
    drive(first[:300])
    eventually(lambda: 28 <= totals(store).get("secret-ann", {}).get("seconds", 0) <= 30)
    drive(first[300:600])
    eventually(lambda: 58 <= totals(store)["secret-ann"]["seconds"] <= 60)
    assert [each.name for each in read(store, lambda db: read_fleet(db, time.time()))] == ["car"]
    assert [each.name for each in read(store, lambda db: read_agents(db, time.time()))] == ["fleet"]
    drivenorm("events", "erase", "--state", store, "--driver", "secret-ann")
    assert not any(b"secret-ann" in file.read_bytes() for file in store.iterdir())
    drive(later := emergency_stop(1))
    eventually(lambda: totals(store).get("secret-ann", {}).get("flag"))
    eventually(lambda: any(event["type"] == "trip" for event in client.on("events/#")))
    assert read(store, lambda db: queries.totals(db, Scope(end=later.t[0] - 1))) == {}


class Box:
    """A daemon that has sent `events`, behind a broker that passes `queue` messages at a time."""

    def __init__(self, db, monkeypatch, events, queue=1000, answers=True):
        self.events, self.queue, self.answers, self.now = events, queue, answers, 0.0
        self.requests, self._unread = [], []
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        self.ingest = Ingest(db, "drivenorm", 400, lambda _, sent: self._unread.append(sent))
        self.ingest.connected(True)
        self.report()

    def report(self, retained=False):
        health = {"online": True, "status": "normal", "standing": False}
        payload = json.dumps(health | {"events_sent": len(self.events)}).encode()
        self.ingest.store([("drivenorm/health/a", payload, retained)])

    def run(self, seconds, step=0.05):
        for _ in range(round(seconds / step)):
            self.now += step
            self.ingest.ask(self.now)
            self.ingest.heartbeat({}, self.now)
            unread, self._unread = list(map(json.loads, self._unread)), []
            self.requests += unread
            for request in unread * self.answers:
                self._answer(request) if request else self.report()

    def _answer(self, request):
        after = int(request["after"] or 0)
        until = min(after + 500, len(self.events))
        manifest = {
            "after": request["after"],
            "until": str(until),
            "more": until < len(self.events),
            "events": [[n, "a", f"e{n}-cleared"] for n in range(after, until)],
        }
        sent = [("events/local", self.events[n]) for n in request.get("missing", [])]
        sent = [*(each for each in sent if each[1]), ("manifests", manifest)][: self.queue]
        self.ingest.store([(f"drivenorm/{t}/a", json.dumps(m).encode(), False) for t, m in sent])


@pytest.fixture
def db():
    with scratch_store() as db:
        yield db


def test_requests_shrink_to_fit_a_queue_that_drops_the_manifest(db, monkeypatch):
    box = Box(db, monkeypatch, [flag("a", n) for n in range(1200)], queue=10)
    box.run(30)
    assert len(list(queries.payloads(db, Scope()))) == 1200
    box.requests.clear()
    box.report()
    box.run(60)
    assert box.requests == []


def test_a_malformed_event_is_asked_for_once_and_one_that_never_comes_is_counted(db, monkeypatch):
    box = Box(db, monkeypatch, [flag("a", 0, kind=7), None, flag("a", 2)])
    box.run(60)
    assert sum(0 in request.get("missing", []) for request in box.requests) == 1
    assert len(box.requests) < 10
    assert read_fleet(db, time.time())[0].problems == ["1 of its events never arrived"]


def test_a_daemon_that_never_answers_is_seldom_asked(db, monkeypatch):
    box = Box(db, monkeypatch, [flag("a", 0)], answers=False)
    for _ in range(96):
        box.run(900, step=10)
        box.report()
    assert len(box.requests) < 45


@pytest.mark.parametrize("is_retained", [False, True])
@pytest.mark.parametrize("is_alive", [False, True])
def test_a_daemon_that_died_with_the_broker_is_lost_within_a_minute(
    db, monkeypatch, is_alive, is_retained
):
    box = Box(db, monkeypatch, [])
    box.ingest.store([("drivenorm/status/local/a", b'{"vehicle":"a","status":"normal"}', False)])
    box.run(1)
    box.answers = is_alive
    box.ingest.connected(True)
    if is_retained:
        box.report(retained=True)
    box.run(60)
    assert read_fleet(db, time.time())[0].condition == ("normal" if is_alive else "lost")


def test_a_daemon_that_cannot_be_asked_is_believed_after_a_restart(db, monkeypatch):
    box = Box(db, monkeypatch, [], answers=False)
    box.ingest.connected(True)
    box.report(retained=True)
    box.run(60)
    assert queries.daemon(db, "a").online
