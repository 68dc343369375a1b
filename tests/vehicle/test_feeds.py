"""The daemon, `record` and `doctor` on what on-board units send."""

import json
import socket
import time

import pytest

from drivenorm.bsm import Batch, Categorical
from drivenorm.errors import UserError
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm.mqtt.embedded import free_port
from drivenorm.settings import Settings
from drivenorm.vehicle.feed import Feed
from drivenorm_sim.faults import damaged, stuck
from support.drives import as_j2735_holds, commute, emergency_stop, write_csv
from support.processes import drivenorm, eventually, printed, refusal, stop


def with_changing_id(batch):
    return Batch(
        batch.values,
        batch.sender,
        Categorical.of([f"{row // 40:08X}" for row in range(len(batch))]),
    )


def profiles():
    return [summary["vehicle"] for summary in printed("profile", "list", "--json")[0]]


def test_a_drive_replayed_as_uper_raises_the_flags_of_msgpack(new_broker, spawn, tmp_path):
    stops = [emergency_stop(0.01 + n / 100) for n in range(3)]
    drive = write_csv(tmp_path / "d.csv", *map(as_j2735_holds, [commute(0, 100), *stops]))

    def raised(wire_format):
        client = (broker := new_broker()).client()
        spawn("run", "--vehicle", "car", "--broker", broker.url, "--state", tmp_path / wire_format)
        client.health()
        drivenorm("replay", drive, "--broker", broker.url, "--speed", 100, "--format", wire_format)
        eventually(lambda: len(client.flags()) >= 5)
        flags = [flag for flag in client.flags() if flag["state"] == "raised"]
        return [
            (round(flag["t"] % 1, 3), flag["kind"], [r["kpi"] for r in flag["reasons"]])
            for flag in flags
        ]

    assert raised("uper") == raised("msgpack")


def test_the_host_is_named_by_its_udp_port_and_outlives_its_temporary_ids(broker, spawn):
    own, others, client = free_port(), free_port(), broker.client()
    ports = ("--set", f"host_udp_port={own}", "--set", f"udp_port={others}")
    daemon = spawn("run", "--vehicle", "car", "--broker", broker.url, *ports)
    client.health()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.sendto(b"\x00\x13\x01\x00", ("127.0.0.1", others))  # a SPaT
        for port in (others, own):
            for frame in ENCODERS["uper"](with_changing_id(emergency_stop(0))):
                udp.sendto(frame, ("127.0.0.1", port))
                time.sleep(0.001)
    assert abs(eventually(client.flags)[0]["t"] - time.time()) < 120
    assert client.health(lambda health: health["skipped"])["rejected"] == 0
    stop(daemon)
    assert [flag["state"] for flag in client.flags()].count("raised") == 1
    assert profiles() == ["car"]


def test_on_a_shared_topic_only_what_is_marked_ev_is_the_hosts(data, broker, spawn, tmp_path):
    log, client = data / "ode/v6_bsmLogDuringEvent.json", broker.client()
    daemon = spawn(
        "run", "--vehicle", "host", "--broker", broker.url, "--set", "bsm_topics=[ode/#]"
    )
    client.health()
    records = sorted(
        log.read_bytes().splitlines(), key=lambda r: json.loads(r)["metadata"]["recordGeneratedAt"]
    )
    for record in records:
        client.publish("ode/bsm", record)
    client.health(lambda health: health["received"] == len(records))
    stop(daemon)
    drivenorm("scan", log, "--state", tmp_path / "scanned")
    show = ("profile", "show", "host", "--json")
    assert printed(*show) == printed(*show, "--state", tmp_path / "scanned")


def test_a_recording_replays_and_stops_at_its_bound(broker, spawn, tmp_path):
    client, drive = broker.client(), emergency_stop(0)
    whole, bounded = tmp_path / "whole.jsonl.gz", tmp_path / "bounded.jsonl"
    recorders = [
        spawn("record", "--broker", broker.url, "--out", *more)
        for more in ([whole], [bounded, "--max-mb", 0.01])
    ]
    eventually(lambda: all("connected" in recorder.log.read_text() for recorder in recorders))
    client.drive(drive)
    assert recorders[1].wait(30) == 0
    assert 0 < bounded.stat().st_size <= 10_000
    time.sleep(1)
    stop(recorders[0])
    assert printed("convert", whole) == printed("convert", write_csv(tmp_path / "d.csv", drive))
    assert "overwrites nothing" in refusal("record", "--broker", broker.url, "--out", whole)


@pytest.mark.parametrize("host_topic", ["unit/tx", "unit/other"])
def test_doctor_finds_the_format_the_host_and_a_dead_sensor(host_topic, broker, spawn):
    settings = ("--set", "bsm_topics=[unit/#]", "--set", f"host_topic={host_topic}")
    doctor = spawn("doctor", "--vehicle", "car", "--broker", broker.url, "--seconds", 2, *settings)
    client, frames = (
        broker.client(),
        iter(ENCODERS["uper"](damaged(commute(0, 2000), "ay", stuck(-9.89)))),
    )
    while doctor.poll() is None:
        client.publish("unit/tx", next(frames))
        time.sleep(0.01)
    report = doctor.out.read_text()
    assert "formats: uper" in report
    if host_topic == "unit/tx":
        assert (doctor.returncode, "ay sensor stuck" in report) == (0, True)
    else:
        assert (doctor.returncode, "no stream is the host's; there are 'unit/tx'" in report) == (
            1,
            True,
        )


def test_doctor_says_what_to_do_about_a_missing_broker_and_a_bad_folder(tmp_path):
    (tmp_path / "file").touch()
    url = f"mqtt://127.0.0.1:{free_port()}"
    result = drivenorm(
        "doctor", "--broker", url, "--state", tmp_path / "file/x", "--seconds", 1, check=False
    )
    assert result.returncode == 1
    for words in ("cannot write to", "Give --state", f"cannot reach {url}", "no BSM"):
        assert words in result.stdout


@pytest.mark.parametrize(
    "given", [{"bsm_topics": ["v2x/+", "$share/g/v2x/+"]}, {"host_topic": "$queue/unit/tx"}]
)
def test_a_shared_subscription_is_refused(given):
    with pytest.raises(UserError, match=r"shared subscription.*leave out \$(share/g|queue)/,"):
        Feed(Settings(vehicle="car", **given))
