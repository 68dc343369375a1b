"""A vehicle's day on its time line."""

import datetime
import re

import pytest

from drivenorm.cloud.store import writes
from drivenorm.cloud.store.database import open_store
from drivenorm.events import OpenTrip
from support.browser import browser_page, follow
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.stores import fill, flag, trip

STOP = NOON + 152 * 60  # 14:32


def driven(vehicle, start, count, stops=(), **fields):
    """A trip of `count` minutes at 10 m/s. `stops` has the hard braking by time."""
    minutes = {
        "start": start,
        "speed": [10] * count,
        "braking": [dict(stops).get(start + 60 * n, 1) for n in range(count)],
        "braking_limit": [4.4] * count,
        "turning": [0.5] * count,
    }
    return trip(vehicle, start, (count * 60 - 1) / 3600, minutes=minutes) | fields


def chosen_rows(page):
    rows = re.findall(r'<tbody aria-current="time">(.*?)</tbody>', page, re.S)
    return [" ".join(re.sub("<.*?>", " ", row).split()) for row in rows]


def utc(text):
    return datetime.datetime.fromisoformat(f"{text}Z").timestamp()


def test_a_stop_just_under_the_limit_is_found_on_a_phone(tmp_path):
    name = "<b>17 & é?"
    events = [driven(name, NOON, 240, {STOP: 4.3}, driver="<i>ann"), flag(name, NOON + 600)]
    with (
        dashboard(fill(tmp_path, events), speed_unit="km/h") as ask,
        browser_page(viewport={"width": 390, "height": 800}) as page,
    ):
        page.goto(f"{ask.address}/vehicles")
        follow(page.get_by_role("link", name="Time line"))
        assert page.inner_text("h1") == f"{name} on Sat 9 Dec 2023"
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.fill("[name=at]", "14:32")
        follow(page.get_by_role("button", name="Show"))
        page.get_by_role("heading", name="Around 14:32", exact=True).wait_for()
        assert chosen_rows(page.content()) == ["14:32 36 km/h 4.3 4.4 0.5"]
        assert page.inner_text(".minutes tbody th") == "Driver <i>ann"
        follow(page.locator(".targets a[title='13:01']"))
        page.get_by_role("heading", name="Around 13:01").wait_for()
        follow(page.locator(".timeline .mark"))
        follow(page.get_by_role("link", name="The vehicle's day"))
        assert "Sudden manoeuvre" in page.inner_text(".minutes [aria-current]")
        page.get_by_role("link", name="Next day").click()
        page.get_by_text("No trip or event has been reported").wait_for()


def test_days_on_which_the_clocks_change(tmp_path):
    spring, autumn = utc("2023-03-12T05:00"), utc("2023-11-05T04:00")
    stops = {autumn + 90 * 60: 2, autumn + 150 * 60: 3}
    trips = [driven("a", spring - 3600, 25 * 60), driven("a", autumn - 3600, 27 * 60, stops)]
    with dashboard(fill(tmp_path, trips), time_zone="America/Detroit") as ask:
        short = ask("/day", vehicle="a", date="2023-03-12", at="2:30")[1]
        long = ask("/day", vehicle="a", date="2023-11-05", at="01:30")[1]
    for page, hours in ((short, 23), (long, 25)):
        assert f"has {hours} hours" in page
        assert re.search('class="bars" d="(.*?)"', page)[1].count("M") == hours * 60
    assert "skipped that time" in short
    assert chosen_rows(long) == ["01:30 EDT 22 mph 2.0 4.4 0.5", "01:30 EST 22 mph 3.0 4.4 0.5"]


def test_a_minute_that_two_drivers_share_has_a_row_for_each(tmp_path):
    ann = driven("a", STOP - 60, 2, driver="ann", end=STOP + 20)
    bob = driven("a", STOP, 2, {STOP: 5}, driver="bob") | {"start": STOP + 21}
    with dashboard(fill(tmp_path, [ann, bob, flag("a", STOP + 30)])) as ask:
        page = ask("/day", vehicle="a")[1]
    assert re.findall(r">Driver (\w+)", page) == ["ann", "bob"]
    assert chosen_rows(page) == [
        "14:32 22 mph 1.0 4.4 0.5",
        "14:32 22 mph 5.0 4.4 0.5 Sudden manoeuvre low",
    ]


def test_a_trip_without_good_minutes_is_shown_and_says_why(tmp_path):
    good = driven("a", NOON, 2)["minutes"]
    odd = [7, "x", [], {}, good | {"start": 1e300}, good | {"start": NOON + DAY}]
    odd += [good | {"speed": v} for v in ([1], [-1, 1], [10**400, 1], ["1", 1], [[], 1], None)]
    cases = [(minutes, "cannot be read") for minutes in odd]
    cases += [(None, "sent no minutes"), (good | {"start": NOON + 60}, "Some of its minutes")]
    cases += [(good | {"braking": [None, None], "speed": [0, 1e4]}, "braking, m/s²: not known")]
    fill(tmp_path, [driven(f"v{n}", NOON, 2, minutes=case[0]) for n, case in enumerate(cases)])
    with open_store(tmp_path) as db, db:
        so_far = {"distance_m": 900, "seconds": 100, "judged_s": 100, "learning_s": 0, "fault_s": 0}
        writes.add_open_trip(db, "v0", OpenTrip(start=STOP, end=STOP + 100, **so_far), 0)
    with dashboard(tmp_path) as ask:
        for n, (_, words) in enumerate(cases):
            status, page = ask("/day", vehicle=f"v{n}", at="12:01")
            assert (status, words in page, "12:00 to 12:01" in page) == (200, True, True), n
        assert chosen_rows(ask("/day", vehicle="v0", at="14:33")[1]) == ["14:33 trip under way"]


def test_a_listed_vehicle_that_has_only_reported_its_health_has_a_day(tmp_path):
    with open_store(tmp_path, create=True) as db, db:
        writes.save_health(db, "new", b'{"online":true}', True, NOON, True)
    with dashboard(tmp_path) as ask:
        link = re.search(r'href="(/day.*?)"', ask("/vehicles")[1])[1]
        assert "No trip or event has been reported" in ask(link)[1]


@pytest.mark.parametrize("zone", ["America/Detroit", "Australia/Lord_Howe"])
def test_odd_addresses_get_a_page_or_a_refusal(zone, tmp_path):
    with dashboard(fill(tmp_path, [trip("a", 0, 4e9 / 3600)]), time_zone=zone) as ask:
        for query in ("t=0", "t=9999999999", "date=1969-01-01&at=0:00", "at=23:59:59", ""):
            assert ask(f"/day?vehicle=a&{query}")[0] == 200
        for query in ("t=nan", "t=-1", "date=9999-12-31", "at=24:00", "at=noon", "at=14"):
            assert ask(f"/day?vehicle=a&{query}")[0] == 400
        assert ask("/day")[0] == ask("/day?vehicle=b")[0] == 404
