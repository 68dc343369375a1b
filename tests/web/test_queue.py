"""Verdicts, their history, and the queue, as a program sees them."""

import base64
import html
import json
import re
import time
from urllib.parse import urlencode

import pytest

from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.database import open_store
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.stores import conflict, fill, flag, trip

EVENTS = [
    flag("bus", NOON, severity="high", driver="ann"),
    conflict("bus", NOON + 60, severity="medium"),
    conflict("van", NOON + 60, severity="low"),
    flag("van", NOON + 120),
    flag("car", NOON + 120),  # ties with the last
    flag("bus", NOON - 40 * DAY),
    trip("lorry", NOON, 1, driver="Bo"),
]


@pytest.fixture
def ask(tmp_path):
    with dashboard(fill(tmp_path, EVENTS)) as ask:
        yield ask


def post(ask, id_, headers=(), query="", **form):
    return ask(f"/events/{id_}{query}", urlencode(form).encode(), headers)


def api(ask, path, **query):
    return json.loads(ask(f"/api/{path}", **query)[1])


def shown(page):
    return int(re.search(r'action="/events/(\d+)', page)[1])


def test_a_verdict_is_not_saved_over_one_that_its_author_has_not_seen(ask):
    post(ask, 1, version=0, verdict="not_at_fault", note="A deer")
    status, page = post(ask, 1, version=0, verdict="confirmed", note="Too fast")
    assert (status, api(ask, "events/1")["verdict"]) == (409, "not_at_fault")
    assert ">A deer\nToo fast</textarea>" in page
    assert 'name="version" value="1"' in page
    assert post(ask, 1, version=0, verdict="not_at_fault", note="A deer")[0] == 200  # sent twice
    post(ask, 1, version=1, verdict="confirmed")
    history = [(each["verdict"], each["note"]) for each in api(ask, "events/1")["history"]]
    assert history == [("not_at_fault", "A deer"), ("confirmed", "")]


def test_a_form_without_a_version_only_adds_to_the_note(ask):
    for note in ("A deer", "", "A deer", "Wet road"):
        post(ask, 1, verdict="trivial", note=note)
    assert api(ask, "events/1")["note"] == "A deer\nWet road"
    assert "Wet road" in ask("/events")[1]


def test_the_history_says_who_and_when_and_goes_with_its_event(tmp_path):
    login = {"Authorization": "Basic " + base64.b64encode("<Zoë>:open".encode()).decode()}
    with dashboard(fill(tmp_path, EVENTS), dashboard_password="open") as ask:
        assert "by &lt;Zoë&gt;, " in post(ask, 1, login, verdict="confirmed", note="Private")[1]
        post(ask, 4, login, verdict="confirmed")
    with open_store(tmp_path) as db:
        assert queries.reviews(db, 1)[0].at == pytest.approx(time.time(), abs=120)
        writes.erase(db, "driver", "ann")
        assert not any(b"Private" in file.read_bytes() for file in tmp_path.iterdir())
        assert queries.reviews(db, 4)
        writes.prune(db, time.time() + 1, time.time())
        assert not queries.reviews(db, 4)


@pytest.mark.parametrize(
    ("query", "queue"),
    [
        ("?days=7", [1, 2, 5, 4]),
        ("?days=365", [1, 2, 5, 4, 6]),
        ("?order=latest", [5, 4, 2, 1]),
        ("?vehicle=van", [3, 4]),
        ("?from=2023-10-01&to=2023-11-01", [6]),
    ],
)
def test_the_queue_keeps_its_filters_and_comes_back_to_what_was_skipped(ask, query, queue):
    first, *rest = queue
    _, page = ask(f"/review{query}")
    assert shown(page) == first
    page = ask(html.unescape(re.search(r'href="([^"]*)"[^>]*>Skip', page)[1]))[1]
    for number, id_ in enumerate([*rest, first] if rest else []):
        assert (shown(page), f'id="waiting">{len(queue) - number}<' in page) == (id_, True)
        page = post(ask, id_, query=query, version=0, verdict="sensor_error", then="next")[1]
    assert ("Nothing is left to review" in page) == bool(rest)


def test_an_empty_queue_points_to_the_other_days(ask):
    page = ask("/review", to="2023-12-01", days=1)[1]
    assert "5 on other days are not reviewed" in page
    everything = html.unescape(re.search(r'href="([^"]*)">Show every day', page)[1])
    assert 'id="total">5<' in ask(everything)[1]


def test_a_mistyped_name_is_not_taken_for_a_finished_queue(ask):
    assert "No vehicle named <b>Bus</b>" in ask("/review", vehicle="Bus")[1]
    assert "No driver named <b>an</b>" in ask("/", driver="an")[1]


def test_a_verdict_changes_the_counts_the_order_and_the_export(ask):
    assert "1 counted, 1 not reviewed" in ask("/")[1]
    post(ask, 1, verdict="sensor_error")
    post(ask, 2, verdict="trivial")
    assert "0 counted, 0 not reviewed" in ask("/")[1]
    assert api(ask, "rates")["overall"]["conflict_verdicts"]["trivial"] == 1
    for days in (7, 365):
        assert api(ask, "events", days=days)["events"][-1]["id"] == 1
    rows = ask("/events.csv", unreviewed=1)[1].splitlines()[1:]
    assert len(rows) == api(ask, "events", unreviewed=1)["total"] == 2


def test_a_list_has_names_to_pick_from_page_numbers_and_links_that_keep_its_period(tmp_path):
    many = [flag("bus", NOON + s) for s in range(1, 300)]
    with dashboard(fill(tmp_path, EVENTS + many), time_zone="America/Detroit") as ask:
        page = ask("/events", days=30, page=2)[1]
        assert ask("/events", **{"from": "2023-12-02", "to": "2023-12-01"})[0] == 400
        assert ask("/names/vehicle")[1] == '["bus","car","lorry","van"]'
        assert ask("/names/driver")[1] == '["ann","Bo"]'
    assert re.findall(r"Page (\d) of 7", page) == ["1", "2", "3", "7"]
    assert len(re.findall(r'href="/events/\d+\?days=30"', page)) == page.count(" EST<") == 50
    assert 'href="/places?days=30"' in page
