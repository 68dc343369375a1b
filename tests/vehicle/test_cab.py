import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gpiozero import Device
from gpiozero.pins.mock import MockFactory

from drivenorm.settings import check_settings
from drivenorm.vehicle.cab.announcer import Announcer
from drivenorm.vehicle.cab.cues import CUES
from drivenorm.vehicle.cab.service import Cab, open_devices
from drivenorm_sim.driving import Drive
from support.drives import NOON
from support.processes import drivenorm, eventually, refusal, stop

WARNINGS, HEALTH = "drivenorm/warnings/car", "drivenorm/health/car"
NAMES = {cue: name for name, cue in CUES.items()}
REASON = {"kpi": "ax_neg", "value": -6, "limit": -4, "speed": 9, "text": ""}
DRIVING = {"online": True, "status": "normal", "standing": False, "last_bsm_age_s": 0.1}
SLOW = DRIVING | {"reason": "low_rate"}
PARKED = DRIVING | {"status": "no_data", "standing": True}


def flag(episode="a", severity="medium", t=0, **more):
    event = {"type": "flag", "schema": 1, "event_id": episode, "vehicle": "car", "t": t, "start": t}
    event |= {"episode_id": episode, "state": "raised", "kind": "acute", "severity": severity}
    return json.dumps(event | {"score": 2, "reasons": [REASON]} | more).encode()


def conflict(episode="c", **more):
    meeting = {"other": "x", "ttc": 2.5, "drac": 4, "geometry": "rear_end", "near_crash": False}
    return flag(episode, "low", type="conflict", **meeting, **more)


class Ride:
    def __init__(self, **settings):
        self.cab, self.now = Cab(check_settings(settings), "car", 0), 0

    def hear(self, *payloads, retained=False):
        messages = [(WARNINGS, payload, retained) for payload in payloads]
        return [NAMES[cue] for cue in self.cab.step(messages, True, self.now)]

    def go(self, seconds, health=DRIVING, connected=True):
        messages, cues = [(HEALTH, json.dumps(health).encode(), False)] if health else [], []
        for _ in range(seconds):
            self.now += 1
            cues += self.cab.step(messages, connected, self.now)
        return [NAMES[cue] for cue in cues]


def test_an_episode_sounds_once_when_it_is_severe_enough():
    ride = Ride()
    assert ride.hear(flag(severity="low"), flag("b", state="cleared")) == []
    assert ride.hear(flag(type="escalation")) == ["braking"]
    assert ride.hear(flag(type="escalation", severity="high"), flag()) == []
    assert ride.hear(conflict(), conflict(), flag("i", kind="impact")) == ["collision", "impact"]
    assert ride.hear(flag("p", None, kind="successive")) == ["unusual"]
    swerve = [REASON | {"kpi": kpi} for kpi in ("jy_pos", "ay_neg", "ax_neg")]
    assert ride.hear(flag("s", reasons=swerve)) == ["turn"]
    assert Ride(cab_severity="low").hear(flag(severity="low")) == ["braking"]
    assert Ride(cab_severity="high").hear(flag(), conflict()) == ["collision"]


def test_junk_is_passed_over():
    junk = b"", b"\xff", b"[]", b'{"type":"flag"}', b'{"type":"flag","x":' + b"[" * 100_000
    assert Ride().hear(*junk, conflict()) == ["collision"]


@pytest.mark.parametrize("date", [0, 1_349_100_000, 4e9])
def test_lateness_does_not_depend_on_the_date(date):
    ride = Ride()
    assert ride.hear(conflict(t=date), retained=True) == []
    assert ride.hear(conflict(t=date)) == ["collision"]
    ride.go(20)
    assert ride.hear(flag("late", t=date + 10), flag("late too", t=date + 12)) == []
    assert ride.hear(flag("fresh", t=date + 20)) == ["braking"]
    assert ride.hear(flag("clock was set", t=date - 3600)) == ["braking"]


@pytest.mark.parametrize("step", [4, 18, 300])
def test_a_clock_that_steps_back_silences_no_collision_warning(step):
    ride = Ride()
    assert ride.hear(flag(t=1000)) == ["braking"]
    ride.go(10)
    assert ride.hear(conflict(t=1010 - step)) == ["collision"]
    ride.go(2)
    assert ride.hear(flag("next", t=1012 - step)) == ["braking"]


@pytest.mark.parametrize("step", [4, 18, 300])
@pytest.mark.parametrize("news", [DRIVING | {"clock_steps": 1}, {"online": False}])
def test_a_clock_that_steps_back_silences_no_flag(step, news):
    ride = Ride()
    ride.go(1)
    assert ride.hear(flag(t=1000)) == ["braking"]
    ride.go(1, news)
    assert ride.hear(flag("next", t=1001 - step)) == ["braking"]
    ride.go(4, news)
    assert ride.hear(flag("late", t=1001 - step)) == []


def test_the_daemon_reports_a_step_back_of_the_hosts_clock_alone(rig):
    rig.start()
    for sender, start in [("car", 100), ("n", 50), ("car", 101), ("car", 90)]:
        rig.drive(Drive(10).cruise(1).batch(sender, NOON + start))
    assert rig.catch_up()["clock_steps"] == 1


@pytest.mark.parametrize("reason", ["low_rate", "unplaced_neighbour", "too_many_neighbours"])
def test_a_feed_that_is_judged_in_part_has_warnings(reason):
    ride = Ride()
    assert ride.go(600, DRIVING | {"reason": reason}) == []
    assert ride.cab.availability.problem is None


@pytest.mark.parametrize("stalled", ["daemon", "cab"])
def test_what_piled_up_in_a_stall_is_silent(stalled):
    ride = Ride()
    ride.go(1)
    if stalled == "daemon":
        ride.go(10, None)
    else:
        ride.now += 5
    assert ride.hear(conflict()) == []
    ride.go(2)
    assert ride.hear(conflict("next")) == ["collision"]


@pytest.mark.parametrize(
    "fault",
    [
        {"connected": False},
        {"health": None},
        {"health": {"online": False}},
        {"health": DRIVING | {"status": "no_data"}},
        {"health": DRIVING | {"status": "not_judged", "reason": "bad_times"}},
        {"health": DRIVING | {"reason": "no_position"}},
        {"health": SLOW | {"status": "not_judged"}},
        {"health": SLOW | {"unwatched": True}},
    ],
)
def test_a_loss_is_told_once_and_so_is_the_return(fault):
    ride = Ride()
    assert ride.go(5) + ride.go(3, **fault) + ride.go(5) == []
    assert ride.go(15, **fault) == ["unavailable"]
    assert ride.go(600, **fault) == []
    assert ride.go(15) == ["available"]
    flapping = [name for _ in range(8) for name in ride.go(15, **fault) + ride.go(15)]
    assert flapping == ["unavailable"]


def test_starting_and_parking_are_silent_but_a_start_that_fails_is_not():
    ride, unfed = Ride(), {"online": True, "status": "no_data"}
    assert ride.go(10, None, connected=False) + ride.go(50, unfed) + ride.go(60) == []
    assert ride.go(600, PARKED) + ride.go(2, {"online": False}) + ride.go(600, unfed) == []
    assert ride.cab.availability.problem == "no_data"
    assert ride.go(10, DRIVING | {"reason": "no_position"}) == ["unavailable"]
    assert Ride().go(600, unfed) == ["unavailable"]


def test_a_collision_cuts_in_and_a_notice_is_not_lost():
    started, finished = [], []

    async def play(cue):
        started.append(NAMES[cue])
        await asyncio.sleep(60 if len(started) == 1 else 0)
        finished.append(NAMES[cue])

    async def announce():
        announcer = Announcer(play)
        running = asyncio.create_task(announcer.run())
        announcer.add(CUES["unavailable"])
        while not started:
            await asyncio.sleep(0)
        for name in ("braking", "collision", "collision"):
            announcer.add(CUES[name])
        while len(finished) < 3:
            await asyncio.sleep(0)
        running.cancel()

    asyncio.run(asyncio.wait_for(announce(), 30))
    assert finished == ["collision", "braking", "unavailable"]


def test_the_pins_beat_the_rhythm_and_the_lamp_stays_lit(monkeypatch):
    monkeypatch.setattr(Device, "pin_factory", factory := MockFactory())
    settings = check_settings({"cab_sound": "none", "cab_buzzer_pin": 17, "cab_lamp_pin": 27})
    buzzer, lamp = factory.pin(17), factory.pin(27)
    with open_devices(settings) as devices:
        devices.pins.light(True)
        asyncio.run(devices.play(CUES["collision"]))
        assert [change.state for change in buzzer.states] == [False] + 6 * [True, False]
        assert [change.state for change in lamp.states] == 7 * [False, True]


def test_a_warning_on_the_broker_reaches_the_player(broker, spawn, played, tmp_path):
    drivenorm("cab", "--try", "braking")
    drivenorm("cab", "--try", "collision")
    chime, alarm = played()
    assert chime != alarm
    client = broker.client()
    client.publish(WARNINGS, conflict("retained"), retain=True, qos=1)
    cab = spawn("cab", "--vehicle", "car", "--broker", broker.url)
    eventually(lambda: '"connected"' in cab.log.read_text())
    (tmp_path / "bin" / "hold").touch()
    client.publish(WARNINGS, flag())
    eventually(lambda: played()[3:] == [chime])
    client.publish(WARNINGS, conflict())
    eventually(lambda: played()[3:] == [chime, alarm])
    loaded = Path(f"/proc/{cab.pid}/maps").read_text()
    assert not any(library in loaded for library in ("numba", "polars", "numpy"))
    stop(cab)
    assert (
        "cannot play" not in cab.log.read_text()
    )  # so the chime was cut off, and did not time out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["cab_sound=tones"], "aplay is missing: run 'sudo apt install alsa-utils'"),
        (["cab_sound=none"], "set cab_buzzer_pin or cab_lamp_pin"),
        (["cab_sound=none", "cab_lamp_pin=99"], "setting cab_lamp_pin: cannot use GPIO 99"),
        (["cab_sound=none", "cab_lamp_pin=4", "cab_buzzer_pin=4"], "already in use"),
    ],
)
def test_what_is_missing_is_named(settings, message, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    assert message in refusal("cab", "--try", "all", *(f"--set={each}" for each in settings))


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    shipped = Path(__file__).parents[2] / "config" / "drivenorm-cab.service"
    unit = tmp_path / shipped.name
    unit.write_text(shipped.read_text().replace("/opt/drivenorm/bin/drivenorm", sys.executable))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stderr
