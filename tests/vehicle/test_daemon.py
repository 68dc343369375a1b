import json
import shutil
import socket
import subprocess

import msgpack
import pytest

from drivenorm.mqtt.embedded import free_port
from drivenorm.state.database import read_state
from drivenorm_sim.driving import interleave
from drivenorm_sim.faults import damaged, stuck
from support.drives import commute, emergency_stop, write_csv
from support.mqtt import Client, listens
from support.processes import drivenorm, eventually, printed, refusal, stop

PAPER = ("--preset", "paper")


@pytest.fixture
def seeded(tmp_path):
    """The options of a daemon whose state a scan has given three days of `car`."""
    history = write_csv(tmp_path / "history.csv", *(commute(day) for day in range(3)))
    drivenorm("scan", history, "--state", tmp_path / "state")
    return ("run", "--vehicle", "car", "--state", tmp_path / "state")


def states(flags):
    return [flag["state"] for flag in flags]


@pytest.mark.parametrize(("vehicle", "preset"), [(51, "paper"), (23, "default")])
def test_a_real_vehicle_replayed_gives_the_flags_of_scan(
    spmd, broker, spawn, tmp_path, vehicle, preset
):
    chosen = ("--vehicle", vehicle, "--preset", preset)
    if not shutil.which("mosquitto_sub"):
        pytest.skip("mosquitto_sub is not installed")
    expected = [e for e in printed("scan", spmd, *chosen) if e["type"] == "flag"]
    client = broker.client()
    with (heard := tmp_path / "heard").open("w") as file:
        command = f"mosquitto_sub -h 127.0.0.1 -p {broker.port} -t drivenorm/events/local/{vehicle}"
        listener = subprocess.Popen(command.split(), stdout=file)
    try:
        spawn("run", *chosen, "--broker", broker.url, "--set", "share_position=true")
        client.health()
        drivenorm("replay", spmd, "--vehicle", vehicle, "--broker", broker.url, "--speed", 1000)
        eventually(lambda: heard.read_text().count('"type":"flag"') >= len(expected))
    finally:
        listener.terminate()
    assert len(expected) >= 4
    assert [
        e for e in map(json.loads, heard.read_text().splitlines()) if e["type"] == "flag"
    ] == expected


def test_a_flag_reaches_cab_and_cloud_and_clears_in_silence(seeded, new_broker, spawn):
    local, cloud = new_broker(), new_broker()
    cab, office = local.client(), cloud.client()
    daemon = spawn(*seeded, "--broker", local.url, "--cloud", cloud.url)
    cab.health(), office.health()
    cab.drive(emergency_stop(3), lambda bsm: json.dumps(bsm).encode())
    eventually(
        lambda: (
            "cleared" in states(office.flags()) and "cleared" in states(cab.flags("warnings/car"))
        )
    )
    assert cab.flags("warnings/car") == office.flags("events/local/car")
    assert cab.flags("events/#") == office.flags("warnings/#") == []
    eventually(lambda: office.statuses("car")[-2:] == ["abnormal", "no_data"])
    stop(daemon)
    eventually(lambda: not any(side.on("health/car")[-1]["online"] for side in (cab, office)))


def test_bad_payloads_are_counted_logged_sparingly_and_change_nothing(broker, spawn, tmp_path):
    client = broker.client()
    daemon = spawn("run", "--vehicle", "car", "--broker", broker.url, *PAPER)
    client.health()
    for payload in [
        b"junk",
        b"x" * 100_000,
        msgpack.packb({"t": 1.7e9, "speed": 5, "ax": 9999}),
    ] * 50:
        client.publish("drivenorm/bsm/car", payload)
    client.drive(commute(0, sender="neighbour")[:20])
    health = client.health(lambda health: health["received"] == 170)
    assert health["rejected_by_reason"] == {"malformed": 50, "oversized": 50, "ax_out_of_range": 50}
    assert (health["rejected"], health["dropped"], health["status"]) == (150, 0, "no_data")
    stop(daemon)
    assert daemon.log.read_text().count("bad input") == 1
    assert drivenorm("profile", "list").stdout == ""


def test_events_wait_for_the_cloud_across_a_crash_and_the_flag_still_clears(
    seeded, new_broker, spawn, tmp_path
):
    local, cloud = new_broker(), new_broker()
    cloud.stop()
    cab, arguments = local.client(), (*seeded, "--broker", local.url, "--cloud", cloud.url)
    daemon = spawn(*arguments)
    cab.health()
    cab.drive(emergency_stop(3))
    eventually(lambda: cab.flags("warnings/car"))
    with read_state(tmp_path / "state") as state:
        eventually(state.outbox.undelivered)
    daemon.kill()
    eventually(lambda: cab.on("health/car")[-1] == {"online": False})
    office = cloud.start().client()
    spawn(*arguments)
    eventually(lambda: states(office.flags())[-1:] == ["cleared"])
    assert office.flags()[0] == cab.flags("warnings/car")[0]
    assert states(office.flags()) == ["raised", "cleared"] * (len(office.flags()) // 2)


def test_it_returns_to_a_restarted_broker_with_its_retained_state(seeded, broker, spawn):
    spawn(*seeded, "--broker", broker.url)
    broker.client().health()
    broker.stop()
    client = broker.start().client()
    client.health()
    eventually(lambda: client.statuses("car") == ["no_data"])
    client.drive(emergency_stop(3))
    assert eventually(client.flags)[0]["state"] == "raised"


def test_a_fleet_on_the_embedded_broker_learns_every_sender_and_saves_on_sigterm(spawn, tmp_path):
    port = free_port()
    daemon = spawn("run", "--fleet", "--set", f"embedded_port={port}", *PAPER)
    eventually(lambda: listens(port))
    client = Client(port)
    client.health()
    drives = write_csv(tmp_path / "d.csv", interleave([commute(0, sender=s)[:300] for s in "ab"]))
    drivenorm(
        "replay", drives, "--broker", f"mqtt://127.0.0.1:{port}", "--speed", 30, "--format", "json"
    )
    client.health(lambda health: health["received"] == 600)
    assert client.statuses("a")[0] == client.statuses("b")[0] == "learning"
    client.close()
    stop(daemon)
    drivenorm("scan", drives, "--state", tmp_path / "scanned", *PAPER)
    show = ("profile", "show", "b", "--json")
    assert printed(*show) == printed(*show, "--state", tmp_path / "scanned")


def test_a_drivers_key_stands_in_events_and_a_sensor_fault_in_health(seeded, broker, spawn):
    client = broker.client()
    spawn(*seeded, "--broker", broker.url)
    assert "sensor_fault" not in client.health()
    client.publish("drivenorm/driver/car", "ann")
    client.drive(damaged(emergency_stop(3), "ay", stuck(-9.89)))
    assert eventually(client.flags)[0]["driver"] == "ann"
    assert client.health(lambda health: "sensor_fault" in health)["sensor_fault"] == {"ay": "stuck"}


def test_health_says_why_a_host_is_not_judged(broker, spawn):
    client = broker.client()
    spawn("run", "--vehicle", "car", "--broker", broker.url)
    client.health()
    client.drive(emergency_stop(3)[::25])
    health = client.health(lambda health: health["status"] == "not_judged")
    assert health["reason"] == "low_rate"


def test_a_second_daemon_on_the_same_state_is_refused(broker, spawn):
    spawn("run", "--fleet", "--broker", broker.url)
    broker.client().health()
    assert "in use by another drivenorm process" in refusal(
        "run", "--fleet", "--broker", broker.url
    )


def test_a_taken_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal("run", "--fleet", "--set", f"embedded_port={port}")
    assert f"port {port} (address already in use)" in message


@pytest.mark.parametrize("arguments", [(), ("--fleet", "--vehicle", "car")])
def test_it_needs_a_vehicle_or_a_fleet(arguments):
    assert "either --vehicle ID or --fleet" in refusal("run", *arguments)
