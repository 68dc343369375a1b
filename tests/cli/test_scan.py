import csv
import datetime
import json

import pytest

from support import reference
from support.drives import commute, emergency_stop, running, write_csv
from support.processes import drivenorm, printed, refusal

PAPER = ("--preset", "paper")


@pytest.mark.parametrize("vehicle", [51, 71])
def test_real_flags_and_tables_equal_plain_numpy(spmd, tmp_path, vehicle):
    events = printed("scan", spmd, "--vehicle", vehicle, "--state", tmp_path, *PAPER)
    motion = reference.spmd_motion(spmd, vehicle)
    flags = [(e["state"], e["kind"], e["t"]) for e in events if e["type"] == "flag"]
    assert flags == reference.flags(motion)

    (profile,) = printed("profile", "show", vehicle, "--state", tmp_path, "--json")
    last = int(motion[0].max() // 86_400)
    table = {(r["bin"], r["kpi"]): (r["n"], r["mean"], r["std"]) for r in profile["table"]}
    expected = reference.table(motion, last - 29, last)
    assert table == {key: pytest.approx(cell, abs=1e-9) for key, cell in expected.items()}
    days = sorted({int(day) for day in motion[0] // 86_400 if day > last - 30})
    assert profile["days"] == [str(datetime.date(1970, 1, 1) + datetime.timedelta(d)) for d in days]


def test_trips_out_of_order_repeated_and_in_several_files_give_the_same_events(tmp_path):
    a, b, c = (commute(day) for day in range(3))
    other = commute(1, sender="other")
    clean = printed("scan", write_csv(tmp_path / "clean.csv", a, b, c, other), *PAPER)
    files = write_csv(tmp_path / "1.csv", c, other, a), write_csv(tmp_path / "2.csv", b, a, c)
    assert printed("scan", *files, *PAPER) == clean
    assert not (tmp_path / "state").exists()


def test_the_summary_and_the_seconds_file_say_what_was_not_judged(tmp_path):
    drives = write_csv(tmp_path / "d.csv", commute(0), emergency_stop(1), commute(0, sender="=new"))
    result = drivenorm("scan", drives, "--seconds", tmp_path / "seconds.csv", *PAPER)
    seconds = list(csv.DictReader((tmp_path / "seconds.csv").read_text().splitlines()))
    verdicts = [second["verdict"] for second in seconds]
    counts = f"{verdicts.count('not_judged'):,} not judged, {verdicts.count('abnormal')} abnormal"
    assert f"{len(seconds):,} seconds" in result.stderr
    assert counts in result.stderr
    assert "not known to be normal: '=new'" in result.stderr
    assert {second["vehicle"] for second in seconds} == {"car", "'=new"}
    assert min(float(second["ax_neg"] or 0) for second in seconds) == pytest.approx(-8, abs=0.3)


def test_no_learn_judges_against_a_state_and_leaves_it_unchanged(tmp_path):
    state = ("--state", tmp_path / "state", *PAPER)
    drivenorm("scan", write_csv(tmp_path / "history.csv", commute(0)), *state)
    before = (tmp_path / "state" / "state.sqlite").read_bytes()
    events = printed(
        "scan",
        write_csv(tmp_path / "new.csv", commute(0), emergency_stop(1), commute(2)),
        "--no-learn",
        *state,
    )
    assert events[1]["state"] == "raised"
    assert (tmp_path / "state" / "state.sqlite").read_bytes() == before


def test_a_scan_leaves_a_daemons_open_flag_for_the_daemon_to_clear(tmp_path):
    with running(folder=tmp_path / "state") as (runner, _):
        runner.feed(commute(0))
        raised = runner.feed(emergency_stop(1))[-1]
        runner.save()
    drivenorm(
        "scan", write_csv(tmp_path / "d.csv", commute(-1)), "--state", tmp_path / "state", *PAPER
    )
    with running(folder=tmp_path / "state") as (runner, _):
        runner.resume(0.0)
        assert runner.finish()[0].episode_id == raised.episode_id


def test_a_state_refuses_another_end_of_the_day(tmp_path):
    scan = ("scan", write_csv(tmp_path / "d.csv", commute(0, 5)), "--state", tmp_path / "state")
    drivenorm(*scan)
    assert "pass --set day_ends_at=0" in refusal(*scan, "--set", "day_ends_at=4")


def test_from_and_to_take_dates_that_include_their_day(tmp_path):
    drives = write_csv(tmp_path / "d.csv", *(commute(day)[:5] for day in range(3)))
    rows = printed("convert", drives, "--from", "2023-12-10", "--to", "2023-12-10")
    assert [row["t"] for row in rows] == commute(1)[:5].t.tolist()


def test_convert_prints_native_bsms(data):
    lines = drivenorm("convert", data / "spmd" / "one_trip_with_header.csv").stdout.splitlines()
    first = json.loads(lines[0])
    assert (len(lines), first["sender"], first["id"], first["length"]) == (
        8888,
        "1566",
        "-9018",
        None,
    )
    assert first["t"] == pytest.approx(1364779441.884364, abs=1e-6)


@pytest.mark.parametrize("command", ["scan", "convert", "replay"])
def test_a_missing_file_gets_one_line(command, tmp_path):
    assert "nothing.csv: No such file" in refusal(command, tmp_path / "nothing.csv")
