"""What cannot be judged or watched is said, in the same words everywhere."""

import time

import numpy as np
import pytest

from drivenorm.engine.runner import Listener
from drivenorm.events import HINDRANCES
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm_sim.faults import damaged, stuck
from support.drives import DEFAULT, NOON, commute, rows, running, ticks, write_csv
from support.processes import drivenorm


@pytest.mark.parametrize("lost", [np.nan, 42.0], ids=["absent", "stuck"])
def test_a_status_follows_the_loss_and_return_of_the_position(lost):
    t = ticks(NOON, 60)
    lat = np.where((t >= NOON + 20) & (t < NOON + 40), lost, 42 + (t - NOON) * 10 / 111_200)
    drive = rows(t, lat=lat, lon=-83.0, heading=0.0, ax=0.0, ay=0.0, yaw=0.0)
    listener, changes = Listener(), []
    listener.status_changed = lambda status: changes.append((now, status.reason))
    with running(DEFAULT, host="car", conflicts=True, listener=listener) as (runner, _):
        for row in range(len(drive)):
            now = row / 10
            runner.feed(drive[row : row + 1], now)
            runner.tick(now)
    said = [at for at, reason in changes if reason == "no_position"]
    assert 20 < said[0] < 30
    assert said[0] < min(at for at, reason in changes if at > said[-1] and not reason) < 50


def test_a_scan_names_each_cause_with_its_vehicles(tmp_path):
    dead = damaged(commute(0, sender="dead"), "ay", stuck(-9.89))
    file = write_csv(tmp_path / "d.csv", commute(0), commute(0, sender="slow")[::25], dead)
    told = drivenorm("scan", file).stderr
    assert f"low_rate in 'slow': {HINDRANCES['low_rate']}" in told
    assert "ay sensor stuck in 'dead': Check the sensor" in told
    assert "'car'" not in told
    (only,) = drivenorm("scan", file, "--vehicle", "car").stderr.splitlines()
    assert only.startswith("1 vehicle, ")


def test_a_scan_names_a_cause_that_soon_passes(tmp_path):
    row = np.arange(len(drive := commute(0)))
    slow_for_20_s = drive[(row < 1000) | (row > 1200) | (row % 25 == 0)]
    told = drivenorm("scan", write_csv(tmp_path / "d.csv", slow_for_20_s)).stderr
    assert "low_rate in 'car'" in told


def test_doctor_fails_a_feed_that_cannot_be_judged(broker, spawn):
    doctor = spawn("doctor", "--vehicle", "car", "--broker", broker.url, "--seconds", 2)
    client, empty = broker.client(), rows(ticks(NOON, 3000), speed=np.nan)
    payloads = iter(ENCODERS["json"](empty))
    while doctor.poll() is None:
        client.publish("drivenorm/bsm/car", next(payloads))
        time.sleep(0.01)
    assert doctor.returncode == 1
    assert "speed sensor unavailable" in doctor.out.read_text()
