"""`run`, `record` and `doctor` on a real gpsd, which gpsfake feeds."""

import json
import os
import shutil
import signal

import msgpack
import pytest

from drivenorm.mqtt.embedded import free_port
from drivenorm.mqtt.inbox import Inbox
from drivenorm.vehicle.gpsd import Gpsd
from support.processes import drivenorm, eventually
from support.tracks import START, STOP_AT, as_nmea, drive


@pytest.fixture
def gpsfake(spawn, tmp_path):
    """Plays a drive over and over. Without -G, gpsd listens on loopback only."""
    if not (shutil.which("gpsfake") and shutil.which("gpsd")):
        pytest.skip("gpsd and gpsfake are not installed")
    (log := tmp_path / "drive.nmea").write_text(as_nmea(drive()))
    started = []

    def start(port):
        options = {"start_new_session": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
        started.append(spawn("-q", "-c", 0.02, "-P", port, log, program=["gpsfake"], **options))

    yield start
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)  # its gpsd too


def test_a_hard_stop_is_flagged_once_gpsd_has_started(gpsfake, broker, spawn, tmp_path):
    client, port = broker.client(), free_port()
    options = "--broker", broker.url, "--set", f"gpsd=127.0.0.1:{port}"
    daemon = spawn("run", "--vehicle", "car", *options)
    eventually(lambda: "no link to gpsd" in daemon.log.read_text())
    gpsfake(port)
    flag = eventually(client.flags)[0]
    assert (flag["vehicle"], flag["kind"]) == ("car", "acute")
    assert STOP_AT < flag["t"] - START < STOP_AT + 4

    drivenorm("record", "--out", out := tmp_path / "drive.jsonl", "--seconds", 2, *options)
    assert json.loads(out.read_text().splitlines()[0])["lon"] == pytest.approx(-83.5)
    assert " fixes" in drivenorm("doctor", "--seconds", 2, *options, check=False).stdout


def test_each_fix_of_one_receiver_is_passed_on_once_with_a_speed():
    gpsd = Gpsd("localhost", inbox := Inbox())
    for second in range(20):
        fix = {"class": "TPV", "mode": 3, "time": f"2026-03-01T12:00:{second:02}Z", "lon": 1}
        for other in ({}, {}, {"device": "other", "lon": 2}, {"mode": 1}):
            gpsd.take(json.dumps(fix | {"lat": second * 10 / 111_195} | other).encode())
    messages = [msgpack.unpackb(payload) for _, payload, _ in inbox.take()]
    assert [message["t"] % 60 for message in messages] == list(range(11))
    assert [message["speed"] for message in messages[1:]] == pytest.approx([10] * 10)
