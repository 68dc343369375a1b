"""What the cloud hears of a vehicle's stops and starts."""

import json
import time

import pytest

from drivenorm.cloud.fleet import read_fleet
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.database import open_store
from drivenorm.mqtt.health import LAST_WILL, Health
from drivenorm.mqtt.stops import Reports
from drivenorm.vehicle.health import Reporter
from drivenorm_sim.driving import Drive
from support.drives import NOON
from support.processes import eventually

HEALTH, MANIFESTS, REQUESTS = (f"a/b/{kind}/bus" for kind in ("health", "manifests", "requests"))


@pytest.mark.parametrize(("stands", "shown"), [(True, "parked"), (False, "lost")])
def test_a_store_gets_stops_in_brief_and_knows_how_the_bus_was_left(rig, stands, shown):
    def in_store(read):
        with open_store(rig.state.with_name("store")) as db:
            return read(db)

    def go_on(standing):
        nonlocal start
        drive = Drive(0).cruise(3) if standing else Drive(0).change_speed(3, 1.5).cruise(1)
        rig.drive(drive.batch("car", start, noise=0))
        start += drive.seconds
        eventually(lambda: [d.health.standing for d in in_store(queries.daemons)] == [standing])

    def is_told_in_brief():
        go_on(not stands)
        reports = len(rig.office.on("health/car"))
        go_on(stands)
        brief = {"standing": stands} in auditor.on("manifests/car")
        return brief and len(rig.office.on("health/car")) == reports

    start, auditor = NOON, rig.cloud.client("drivenorm/manifests/#")
    rig.start_store()
    rig.start()
    eventually(is_told_in_brief)
    rig.kill()
    eventually(lambda: in_store(lambda db: read_fleet(db, time.time()))[0].condition == shown)


def test_a_stop_completes_the_latest_report_or_asks_for_one():
    sent = []
    reports = Reports(lambda topic, payload: sent.append((topic, json.loads(payload))))
    stop = MANIFESTS, b'{"standing":true}', False
    report = {"online": True, "standing": False, "of_a_later_release": 1}
    for retained in (True, False):
        reports.complete((HEALTH, json.dumps(report).encode(), retained))
    topic, payload, retained = reports.complete(stop)
    assert (topic, json.loads(payload), retained) == (HEALTH, report | {"standing": True}, False)
    assert sent == []
    reports.complete((HEALTH, json.dumps(report).encode(), False))
    for other in (MANIFESTS, b"{", False), (HEALTH, b"[]", False), (HEALTH, LAST_WILL, False), stop:
        assert reports.complete(other) == other
    assert sent == [(REQUESTS, {"stops": True}), (REQUESTS, {})]


class Output:
    is_health_wanted, connected = False, True

    def __init__(self, takes_stops):
        self.cloud, self.sent, self._takes_stops = self, [], takes_stops

    def send_health(self, _payload, to_cloud):
        self.sent += ["report"] * to_cloud

    def send_stop(self, _standing, _now):
        self.sent += ["stop"] * self._takes_stops
        return self._takes_stops


@pytest.mark.parametrize(
    ("asked", "change", "sent"),
    [
        (True, {"received": 99}, "stop"),
        (False, {}, "report"),
        (True, {"outbox": 1}, "report"),
        (True, {"reason": "low_rate"}, "report"),
    ],
)
def test_a_stop_goes_in_brief_only_if_that_is_asked_and_is_all_the_news(asked, change, sent):
    reporter = Reporter(output := Output(asked))
    reporter.send(Health(online=True, standing=False), 0)
    for now in (5, 10):
        reporter.send(Health(online=True, standing=True, **change), now)
    assert output.sent == ["report", sent]
