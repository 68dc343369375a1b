"""The JSON API, over HTTP."""

import base64
import json
import re

import pytest

from drivenorm.cloud.store import writes
from drivenorm.cloud.store.database import DATABASE, open_store
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.stores import conflict, crossing_path, escalation, fill, flag, impact, trip


@pytest.fixture
def ask(tmp_path):
    with dashboard(tmp_path) as ask:
        yield ask


def get(ask, path, **query):
    status, body = ask(path, **query)
    assert status == 200, body
    return json.loads(body, parse_constant=pytest.fail)


def test_the_list_and_its_total_are_those_of_the_events_page(ask, tmp_path):
    events = [flag("a", NOON - n * DAY, driver="Zoë", score=n) for n in range(10)]
    fill(tmp_path, [*events, impact("b", NOON), conflict("a", NOON + 9), conflict("b", NOON + 9)])
    ask("/events/1", b"verdict=confirmed")
    for query, total in (
        ({}, 9),
        ({"days": 30, "order": "latest"}, 12),
        ({"vehicle": "b", "driver": "", "to": ""}, 2),
        ({"driver": "Zoe\u0308"}, 7),
        ({"unreviewed": 1}, 8),
        ({"to": "2023-12-01", "days": 1}, 1),
        ({"vehicle": "nobody"}, 0),
    ):
        answer = get(ask, "/api/events", **query)
        listed = re.findall(r'href="/events/(\d+)', ask("/events", **query)[1])
        assert [str(event["id"]) for event in answer["events"]] == listed
        assert answer["total"] == len(listed) == total
    assert get(ask, "/api/events", unreviewed="false", days=36500)["total"] == 12


@pytest.mark.parametrize("order", ["worst", "latest", "earliest"])
def test_pages_hold_each_event_once_even_if_all_are_alike(order, ask, tmp_path):
    fill(tmp_path, [flag(f"v{n * 7 % 20}", NOON) for n in range(20)])
    path, seen = f"/api/events?page_size=5&order={order}", []
    while path:
        answer = get(ask, path)
        path, seen = answer["next"], seen + [event["id"] for event in answer["events"]]
    assert (sorted(seen), answer["page"]) == (list(range(1, 21)), 4)


def test_an_event_has_its_verdict_position_and_trace(ask, tmp_path):
    crash = impact("a", NOON, lat=42.28, lon=-83.74, heading=90)
    fill(tmp_path, [crash, conflict("a", NOON + 9, path=crossing_path()), conflict("b", NOON + 9)])
    ask("/events/1", b"verdict=not_at_fault&note=a+deer")
    event, encounter = get(ask, "/api/events/1"), get(ask, "/api/events/2")
    expected = {"verdict": "not_at_fault", "note": "a deer", "time": "2023-12-09T12:00:00+00:00"}
    expected |= {name: crash[name] for name in ("lat", "lon", "heading", "kind", "reasons")}
    for shown in (event, get(ask, "/api/events")["events"][0]):
        assert {name: shown[name] for name in expected} == expected
    assert event["trace"]["ax"] == crash["trace"]["ax"]
    assert (encounter["path"], encounter["other_sides"]) == (crossing_path(), [3])
    assert encounter["lat"] is None


def test_the_cursor_misses_no_change_whatever_its_date(ask, tmp_path):
    fill(tmp_path, [flag("a", NOON, "raised")])
    cursor = get(ask, "/api/events")["cursor"]

    def news(field):
        nonlocal cursor
        answer = get(ask, "/api/changes", cursor=cursor, page_size=2)
        cursor = answer["cursor"]
        return [event[field] for event in answer["events"]] + (
            news(field) if answer["has_more"] else []
        )

    assert news("id") == []
    late = [NOON - days * DAY for days in (300, 900, 2, 50, 7)]
    fill(tmp_path, [flag("b", t) for t in late])
    assert news("start") == late
    fill(tmp_path, [escalation("a", NOON, "high")])
    assert news("severity") == ["high"]
    fill(tmp_path, [flag("a", NOON), flag("b", late[0])])  # the second is a resend
    assert news("end") == [NOON + 5]
    for verdict in ("sensor_error", None):
        ask("/events/3", f"verdict={verdict or ''}".encode())
        assert news("verdict") == [verdict]
    with open_store(tmp_path) as db:
        writes.erase(db, "vehicle", "b")  # which held the latest change
    fill(tmp_path, [conflict("c", NOON), conflict("d", NOON)])
    assert news("vehicle") == ["c", "d"]
    assert [event["id"] for event in get(ask, "/api/changes", vehicle="a")["events"]] == [1]


def test_vehicles_and_rates(ask, tmp_path):
    driving = [trip("b", NOON, 2, driver="ann", distance_m=9000), trip("a", NOON, 0.5)]
    fill(tmp_path, [*(flag("b", NOON + n, driver="ann") for n in range(4)), *driving])
    fill(tmp_path, [impact("c", NOON + 9000)])
    ask("/events/1", b"verdict=sensor_error")
    fleet = get(ask, "/api/vehicles")
    assert [(v["name"], v["impact"]) for v in fleet["vehicles"]] == [
        ("a", None),
        ("b", None),
        ("c", 5),
    ]
    assert (fleet["stale"], get(ask, "/api/vehicles", name="B")["total"]) == (True, 1)
    rates = get(ask, "/api/rates")
    assert rates["overall"]["per_hour"]["value"] == 4 / 2.5
    assert [row["per_hour"] and row["per_hour"]["value"] for row in rates["rates"]] == [
        None,
        1.5,
        None,
    ]
    (ann,) = get(ask, "/api/rates", by="driver")["rates"]
    assert (ann["driver"], ann["flags"], ann["counted"], ann["distance_m"]) == ("ann", 4, 3, 9000)


def test_errors_are_json_that_names_the_cause(ask, tmp_path):
    for path, status, cause in (
        ("events?to=tomorrow", 400, "'to'"),
        ("events?to=9999-12-31&days=100000", 400, "'to'"),
        ("events?days=-1", 400, "days"),
        ("events?page=" + "9" * 5000, 400, "page"),
        ("events?page_size=1001", 400, "1,000"),
        ("events?order=best", 400, "worst"),
        ("events?vehical=a", 400, "vehical"),
        ("events?vehicle=a&vehicle=b", 400, "once"),
        ("rates?by=1", 400, "driver"),
        ("changes?cursor=x", 400, "cursor"),
        ("changes?cursor=5", 409, "restored"),
        ("events/" + "9" * 30, 404, "no such event"),
        ("trips", 404, "/rates"),
    ):
        found, body = ask(f"/api/{path}")
        assert (found, cause in json.loads(body)["error"]) == (status, True), path
    assert ask("/api/events/1", b"verdict=confirmed")[0] == 405
    (tmp_path / DATABASE).unlink()
    status, body = ask("/api/events")
    assert (status, "holds no events" in json.loads(body)["error"]) == (503, True)


def test_the_password_guards_every_path(tmp_path):
    right = {"Authorization": "Basic " + base64.b64encode(b"me:sesame").decode()}
    with dashboard(fill(tmp_path, [flag("a", NOON)]), dashboard_password="sesame") as ask:
        for path in ("events", "events/1", "changes", "vehicles", "rates"):
            assert ask(f"/api/{path}") == (401, '{"error":"A password is needed."}')
            assert ask(f"/api/{path}", headers=right)[0] == 200
