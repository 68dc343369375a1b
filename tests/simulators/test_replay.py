import pytest

from drivenorm.mqtt.embedded import free_port
from drivenorm_sim.replay import Pace
from support.drives import commute, write_csv
from support.processes import drivenorm, eventually, refusal


def test_deadlines_are_absolute_and_idle_gaps_are_skipped():
    pace = Pace(speed=2)
    waits = [pace.wait_before(t, now) for t, now in [(10, 0), (10.2, 0), (10.4, 0.3), (9000, 0.3)]]
    assert waits == pytest.approx([0, 0.1, -0.1, 0.4])


def test_vehicles_are_merged_by_time(broker, tmp_path):
    client = broker.client("drivenorm/bsm/#")
    drives = write_csv(tmp_path / "d.csv", *(commute(0, sender=name)[:3] for name in "ab"))
    drivenorm("replay", drives, "--broker", broker.url, "--speed", "inf")
    eventually(lambda: len(client.heard) == 6)
    assert "".join(message.topic[-1] for message in client.heard) == "ababab"


def test_an_absent_broker_and_an_impossible_name_get_one_line(tmp_path):
    url = f"mqtt://127.0.0.1:{free_port()}"
    drive = write_csv(tmp_path / "d.csv", commute(0)[:3])
    assert f"cannot publish to {url}" in refusal("replay", drive, "--broker", url)
    drive = write_csv(tmp_path / "d.csv", commute(0, sender="a/#")[:3])
    assert "cannot be named in a topic" in refusal("replay", drive, "--broker", url)
