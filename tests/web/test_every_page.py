"""What holds on every page: names stay text, links keep the period, and errors lead on."""

import html
import re

import pytest
from playwright.sync_api import expect

from drivenorm.cloud.store import writes
from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.web.exports import as_labels
from support.browser import browser_page
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.mqtt import Mosquitto
from support.processes import eventually
from support.stores import at, conflict, fill, flag, impact, trip

NAME = "\"'><img src=x>"
PAGES = "/ /events /events/1 /events/2 /places /places/1 /vehicles /vehicle /driver /tuning /day"


@pytest.fixture
def store(tmp_path):
    own = {"driver": NAME, **at(0, 0)}
    events = [
        flag(NAME, NOON, score=1.01, sensitivity=3, **own),
        conflict(NAME, NOON + 1, near_crash=True, other=NAME, **own),
        impact(NAME, NOON + 2, **own),
        trip(NAME, NOON - 3600, 1, driver=NAME),
    ]
    with open_store(fill(tmp_path / "store", events)) as db, db:
        writes.set_verdict(db, 1, "confirmed", NAME, NAME)
        writes.save_health(db, NAME, b'{"online":true,"settings":"<img"}', True, NOON, True)
    return tmp_path / "store"


def test_names_stay_text_and_links_keep_the_period(store):
    with dashboard(store) as ask:
        for path in PAGES.split():
            status, page = ask(path, vehicle=NAME, driver=NAME, days=30)
            assert (status, "<img" in page, "&lt;img" in page) == (200, False, True), path
            links = map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', page))
            assert [link for link in links if "days=" not in link] == [], path
            for form in re.findall(r'<form class="filters.*?</form>', page, re.S):
                assert 'name="days" value="30"' in form, path


def test_the_time_line_opens_on_the_last_day_driven_in_the_period(tmp_path):
    with dashboard(fill(tmp_path, [flag("bus", NOON), flag("bus", NOON + 90 * DAY)])) as ask:
        assert 'href="/events/1?' in ask("/day", vehicle="bus", to="2023-12-31")[1]


def test_a_trivial_event_is_no_label_and_marks_no_place(store):
    with open_store(store) as db:
        with db:
            writes.set_verdict(db, 2, "trivial", "")
            writes.set_verdict(db, 3, "not_at_fault", "")
        labels = b"".join(as_labels(db, Scope())).splitlines()[1:]
    assert [label.split(b",")[-1] for label in labels] == [b"confirmed", b"not_at_fault"]
    with dashboard(store) as ask:
        assert "2 events" in ask("/places")[1]


def test_a_refusal_is_a_page_with_a_way_on(store):
    with dashboard(store, dashboard_password="secret") as ask:
        status, page = ask("/events")
        assert (status, ">Log in</a>" in page, "/style.css" in page) == (401, True, False)
        assert ask("/", headers={"Sec-Fetch-Dest": "empty"}) == (401, "A password is needed.")
    with dashboard(store) as ask:
        status, page = ask("/", headers={"Host": "rebound.example"})
        assert (status, f'href="{ask.address.replace("127.0.0.1", "localhost")}/"' in page) == (
            403,
            True,
        )
        status, page = ask("/events/1", b"verdict=", {"Sec-Fetch-Site": "cross-site"})
        assert (status, "Go to the overview" in page) == (403, True)


def test_the_banner_tells_of_a_broker_that_refuses_the_service(store, spawn, tmp_path):
    broker = Mosquitto(tmp_path / "closed", "allow_anonymous false")
    broker.start()
    try:
        spawn("cloud", "--cloud", broker.url, "--state", store)
        with dashboard(store) as ask:
            assert eventually(lambda: "runs, but is turned away" in ask("/vehicles")[1])
    finally:
        broker.stop()


def test_a_refresh_leaves_an_edited_form_alone(store):
    with dashboard(store) as ask, browser_page() as page:
        for path, field in ("/events", "Driver"), ("/events/2", "Note"):
            page.goto(ask.address + path)
            waiting = int(page.inner_text("#waiting"))
            typed = page.get_by_label(field, exact=True)
            typed.fill("half a wo")
            fill(store, [flag("van", NOON + waiting)])
            expect(page.locator("#waiting")).to_have_text(str(waiting + 1))
            page.keyboard.type("rd")
            expect(typed).to_have_value("half a word")
