"""Maps and places, on the dashboard, in the report and in exports."""

import csv
import http.server
import io
import json
import re
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from matplotlib.image import imsave

from drivenorm.errors import UserError
from drivenorm.settings import check_settings
from drivenorm.web.graphics.maps import Map
from support.browser import address_of, browser_page, follow
from support.drives import DAY, NOON, changed, commute, emergency_stop, write_csv
from support.processes import drivenorm, eventually
from support.stores import at, conflict, fill, flag

NAME = '=<img src=x onerror="a()">'


@pytest.fixture
def store(tmp_path):
    junction = [
        flag(name, NOON - n * DAY, heading=90, **at(20 * n, 0))
        for n, name in enumerate(["bus", NAME, "van"])
    ]
    habit = [flag("taxi", NOON - n * DAY, **at(0, 900)) for n in range(5)]
    sides = [conflict(name, NOON + 9, **at(-700, 0)) for name in "ab"]
    return fill(tmp_path / "store", [*junction, *habit, *sides, flag("private", NOON)])


@pytest.fixture
def tile_server():
    imsave(png := io.BytesIO(), [[0]])
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Referer"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(png.getvalue())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_without_tiles_a_phone_gets_from_an_event_to_its_place_and_fetches_nothing(store, spawn):
    address, asked = address_of(spawn("dashboard", "--state", store, "--port", 0)), set()
    with browser_page(viewport={"width": 390, "height": 800}) as page:
        page.on("request", lambda request: asked.add(urlsplit(request.url).netloc))

        def shows(*texts):
            assert page.evaluate("document.documentElement.scrollWidth") == 390
            assert [text for text in texts if text not in page.inner_text("main")] == []

        page.goto(f"{address}events/1")
        shows("42.28000, -83.74000", "heading east (90°)", "200 ft", NAME)
        own, *others = (
            mark.bounding_box()["x"] + mark.bounding_box()["width"] / 2
            for mark in [page.locator(".own"), *page.locator(".other").all()]
        )
        metres = 200 * 0.3048 / page.locator(".scale path").evaluate("bar => bar.getBBox().width")
        assert [(x - own) * metres for x in others] == pytest.approx([20, 40], abs=2)
        follow(page.get_by_label("Zoom out"))
        shows("500 ft")
        follow(page.get_by_text("This place"))
        shows("Place 1 of 3", "3 events · 3 vehicles · 3 drivers · 3 days", NAME)
        page.goto(f"{address}places")
        badges = ["Several vehicles and days", "One vehicle only", "One event"]
        assert page.locator("li .badge").all_inner_texts() == badges
        shows("3 places")
        for path, text in {
            "places?vehicle=taxi&days=1": "1 event ·",
            "places?vehicle=private": "share_position: true",
            "places?page=9&zoom=99": "The list ends",
            "places/1?to=2001-01-01": "No flag or conflict here",
            "events/11": "share_position: true",
        }.items():
            page.goto(address + path)
            shows(text)
        assert page.request.get(f"{address}places/11").status == 404
        assert len(page.request.get(f"{address}places.geojson?days=1").json()["features"]) == 3
    assert asked == {urlsplit(address).netloc}


def test_tiles_come_only_from_their_server_and_are_credited(store, spawn, tile_server):
    server, asked = tile_server
    tiles = (
        "--set",
        f"map_tiles={server}/{{z}}/{{x}}/{{y}}.png",
        "--set",
        "map_attribution=© <Us>",
    )
    address = address_of(spawn("dashboard", "--state", store, "--port", 0, *tiles))
    with browser_page() as page:
        policy = page.goto(f"{address}events/1").headers["content-security-policy"]
        assert f"img-src data: {server};" in policy
        assert policy.count("http") == 1
        assert page.inner_text(".credit") == "© <Us>"
        eventually(lambda: ("/17/35047/48518.png", address) in asked)
        page.get_by_role("button", name="Save", exact=True).click()
        page.get_by_text("Saved.").wait_for()
        assert server not in page.request.get(f"{address}report").text()


@pytest.mark.parametrize(
    "template",
    [
        "https://{s}.tiles.test/{z}/{x}/{y}",
        "https://a.test; script-src */{z}/{x}/{y}",
        "https://a.test/{z}/{x}/{y}{r}",
        "https://a.test/",
    ],
)
def test_a_tile_address_names_one_server_and_only_the_tile(template):
    with pytest.raises(UserError, match="setting map_tiles: use one server's address"):
        check_settings({"map_tiles": template})


@pytest.mark.parametrize(
    "positions", [[(-16.8, 179.99), (-16.9, -179.99)], [(60, 10), (-35, 150)], [(90, 0), (84, 5)]]
)
def test_a_map_shows_all_its_positions_on_a_phone(positions):
    view = Map.around(positions)
    assert 60 < max(abs(part) for each in positions for part in view.pixel(*each)) <= 135
    assert 40 < view.scale("km/h")[0] <= 110


def test_exports_have_every_position_and_every_place(store):
    def export(form):
        text = drivenorm("events", "export", "--state", store, "--format", form).stdout.lstrip(
            "\ufeff"
        )
        return list(csv.DictReader(io.StringIO(text))) if "csv" in form else json.loads(text)

    events = export("geojson")
    assert (events["type"], len(events["features"])) == ("FeatureCollection", 10)
    (bus,) = (each for each in events["features"] if each["properties"]["vehicle"] == "bus")
    assert bus["geometry"]["coordinates"] == pytest.approx([-83.74, 42.28])
    rows = {row["vehicle"]: (row["lat"], row["heading"]) for row in export("csv")}
    assert (rows["bus"], rows["private"]) == (("42.28", "90"), ("", ""))
    assert [row["events"] for row in export("places-csv")] == ["3", "5", "1"]
    assert export("places-geojson")["features"][0]["properties"]["pattern"] == "recurring"


def test_the_report_has_the_worst_places_and_names_no_outside_address(store, tmp_path):
    drivenorm("report", "--state", store, "--out", out := tmp_path / "report.html")
    page = out.read_text()
    ranks = re.findall(r'<b>Place (\d)</b> <span class="coordinates">([^<]*)', page)
    assert (len(ranks), ranks[0]) == (3, ("1", "42.28000, -83.73976"))
    assert not re.search(r'<script|<img|(href|src)="http', page)


def test_a_report_from_files_has_their_places(tmp_path):
    drives = [
        changed(drive, lat=np.full(len(drive), 42.28), lon=np.full(len(drive), -83.74))
        for day, name in enumerate(["bus", "van"])
        for drive in (commute(day, sender=name), emergency_stop(day + 2, name))
    ]
    write_csv(recording := tmp_path / "drives.csv", *drives)
    drivenorm("report", recording, "--out", out := tmp_path / "report.html")
    assert re.search(r"Place 1<.*42.28000, -83.74000.*Several vehicles and days", out.read_text())
