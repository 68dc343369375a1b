"""The page of one vehicle or driver."""

import re

import pytest

from support.browser import browser_page, follow
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.stores import fill, flag, trip

ANN = "ann & <b>"


def traced(t, limit, speed=10, **fields):
    limits = {"ax_neg": [-limit], "ax_pos": [6.5], "ay_neg": [-8], "ay_pos": [8]}
    trace = {"offset_s": [0], "speed": [speed], "ax": [-6], "ay": [0], "limits": limits}
    return flag("bus", t, trace=trace, **{"driver": ANN} | fields)


def driven(start, limit, driver):
    minutes = {"start": start, "speed": [10, 10, 30], "braking": [1, 3, None], "turning": [0] * 3}
    return trip("bus", start, 2, driver=driver, minutes=minutes | {"braking_limit": [limit] * 3})


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    events = [
        driven(NOON, 4.6, ANN),
        driven(NOON - DAY, 5.5, "bob"),
        driven(NOON - 8 * DAY, 4, ANN),
    ]
    events += [traced(NOON, 4.4, 25), traced(NOON + 1, 4.4), traced(NOON + 2, 4.7)]
    events += [traced(NOON + 3, 2.0, kind="sustained"), traced(NOON - DAY, 5.5, 3, driver="bob")]
    events += [flag("bus", NOON - 8 * DAY + n, driver=ANN) for n in range(40)]
    with dashboard(fill(tmp_path_factory.mktemp("store"), events)) as ask:
        yield ask


def rows(page, name):
    table = re.search(rf'id="{name}".*?</thead>(.*?)</table>', page, re.S)[1]
    return [row.strip().split("<td>")[1:] for row in table.split("<tr>")[1:]]


def test_a_driver_has_their_own_rate_and_trend(ask):
    page = ask("/driver", driver=ANN)[1]
    assert 'id="rate">2.00<' in page
    assert ">20.00<" in page
    assert "The rate is <b>lower</b>" in page
    assert 'id="rate">1.25<' in ask("/vehicle", vehicle="bus")[1]


def test_limits_are_the_latest_of_one_driver_in_one_vehicle(ask):
    page = ask("/vehicle", vehicle="bus")[1]
    assert rows(page, "in-trips") == [["15–30", "2", "3.0", "4.6"]]
    assert rows(page, "in-flags") == [
        ["15–30", "4.7", "6.5", "8.0"],
        ["45–60", "4.4", "6.5", "8.0"],
    ]
    page = ask("/vehicle", vehicle="bus", driver="bob")[1]
    assert rows(page, "in-flags") == [["0–15", "5.5", "6.5", "8.0"]]


@pytest.mark.parametrize("to", ["1969-01-01", "2001-01-01", "8999-12-31"])
def test_a_period_without_driving_says_so(ask, to):
    assert "No trip or flag of this period" in ask("/driver", driver="bob", to=to, days=365)[1]


def test_an_unknown_name_is_not_found(ask):
    asked = ask("/driver", driver="bus"), ask("/vehicle", vehicle="bob"), ask("/driver")
    assert [status for status, _ in asked] == [404] * 3


def test_names_lead_to_their_pages_and_keep_the_period(ask):
    with browser_page(viewport={"width": 390, "height": 800}) as page:
        page.goto(f"{ask.address}/events/1?days=30")
        for name, heading in (ANN, f"Driver {ANN}"), ("bus", "Vehicle bus"), ("bob", "Driver bob"):
            follow(page.get_by_role("link", name=name, exact=True).first)
            page.get_by_role("heading", name=heading).wait_for()
            assert "days=30" in page.url
            assert page.evaluate("document.documentElement.scrollWidth") == 390
