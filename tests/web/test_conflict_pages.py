"""How a conflict reads on its page and in the report."""

import re

import pytest

from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.settings import Settings
from drivenorm.web.report import write_report
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.stores import conflict, crossing_path, fill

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
