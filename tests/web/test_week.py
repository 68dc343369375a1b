"""From two agents to a verdict in Chromium and the weekly report, with the cloud killed once."""

import json
import re

import pytest
from playwright.sync_api import expect

from drivenorm_sim.driving import Drive
from support.browser import address_of, browser_page, follow
from support.drives import DAY, NOON, emergency_stop
from support.processes import drivenorm, eventually, printed

MONDAY = 3  # days from NOON
NOTE = '=1+1 <script>document.title = "run"</script>'


def test_a_week_is_reviewed_and_reported(new_broker, spawn, tmp_path):
    cloud, store = new_broker(), tmp_path / "store"
    observer, cabs = cloud.client(), {}
    service = spawn("cloud", "--cloud", cloud.url, "--state", store)
    for name in ("bus", "van"):
        cabs[name] = (local := new_broker()).client()
        spawn(
            "run",
            "--vehicle",
            name,
            "--broker",
            local.url,
            "--cloud",
            cloud.url,
            "--state",
            tmp_path / name,
        )
    eventually(lambda: '"link": "events"' in service.log.read_text())

    def drive(name, day):
        """Three minutes of cruising, and later one emergency stop."""
        cabs[name].health()
        cabs[name].drive(Drive(15, seed=day).cruise(180).batch(name, NOON + day * DAY))
        cabs[name].drive(emergency_stop(day + 0.1, name))
        cabs[name].drive(emergency_stop(day + 0.2, name)[:5])  # whose arrival ends that trip
        eventually(lambda: any(e["t"] > NOON + (day + 0.1) * DAY for e in trips(name)))

    def trips(name="+"):
        return [event for event in observer.on(f"events/local/{name}") if event["type"] == "trip"]

    drive("bus", MONDAY - 1)
    drive("bus", MONDAY)
    service.kill()
    drive("bus", MONDAY + 2)
    drive("van", MONDAY + 6)
    repeat = json.dumps(observer.flags()[0])
    week = [e for e in trips() if e["start"] >= NOON + (MONDAY - 0.5) * DAY]
    for junk in (b"{", b" " * 70_000, repeat):
        observer.publish("drivenorm/events/local/other", junk, qos=1)
    observer.publish("drivenorm/events/local/bus", repeat, qos=1)
    service = spawn("cloud", "--cloud", cloud.url, "--state", store)

    def stored():
        return sorted(
            (e["vehicle"], e["event_id"]) for e in printed("events", "export", "--state", store)
        )

    eventually(
        lambda: (
            stored()
            == sorted(
                {
                    (e["vehicle"], e["event_id"])
                    for e in observer.on("events/local/bus") + observer.on("events/local/van")
                }
            )
        )
    )
    hours = sum(event["seconds"] for event in week) / 3600

    address = address_of(spawn("dashboard", "--state", store, "--port", 0))
    with browser_page(viewport={"width": 375, "height": 700}) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(address)
        expect(page.locator("#flags")).to_have_text("3")
        expect(page.locator(".stale:visible")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        follow(page.locator(".episodes li", has_text="van").locator("a").first)
        expect(page.get_by_role("img", name="Acceleration and speed")).to_be_visible()
        page.get_by_label("Not at fault").check()
        page.get_by_label("Note").fill(NOTE)
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_role("status")).to_have_text("Saved.")
        service.kill()
        expect(page.get_by_text("This data is stale")).to_be_visible()
        assert all(url.startswith(address) for url in requested)

        out, csv = tmp_path / "week.html", tmp_path / "week.csv"
        period = "--from", "2023-12-12", "--to", "2023-12-18", "--set", "min_hours=0.1"
        drivenorm("report", "--state", store, "--out", out, "--csv", csv, *period)
        page.goto(out.as_uri())
        figures = [page.inner_text(f"#{name}") for name in ("flags", "counted", "hours", "rate")]
        assert figures[:2] == ["3", "2"]
        assert float(figures[2]) == pytest.approx(hours, abs=0.006)
        assert float(figures[3]) == pytest.approx(2 / hours, rel=0.02)
        assert 0.15 < hours < 0.18
        assert page.inner_text("blockquote") == NOTE
        assert len(re.findall(r"1 message, .*was left out", page.inner_text("main"))) == 3
    assert f"'{NOTE[:4]}" in csv.read_text()
    (label,) = drivenorm(
        "events", "export", "--state", store, "--format", "labels"
    ).stdout.splitlines()[1:]
    assert label.startswith("van,")
