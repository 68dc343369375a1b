"""A safety manager's review, in Chromium."""

import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from drivenorm_sim.driving import Drive, Pose, interleave
from drivenorm_sim.scenarios import beside
from support.browser import address_of, browser_page, follow
from support.dashboard import dashboard
from support.drives import NOON
from support.processes import eventually
from support.stores import fill, flag


@pytest.mark.parametrize("width", [1280, 390])
def test_a_live_conflict_is_reviewed(width, broker, spawn, tmp_path):
    store, client = tmp_path / "store", broker.client()
    service = spawn("cloud", "--cloud", broker.url, "--state", store)
    eventually(lambda: '"link": "events"' in service.log.read_text())
    address = address_of(spawn("dashboard", "--state", store, "--port", 0))
    spawn("run", "--vehicle", "car", "--broker", broker.url)
    client.health()
    with browser_page(viewport={"width": width, "height": 800}) as page:
        page.goto(f"{address}?days=30")
        expect(page.get_by_text("Nothing is left to review.")).to_be_visible()
        t, ahead = time.time() - 60, beside(Pose(), east=0, north=45)
        closing = [Drive(15).cruise(2).batch("car", t), Drive(0).cruise(2).batch("van", t, ahead)]
        client.drive(interleave(closing))
        expect(page.locator("#waiting")).to_have_text("1")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        follow(page.get_by_role("link", name="Start reviewing"))
        page.get_by_label("Not at fault").check()
        page.get_by_label("Note", exact=True).fill("The van had no lights")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        follow(page.get_by_role("button", name="Save and next"))
        expect(page.get_by_text("Nothing is left to review.")).to_be_visible()
        follow(page.get_by_role("link", name="Overview"))
        expect(page.locator(".tiles div:has(#conflicts)")).to_contain_text("0 counted, 0 not")
        expect(page.get_by_text("The van had no lights").first).to_be_visible()
        assert page.url == f"{address}?days=30"


def test_the_keys_work_the_queue(tmp_path):
    fill(tmp_path, [flag("bus", NOON - s) for s in range(3)])
    with dashboard(tmp_path) as ask, browser_page() as page:
        page.goto(f"{ask.address}/events")
        expect(page.locator("#vehicle-names option")).to_have_attribute("value", "bus")
        follow(page.get_by_role("link", name="Start reviewing"))
        for keys, following in (
            (["2", "Enter"], 2),
            (["s"], 3),
            (["1", "n", "s", "4", "Enter", "x", "Control+Enter"], 2),
        ):
            for key in keys:
                page.keyboard.press(key)
            page.wait_for_url(f"**/events/{following}")
        expect(page.locator("#waiting")).to_have_text("1")
        assert '"verdict":"trivial"' in ask("/api/events/1")[1]
        assert '"verdict":"confirmed","note":"s4\\nx"' in ask("/api/events/3")[1]


def test_a_note_outlasts_a_link_an_outage_and_a_colleague(tmp_path):
    fill(tmp_path, [flag("bus", NOON)])
    with browser_page() as page:
        note, status = page.get_by_label("Note", exact=True), page.locator("#saving")
        save = page.get_by_role("button", name="Save", exact=True)
        with dashboard(tmp_path) as ask:
            page.goto(f"{ask.address}/events/1")
            page.get_by_label("Confirmed").check()
            follow(save)
            expect(status).to_have_text("Saved.")
            note.fill("Too fast")
            expect(status).to_have_text("Not saved yet.")
            with page.expect_event("dialog") as asked:
                page.once("dialog", lambda dialog: dialog.dismiss())
                page.get_by_role("link", name="Skip").click(no_wait_after=True)
            assert asked.value.type == "beforeunload"
        save.click()
        expect(status).to_contain_text("cannot be reached")
        with dashboard(tmp_path, dashboard_port=urlsplit(ask.address).port) as ask:
            ask("/events/1", b"version=1&verdict=not_at_fault&note=A+deer")
            page.once("dialog", lambda dialog: dialog.accept())
            page.reload()
            expect(note).to_have_value("Too fast")
            save.click()
            expect(page.locator("#refusal")).to_contain_text("It is now Not at fault")
            expect(note).to_have_value("A deer\nToo fast")
            follow(save)
            expect(status).to_have_text("Saved.")
            expect(page.locator("#history li")).to_have_count(3)
