"""How a conflict reads on its page and in the report."""

import re

import pytest

from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.settings import Settings
from drivenorm.web.report import write_report
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.stores import conflict, crossing_path, fill, flag, impact

COLUMNS = list(crossing_path())


def report(folder, events, **settings):
    with open_store(fill(folder, events)) as db:
        return write_report(db, Scope(NOON, NOON + DAY), Settings(**settings))


@pytest.mark.parametrize(("unit", "top_tick"), [("mph", 30), ("km/h", 40)])
def test_an_encounter_is_drawn_once_with_both_speeds(unit, top_tick, tmp_path):
    events = [conflict(name, NOON, path=crossing_path()) for name in "ab"]
    page = report(tmp_path, events, speed_unit=unit)
    assert 'id="conflicts">1<' in page
    assert page.count("From above") == 1
    speeds = page[page.index("Seconds from the warning") : page.index(f"Speed, {unit}")]
    assert max(map(int, re.findall(r">(\d+)</text>", speeds))) == top_tick
    assert all(name in page for name in ("This vehicle", "The other"))


def test_a_page_links_to_the_other_side(tmp_path):
    fill(tmp_path, [conflict("a", NOON, path=crossing_path()), conflict("<b>", NOON)])
    with dashboard(tmp_path) as ask:
        _, page = ask("/events/1")
    assert '<a href="/events/2">as &lt;b&gt; saw it</a>' in page
    assert "From above" in page


@pytest.mark.parametrize("values", [[], [0], [None, None], [0, 0], [-1e9, None, 1e9]])
def test_an_odd_path_does_not_break_the_report(values, tmp_path):
    page = report(tmp_path, [conflict("a", NOON, path=dict.fromkeys(COLUMNS, values))])
    assert ("From above" in page) == bool(values)


def test_a_ragged_path_is_malformed(tmp_path):
    page = report(tmp_path, [conflict("a", NOON, path=crossing_path() | {"x": [1]})])
    assert "left out: malformed" in page


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([flag("a", NOON - 2)], ["This vehicle, a", "2.0 s before"]),
        ([flag("b", NOON + 1, "raised")], ["The other vehicle, b", "1.0 s after"]),
        ([flag("a", NOON - 6), flag("a", NOON + 4), flag("c", NOON)], ["probably the other one"]),
    ],
)
def test_a_near_crash_names_the_flag_that_was_open(flags, named, tmp_path):
    sides = [conflict(name, NOON, near_crash=True) for name in "ab"]
    with dashboard(fill(tmp_path, sides + flags)) as ask:
        page = ask("/events/1")[1]
    assert all(words in page for words in named)


def test_a_measure_that_the_trace_lacks_gets_a_bar(tmp_path):
    event = impact("a", NOON)
    event["reasons"].append({"kpi": "jx_neg", "value": -30, "limit": -12})
    page = report(tmp_path, [event, flag("a", NOON + 60, kind="successive")])
    assert re.findall(r"<div>(\w[^<]*) <span class=\"soft\">limit", page) == [
        "Jerk in braking 30.0",
        "Braking 5.2",
    ]
