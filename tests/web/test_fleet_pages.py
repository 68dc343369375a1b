import json
import time

import pytest
from playwright.sync_api import expect

from drivenorm.cloud import outages
from drivenorm.cloud.fleet import read_agents, read_fleet
from drivenorm.cloud.ingest import Ingest
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.database import open_store
from drivenorm.mqtt.broker import LinkError
from support.browser import address_of, browser_page
from support.processes import eventually, stop


def report(db, name, status="normal", health=(), **fields):
    health = {"online": True, "status": status, "settings": "0", "standing": False} | dict(health)
    messages = [
        (f"drivenorm/health/{name}", health),
        (f"drivenorm/status/local/{name}", {"vehicle": name, "status": status} | fields),
    ]
    Ingest(db, "drivenorm", 10).store([(t, json.dumps(m).encode(), False) for t, m in messages])


@pytest.fixture
def db(tmp_path):
    with open_store(tmp_path / "store", create=True) as db:
        yield db


def test_whatever_is_not_judged_comes_first_and_says_what_to_do(db):
    report(db, "a-healthy", reason="unplaced_neighbour")
    report(db, "a-parked", "no_data", {"standing": True})
    report(db, "dead-feed", "no_data")
    report(db, "stopped", "no_data", {"online": False})
    report(db, "stuck", "sensor_fault", sensor_fault={"ay": "stuck"})
    report(db, "unrecorded", health={"recording_fault": "disk full"})
    report(db, "unwatched", reason="low_rate", unwatched=True)
    *troubled, healthy, parked = read_fleet(db, time.time())
    assert [v.name for v in (healthy, parked) if not v.needs_attention] == ["a-healthy", "a-parked"]
    assert [(v.name, v.condition, v.problems) for v in troubled] == [
        ("stuck", "sensor_fault", ["sideways acceleration (ay) sensor stuck"]),
        ("dead-feed", "no_data", []),
        ("stopped", "offline", []),
        ("unrecorded", "normal", ["cannot record (disk full)"]),
        ("unwatched", "normal", ["too few messages", "no position"]),
    ]
    assert all(v.needs_attention and (v.advice or v.faults[-1].advice) for v in troubled)


@pytest.mark.parametrize(
    ("health", "condition"),
    [({"online": False}, "offline"), ({"online": True, "last_bsm_age_s": 90}, "no_data")],
)
def test_a_fleet_agent_needs_the_look_in_place_of_its_vehicles(db, health, condition):
    Ingest(db, "drivenorm", 10).store(
        [
            ("drivenorm/health/fleet", json.dumps(health).encode(), False),
            ("drivenorm/status/local/a", b'{"vehicle": "a", "status": "no_data"}', False),
        ]
    )
    (vehicle,), (agent,) = read_fleet(db, time.time()), read_agents(db, time.time())
    assert (agent.condition, agent.needs_attention) == (condition, True)
    assert not vehicle.needs_attention


def test_a_service_without_its_broker_says_so_through_the_store(db, broker, spawn, tmp_path):
    spawn("cloud", "--cloud", broker.url, "--state", tmp_path / "store")
    eventually(lambda: "alive" in queries.metadata(db))
    assert not outages.current(queries.metadata(db), 15)
    broker.stop()
    assert not eventually(lambda: outages.current(queries.metadata(db), 15)).refused


def test_the_page_keeps_up_keeps_the_focus_and_says_what_is_down(db, spawn, tmp_path):
    for number in range(20):
        report(db, f"bus-{number:02}")
    dashboard = spawn("dashboard", "--state", tmp_path / "store", "--port", 0)
    address = address_of(dashboard)
    with browser_page(viewport={"width": 390, "height": 700}) as page:
        page.goto(f"{address}vehicles")
        expect(page.locator("#staleness")).to_contain_text("service is not running")
        link = page.get_by_role("link", name="bus-19").element_handle()
        link.focus()
        report(db, "van", "no_data")
        expect(page.locator("h1")).to_have_text("21 vehicles")

        def shows_the_outage():  # which is shown only while the service keeps noting it
            Ingest(db, "drivenorm", 10).note_outage(LinkError("no answer"), 0)
            return "cannot reach its broker" in page.inner_text("#staleness")

        eventually(shows_the_outage)
        expect(page.locator("#staleness")).to_be_in_viewport()
        expect(page.locator(".fleet tbody tr").first).to_contain_text("drivenorm doctor")
        assert link.evaluate("link => link === document.activeElement")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        assert page.request.get(f"{address}api/nowhere").json()
        assert page.goto(f"{address}events/7", referer=page.url).status == 404
        page.get_by_role("link", name="Go back").click()
        page.wait_for_url("**/vehicles")
        page.route("**/vehicles", lambda route: route.fulfill(status=401))
        expect(page.locator("#unreachable")).to_contain_text("password has changed")
        page.unroute("**/vehicles")
        page.reload()
        stop(dashboard)
        expect(page.locator("#unreachable")).to_contain_text("cannot be reached")
