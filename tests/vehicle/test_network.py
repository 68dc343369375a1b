"""The daemon behind a link that is down, half-open, flapping or refusing."""

import asyncio
import gc
import time

import pytest

from drivenorm.clock import Clock
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm.settings import Settings
from drivenorm.vehicle.daemon import run_daemon
from support.drives import DAY, NOON, emergency_stop
from support.processes import drivenorm, eventually
from support.rig import close_call

SOON_S = 30  # a retry comes within 4 s, and a silent link is given up after 10


def assert_all_arrive_in_order(rig):
    def in_cloud():
        return [event for event in rig.events() if "episode_id" in event]

    eventually(lambda: rig.warnings() and in_cloud() == rig.warnings(), SOON_S)
    by_id = {event["event_id"]: event for event in rig.events()}
    assert all(event == by_id[event["event_id"]] for event in rig.office.on("events/#"))


def test_a_week_without_the_cloud_arrives_in_order_but_no_stale_lease(rig):
    leases = rig.cloud.client("drivenorm/flags/#")
    rig.link.cut()
    rig.start(speed=20)
    for trip in range(14):
        rig.drive(close_call(NOON + trip * DAY / 2, 10, trip))
    assert rig.catch_up()["outbox"] > 14 * 4
    rig.health(lambda health: health["status"] == "no_data")
    rig.link.mode = "up"
    assert_all_arrive_in_order(rig)
    assert [event["type"] for event in rig.events()].count("trip") >= 13
    assert leases.on("flags/#") == rig.office.on("warnings/#") == []


def test_events_that_a_half_open_link_swallowed_are_sent_again(rig):
    rig.start(speed=20)
    rig.health(lambda health: health["cloud_connected"])
    rig.link.mode = "blackhole"
    rig.drive(emergency_stop(0))
    rig.health(lambda health: health["outbox"] and rig.missing())
    rig.link.mode = "up"  # for new connections: the old one stays open and dead
    assert_all_arrive_in_order(rig)


def test_a_flapping_link_loses_and_reorders_nothing(rig):
    rig.start(speed=20)
    for day in range(6):
        rig.link.mode = "up"
        rig.health(lambda health: health["cloud_connected"])
        rig.drive(close_call(NOON + day * DAY, 0, day))
        rig.link.cut()
        rig.health(lambda health: not health["cloud_connected"])
    rig.link.mode = "up"
    assert_all_arrive_in_order(rig)


def test_events_wait_for_a_cloud_that_refuses_and_then_accepts(rig):
    rig.cloud.stop()
    config = rig.state.with_name("cloud") / "mosquitto.conf"
    accepting = config.read_text()
    config.write_text(accepting.replace("anonymous true", "anonymous false"))
    rig.link.cut()
    rig.cloud.start()
    rig.link.mode = "up"
    rig.start(speed=20)
    rig.drive(emergency_stop(0))
    rig.health(lambda health: health["outbox"] and "authorized" in rig.daemon.log.read_text())
    rig.link.cut()
    rig.cloud.stop()
    config.write_text(accepting)
    rig.office = rig.cloud.start().client()
    rig.link.mode = "up"
    assert_all_arrive_in_order(rig)


@pytest.mark.usefixtures("commit_first")
def test_what_waited_in_the_outbox_does_not_warn_the_cab_again(rig):
    rig.link.cut()
    rig.start(speed=20)
    rig.drive(emergency_stop(0))
    rig.health(lambda health: health["status"] == "no_data" and rig.warnings())
    rig.kill()
    old, rig.link.mode = {event["event_id"] for event in rig.warnings()}, "up"
    rig.cab.heard.clear()
    rig.start(speed=20)
    eventually(lambda: old <= {event["event_id"] for event in rig.events()})
    assert not old & {event["event_id"] for event in rig.warnings()}


@pytest.mark.parametrize("synchronised", [False, True])
def test_an_event_dated_by_an_unsynchronised_clock_says_so(broker, request, tmp_path, synchronised):
    class BoxClock(Clock):
        def is_synchronised(self):
            return synchronised

    request.addfinalizer(gc.unfreeze)
    client = broker.client()

    def drive():
        client.health()
        for frame in ENCODERS["uper"](emergency_stop((time.time() - 10 - NOON) / DAY)):
            client.publish("drivenorm/bsm/car", frame)
        return eventually(client.flags)[0]

    async def first_flag():
        settings = Settings(vehicle="car", broker=broker.url, state=tmp_path / "state")
        daemon = asyncio.create_task(run_daemon(settings, BoxClock()))
        try:
            return await asyncio.to_thread(drive)
        finally:
            daemon.cancel()
            await asyncio.wait([daemon])

    assert asyncio.run(first_flag()).get("clock_unsynchronised", False) != synchronised


def test_a_late_will_does_not_replace_the_health_of_a_vehicle_that_is_back(rig):
    rig.start(speed=1)
    rig.office.health(lambda health: health["cloud_connected"])
    held = rig.link.abandon()
    rig.health(lambda health: not health["cloud_connected"])
    rig.office.heard.clear()
    rig.link.mode = "up"
    rig.office.health(lambda health: health["cloud_connected"])
    for end in held:  # as when the broker's keep-alive runs out
        end.close()
    time.sleep(0.5)
    assert rig.office.on("health/+")[-1]["online"]


def test_one_broker_that_denies_events_still_carries_warnings_and_health(
    new_broker, spawn, tmp_path
):
    (acl := tmp_path / "acl").write_text("topic deny drivenorm/events/#\ntopic drivenorm/#\n")
    broker = new_broker(settings=f"allow_anonymous true\nacl_file {acl}")
    cab = broker.client()
    options = "--vehicle", "car", "--broker", broker.url, "--state", tmp_path / "state"
    spawn("run", *options)
    cab.health()
    for day in range(3):
        cab.drive(emergency_stop(day))
    eventually(lambda: [flag["state"] for flag in cab.flags("warnings/#")].count("raised") == 3)
    assert cab.health(lambda health: health["events_refused"] > 3)["refusal"].endswith("authorized")
    findings = drivenorm("doctor", *options, "--seconds", "1", check=False).stdout
    assert "the broker refused" in findings


def test_under_a_low_packet_limit_the_cab_hears_every_warning_without_its_trace(new_broker, spawn):
    broker = new_broker(settings="allow_anonymous true\nmax_packet_size 2000")
    cab = broker.client()
    spawn("run", "--vehicle", "car", "--broker", broker.url)
    cab.health()
    cab.drive(emergency_stop(0))
    eventually(lambda: len(cab.on("warnings/#")) == 3)
    heard = [(warning.get("state"), "trace" in warning) for warning in cab.on("warnings/#")]
    assert heard == [("raised", False), (None, False), ("cleared", False)]
