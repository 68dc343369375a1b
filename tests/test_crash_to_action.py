"""A simulated crash, through real processes, to the cab, a webhook, the API and the map."""

import json
import time

import pytest

from drivenorm.physics import METRES_PER_DEGREE
from drivenorm_sim.driving import Drive, Pose, interleave
from support.browser import address_of, browser_page
from support.processes import eventually

BLOW = 100  # its row


def crash(start):
    """`bus` drives into a van that stands."""
    bus = Drive(14).cruise(25).batch("bus", start)
    bus.column("ax")[BLOW : BLOW + 2] = -20
    bus.column("speed")[BLOW], bus.column("speed")[BLOW + 1 :] = 7, 0
    for name in ("lat", "lon"):
        bus.column(name)[BLOW:] = bus.column(name)[BLOW]
    lat, lon = bus.column("lat")[BLOW], bus.column("lon")[BLOW]
    van = Drive(0, seed=1).cruise(25).batch("van", start + 0.01, Pose(lat + 5 / METRES_PER_DEGREE))
    return interleave([bus, van]), lat, lon


@pytest.mark.parametrize("shares", [True, False])
def test_a_crash_reaches_everyone_and_its_place_only_if_that_is_shared(
    broker, spawn, played, webhook, shares
):
    receiver, everything = webhook(), broker.client("#")
    link = "--broker", broker.url
    spawn("run", "--vehicle", "bus", *link, *["--set", "share_position=true"] * shares)
    cab = spawn("cab", "--vehicle", "bus", *link)
    cloud = spawn("cloud", "--cloud", broker.url, "--set", f"notify=['{receiver.url}']")
    dashboard = address_of(spawn("dashboard", "--port", 0))
    everything.health()
    eventually(lambda: all('"connected"' in each.log.read_text() for each in (cab, cloud)))
    sounds = len(played())

    batch, lat, lon = crash(round(time.time()) - 25)
    everything.drive(batch)
    eventually(lambda: len(played()) > sounds and receiver.taken)
    eventually(lambda: everything.on("events/#")[-1].get("state") == "cleared")
    assert "Collision warning" in cab.log.read_text()
    (notice,) = receiver.taken
    assert "bus" in notice["title"]

    with browser_page() as page:
        events = page.request.get(f"{dashboard}api/events").json()["events"]
        (impact,) = (event for event in events if event["kind"] == "impact")
        assert f"/events/{impact['id']}" in notice["message"]
        page.goto(f"{dashboard}events/{impact['id']}")
        where = page.inner_text("#where")
        assert page.locator("#map svg").count() >= shares

    sent = b" ".join(m.payload for m in everything.heard if "/bsm/" not in m.topic).decode()
    told = sent, notice["message"], json.dumps(events), where
    if shares:
        assert (impact["lat"], impact["lon"]) == pytest.approx((lat, lon), abs=1e-4)
        assert all(f"{lon:.3f}"[:-1] in text for text in told)
        assert not any("lat" in each for each in everything.on("status/#"))
    else:
        assert "share_position" in where
        assert '"lat"' not in sent
        assert not any(part in text for part in ("42.28", "83.7") for text in told)
