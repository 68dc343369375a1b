"""The daemon's rolling recording."""

import json

import pytest

from drivenorm.settings import Settings
from drivenorm.vehicle import recording
from drivenorm.vehicle.black_box import BlackBox
from drivenorm.vehicle.recording import RollingFiles, with_drivers
from support.drives import NOON, commute
from support.processes import drivenorm, eventually, printed, stop
from support.rig import close_call


def files_in(state):
    return sorted((state / recording.FOLDER).iterdir())


def record(state, days, max_bytes, *drives):
    files = RollingFiles(state, days, max_bytes)
    for drive in drives:
        files.append(with_drivers(drive, lambda _: ""), sync=False)
    return [path.name[10:20] for path in files_in(state)]


def test_a_scan_of_it_gives_the_daemons_events_even_after_a_kill(rig, tmp_path):
    rig.start(record_days=2, record_neighbours=True, share_position=True)
    rig.cab.publish("drivenorm/driver/car", "anna")
    rig.drive(close_call(NOON, 15))
    rig.catch_up()
    eventually(lambda: sum(w.get("state") == "cleared" for w in rig.warnings()) >= 2)
    folder = rig.state / recording.FOLDER

    def scanned():
        events = printed("scan", folder, "--conflicts")
        return {e["event_id"]: e for e in events if e["vehicle"] == "car" and e["type"] != "trip"}

    def is_recorded():
        return scanned() == {event["event_id"]: event for event in rig.warnings()}

    eventually(is_recorded)
    rig.kill()
    assert is_recorded()
    assert {event["driver"] for event in rig.warnings()} == {"anna"}
    (labels := tmp_path / "labels.csv").write_text(f"vehicle,start\ncar,{NOON + 9}\n")
    assert json.loads(drivenorm("evaluate", folder, "--labels", labels, "--json").stdout)
    assert {path.stat().st_mode & 0o77 for path in [folder, *files_in(rig.state)]} == {0}


def test_it_is_off_by_default_and_then_holds_the_host_alone_until_a_reset(rig):
    for settings in ({}, {"record_days": 1}):
        assert not (rig.state / recording.FOLDER).exists()
        rig.start(speed=20, **settings)
        rig.drive(close_call(NOON + 1000 * len(settings)))
        rig.catch_up()
        stop(rig.daemon)
    assert {event["vehicle"] for event in printed("scan", rig.state / recording.FOLDER)} == {"car"}
    drivenorm("profile", "reset", "car", "--state", rig.state, "--yes")
    assert files_in(rig.state) == []


def test_it_keeps_its_days_across_restarts_and_a_wrong_clock_costs_one(tmp_path):
    assert len(record(tmp_path, 3, 1e9, *(commute(day, 20) for day in range(5)))) == 3
    kept = record(tmp_path, 3, 1e9, commute(900, 20), commute(4.1, 20))
    assert kept == ["2023-12-12", "2023-12-13", "2026-05-27", "2023-12-13"]


def test_it_keeps_the_newest_within_its_size(tmp_path):
    record(tmp_path, 9, 3e5, drive := commute(0, 2000))
    assert 2e5 < sum(path.stat().st_size for path in files_in(tmp_path)) <= 3e5
    assert printed("scan", tmp_path / recording.FOLDER)[-1]["end"] == drive.t[-1]
    with pytest.raises(OSError, match="no room"):
        record(tmp_path, 9, 100, drive)


def test_erasing_a_driver_leaves_the_others_in_a_file_that_was_cut_short(tmp_path):
    files = RollingFiles(tmp_path, 9, 1e9)
    for hour, key in enumerate(["anna", "ben", "carl"]):
        files.append(with_drivers(commute(hour / 24, 20), lambda _, key=key: key), sync=True)
    (path,) = files_in(tmp_path)
    path.write_bytes(path.read_bytes()[:-500])
    recording.erase(tmp_path, "car", "anna")
    assert [event["driver"] for event in printed("scan", path)] == ["ben", "carl"]


def test_a_file_of_the_users_is_left_alone(tmp_path):
    (folder := tmp_path / recording.FOLDER).mkdir()
    (own := folder / "17 crash_copy.jsonl.gz").touch()
    record(tmp_path, 1, 1e9, commute(0, 20), commute(1, 20))
    assert files_in(tmp_path)[1:] == [own]


def test_any_fault_is_reported_and_the_recording_goes_on(tmp_path, monkeypatch):
    box = BlackBox(Settings(vehicle="car", state=tmp_path, record_days=1), lambda _: "")
    with monkeypatch.context() as patch:
        patch.setattr(recording, "to_lines", None)
        box.add(commute(0, 20))
        box.write(0, warned=False)
        assert eventually(lambda: box.fault) == "unexpected TypeError"
    box.add(commute(1, 20))
    box.close()
    assert not box.fault
    assert len(files_in(tmp_path)) == 1
