import base64
import http.client
from urllib.parse import urlsplit

import pytest

from drivenorm_sim.driving import Drive, Pose, interleave
from drivenorm_sim.scenarios import beside
from support.browser import address_of
from support.drives import NOON
from support.processes import eventually, refusal, stop
from support.stores import fill, flag, trip

NAME = '<img src=x onerror="a()">'


@pytest.fixture
def serve(spawn, tmp_path):
    def start(*options):
        store = fill(
            tmp_path / "store", [flag(NAME, NOON, driver=NAME, kind=NAME), trip(NAME, NOON, 2)]
        )
        process = spawn("dashboard", "--state", store, "--port", 0, *options)
        address = urlsplit(address_of(process))
        assert address.hostname == "127.0.0.1"

        def ask(path, body=None, **headers):
            link = http.client.HTTPConnection(address.netloc)
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            link.request("POST" if body else "GET", path, body, named)
            response = link.getresponse()
            return response.status, response.read().decode()

        ask.process = process
        return ask

    return start


def test_names_are_text_on_every_page_and_odd_addresses_get_no_server_error(serve):
    ask = serve()
    for path in (
        "/",
        "/events",
        "/vehicles",
        "/events/1",
        "/report",
        "/events?days=365&order=latest",
    ):
        status, page = ask(path)
        assert (status, NAME in page, "&lt;img" in page) == (200, False, True)
    odd = [
        "/?to=x",
        "/?to=0001-01-01",
        "/report?to=9999-12-31",
        "/events/" + "9" * 30,
        "/plan",
        "/events?page=-1&days=x",
    ]
    assert [ask(path)[0] for path in odd] == [400, 400, 400, 404, 404, 200]
    assert [ask("/events/1", body)[0] for body in ("verdict=guilty", "note=" + "x" * 50_000)] == [
        400,
        413,
    ]
    stop(ask.process)


def test_requests_from_other_sites_are_refused(serve):
    ask, verdict = serve(), "verdict=sensor_error"
    assert (
        ask("/events/1", verdict, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 403
    )
    assert ask("/events/1", verdict, Sec_Fetch_Site="same-site")[0] == 403
    assert ask("/events/1", verdict, Origin="null")[0] == 403
    assert ask("/events.csv", Host="rebound.example")[0] == 403
    assert "sensor_error" not in ask("/events.csv")[1]
    assert ask("/events/1", verdict, Sec_Fetch_Site="same-origin")[0] == 303
    assert "sensor_error" in ask("/events.csv")[1]


def test_a_password_is_asked_for_and_is_needed_beyond_loopback(serve, monkeypatch):
    elsewhere = "dashboard", "--set", "dashboard_address=192.0.2.1"  # refused before any socket
    assert "needs a password" in refusal(*elsewhere)
    monkeypatch.setenv("DRIVENORM_DASHBOARD_PASSWORD", "sésame")
    assert "unencrypted" in refusal(*elsewhere)
    ask = serve()
    tries = [
        "Basic " + base64.b64encode(f"me:{word}".encode()).decode() for word in ("x", "sésame")
    ]
    assert [ask("/", Authorization=each)[0] for each in ("", "Basic !", *tries)] == [
        401,
        401,
        401,
        200,
    ]


def test_a_vehicle_whose_status_is_cleared_is_no_longer_shown_as_flagged(
    serve, broker, spawn, tmp_path
):
    ask, client, topic = serve(), broker.client(), "drivenorm/status/local/A1"
    client.publish("drivenorm/health/fleet", '{"online":true,"vehicles":1}', qos=1, retain=True)
    client.publish(topic, '{"vehicle":"A1","status":"abnormal"}', qos=1, retain=True)
    spawn("cloud", "--cloud", broker.url, "--state", tmp_path / "store")
    eventually(lambda: "Flagged now" in ask("/vehicles?name=A1")[1])
    client.publish(topic, b"", qos=1, retain=True)
    eventually(lambda: "No data" in ask("/vehicles?name=A1")[1])
    assert "left out" not in ask("/report")[1]


def test_the_plan_shows_the_host_its_neighbour_and_their_conflict(serve, broker, spawn):
    ask, client = serve("--broker", broker.url, "--vehicle", "car"), broker.client()
    spawn("run", "--vehicle", "car", "--broker", broker.url)
    client.health()

    def shows_a_conflict(starts=iter(range(0, 9000, 10))):  # noqa: B008
        t, ahead = NOON + next(starts), beside(Pose(), east=0, north=45)
        client.drive(
            interleave(
                [Drive(15).cruise(2).batch("car", t), Drive(0).cruise(2).batch("van", t, ahead)]
            )
        )
        return "Conflict with van" in ask("/plan")[1]

    eventually(shows_a_conflict)
