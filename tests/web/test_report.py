"""The report, as a stranger reads it: on paper, on a phone, and with what it writes beside it."""

import json
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from drivenorm.cloud.store import writes
from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.events import OpenTrip
from drivenorm.settings import Settings
from drivenorm.web.report import write_report
from support.browser import browser_page
from support.drives import DAY, NOON, changed, commute, emergency_stop, write_csv
from support.processes import drivenorm
from support.stores import conflict, fill, flag, trip

A4_WIDTH, A4_HEIGHT = 703, 1032  # pixels, less the margins


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A report of 13 emergency stops, each in another place, with its exports."""
    folder = tmp_path_factory.mktemp("report")
    drives = [
        changed(drive, lat=np.full(len(drive), 42 + day / 100), lon=np.full(len(drive), -83.74))
        for day in range(13)
        for drive in [emergency_stop(day, str(day))]
    ]
    path = write_csv(folder / "stops.csv", *drives)
    options = "out", "csv", "geojson", "places-csv", "places-geojson"
    outputs = [f"--{name}={folder / name}" for name in options]
    drivenorm("report", path, "--conflicts", "--set", "min_hours=0.001", *outputs)
    (folder / "out").rename(folder / "report.html")
    return folder


def test_the_exports_hold_what_the_page_leaves_out(folder):
    page = (folder / "report.html").read_text()
    assert "Only the worst 12 of 13 events" in page
    assert "The first 10 of 13" in page
    assert "the recording stops.csv" in page
    for prefix in ("", "places-"):
        assert len(pl.read_csv(folder / f"{prefix}csv")) == 13
        assert len(json.loads((folder / f"{prefix}geojson").read_text())["features"]) == 13


def test_it_fits_a_phone_and_a4(folder):
    def right_edge(selector):
        box = page.locator(selector).last.bounding_box()
        return box["x"] + box["width"]

    with browser_page(viewport={"width": 390, "height": 800}) as page:
        page.goto((folder / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert right_edge("#by-vehicle th:text('Likely range')") < 360
        expect(page.locator("#events .whose").first).to_contain_text(re.compile(r"vehicle \d"))

        page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
        page.emulate_media(media="print")
        assert right_edge("#by-vehicle th:text('Sensor fault')") <= A4_WIDTH
        assert right_edge("#limits td") <= A4_WIDTH
        expect(page.locator(".badge.high").first).to_have_css("print-color-adjust", "exact")
        scale = page.locator("#events .chart").first.evaluate("chart => chart.getScreenCTM().a")
        assert 10 * scale > 11  # the pixels of its text, or over 8 points
        assert page.locator("#events section").first.bounding_box()["height"] < A4_HEIGHT / 2


def test_the_papers_rule_claims_nothing_of_sensors(tmp_path):
    path, out = write_csv(tmp_path / "a.csv", commute(0, 60)), tmp_path / "report.html"
    drivenorm("report", path, "--out", out, "--preset", "paper")
    assert "Sensor faults were not measured" in out.read_text()
    assert not re.search("<th>Sensor fault|had a sensor fault", out.read_text())


def test_flags_of_a_trip_under_way_are_divided_by_its_hours_too(tmp_path):
    events = [trip("a", NOON, 1), *(flag("a", NOON + 7300 + 60 * n) for n in range(6))]
    so_far = OpenTrip(NOON + 7200, NOON + 14_400, seconds=7200, judged_s=7200)
    with open_store(fill(tmp_path, events)) as db:
        writes.add_open_trip(db, "a", so_far, 0)
        page = write_report(db, Scope(NOON, NOON + DAY), Settings())
    assert '<dd id="rate">2.00</dd>' in page
    assert "<td>a<td><b>2.00</b>" in page


def test_every_verdict_is_counted_for_flags_and_for_conflicts(tmp_path):
    events = [trip("a", NOON, 1), *(flag("a", NOON + 60 * n) for n in range(3))]
    events += [conflict("a", NOON + 600 * n, pair=str(n)) for n in range(1, 4)]
    with open_store(fill(tmp_path, events)) as db:
        for episode, verdict in {1: "trivial", 4: "confirmed"}.items():
            writes.set_verdict(db, episode, verdict, "")
        page = write_report(db, Scope(NOON, NOON + DAY), Settings())
    for row in ("Not reviewed 2 2 yes", "Confirmed 0 1 yes", "Real but trivial 1 0 no"):
        assert row in page.replace("<td>", " ")
    assert '<dd id="rate">2.00</dd>' in page
