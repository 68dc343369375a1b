import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import drivenorm
from drivenorm.events import Trip
from drivenorm.formats.tables.writer import to_frame
from support.drives import commute, emergency_stop, write_csv
from support.processes import printed

DRIVES = commute(0, 120), emergency_stop(1)


def without_nulls(value):
    """A frame has every field of every event, where JSON leaves some out."""
    if not isinstance(value, dict):
        return value
    return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}


def test_the_documented_examples_run(spmd, monkeypatch, capsys):
    monkeypatch.chdir(spmd.parent)
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    assert "medium Hard braking from 39 mph" in capsys.readouterr().out


def test_a_file_and_each_kind_of_frame_give_the_commands_results(tmp_path):
    path, seconds = write_csv(tmp_path / "a.csv", *DRIVES), tmp_path / "seconds.csv"
    events = printed("scan", path, "--state", tmp_path, "--seconds", seconds)
    (shown,) = printed("profile", "show", "car", "--json", "--state", tmp_path)
    dated = pd.DataFrame(pl.read_csv(path).to_dict(as_series=False))
    dated["t"] = pd.to_datetime((dated["t"] * 1000).round().astype("int64"), unit="ms", utc=True)
    for data in (str(path), [path], pl.read_csv(path), dated):
        found = drivenorm.scan(data)
        rows = found.events.to_dicts()
        assert list(map(without_nulls, rows)) == [
            without_nulls({"clock_unsynchronised": False, "interrupted": False} | e) for e in events
        ]
        assert found.seconds["t", "verdict"].equals(pl.read_csv(seconds)["t", "verdict"])
        assert found.table.drop("vehicle", "driver").to_dicts() == shown["table"]


def test_seconds_and_table_name_the_driver():
    first, second = (to_frame(commute(day, 120)) for day in (0, 1))
    shifts = first.with_columns(driver=pl.lit("ann")), second.with_columns(driver=pl.lit("bo"))
    found = drivenorm.scan(pl.concat(shifts))
    is_first = found.seconds["t"] <= first["t"].max()
    assert found.seconds["driver"].to_list() == ["ann" if each else "bo" for each in is_first]
    samples = dict(found.table.group_by("driver").agg(pl.sum("n")).iter_rows())
    assert samples[None] == samples["ann"] + samples["bo"] > samples["ann"] > 0


def test_flat_events_make_a_csv_without_formulas():
    found = drivenorm.scan(to_frame(DRIVES[1]).with_columns(driver=pl.lit("=1+1")))
    flat = pl.read_csv(found.flat_events.write_csv().encode())
    assert flat["event_id"].equals(found.events["event_id"])
    assert set(flat["driver"]) == {"'=1+1"}
    reasons, row = found.events["reasons"][0], flat.row(0, named=True)
    assert row["reasons"] == "; ".join(reason["text"] for reason in reasons)
    assert (row["kpi"], row["value"]) == (reasons[0]["kpi"], reasons[0]["value"])
    assert replace(found, events=found.events.clear()).flat_events.columns == flat.columns


def test_a_stream_gives_scans_events_and_resumes_from_its_state(tmp_path):
    ids = []
    for drive in DRIVES:
        with drivenorm.Stream(state=tmp_path / "own") as stream:
            bsms = [row | {"t": np.float64(row["t"])} for row in to_frame(drive).to_dicts()]
            ids += [event.event_id for event in stream.feed(bsms) + stream.finish()]
    scanned = drivenorm.scan(write_csv(tmp_path / "a.csv", *DRIVES), seconds=False)
    assert ids == scanned.events["event_id"].to_list()
    assert (
        len(printed("profile", "show", "car", "--json", "--state", tmp_path / "own")[0]["days"])
        == 2
    )


def test_bad_input_raises_one_clear_error():
    with pytest.raises(drivenorm.UserError, match="no setting 'nv'"):
        drivenorm.scan("a.csv", nv=3)
    with pytest.raises(drivenorm.UserError, match="DevID and EpochT"):
        drivenorm.scan(pl.DataFrame({"a": [1]}))
    with drivenorm.Stream() as stream:
        with pytest.raises(drivenorm.UserError, match="speed_out_of_range"):
            stream.feed([{"sender": "a", "t": 1e9, "speed": 900}])
        with pytest.raises(drivenorm.UserError, match="sender"):
            stream.feed([{"t": 1e9, "speed": 9}])
        assert stream.feed([]) == stream.finish() == []


@pytest.mark.parametrize(
    ("data", "options", "complaint"),
    [
        ([], {}, "is empty"),
        ([{"t": 1}], {}, "not this list"),
        ({"t": [1]}, {}, "not this dict"),
        (pl.LazyFrame({"t": [1]}), {}, "not this LazyFrame"),
        (pd.DataFrame([[1, 2]], columns=["t", "t"]), {}, "the same name"),
        ("a.csv", {"vehicle": "51"}, "`vehicles`"),
    ],
)
def test_scan_names_a_mistaken_argument(data, options, complaint):
    with pytest.raises(drivenorm.UserError, match=complaint):
        drivenorm.scan(data, **options)


def test_a_scan_that_learns_nothing_gives_a_table_with_its_columns():
    frame = to_frame(emergency_stop(0, "51"))
    learned, empty = (drivenorm.scan(rows, vehicles=51).table for rows in (frame, frame.head(1)))
    assert (empty.height, empty.schema) == (0, learned.schema)


def test_a_streams_drivers_do_not_depend_on_how_it_is_fed():
    bsms = to_frame(commute(0, 60)).to_dicts()
    first, rest = [bsm | {"driver": "ann"} for bsm in bsms[:300]], bsms[300:]
    for feeds in ([first + rest], [first, rest]):
        with drivenorm.Stream() as stream:
            events = [event for part in feeds for event in stream.feed(part)] + stream.finish()
        assert [event.driver for event in events if isinstance(event, Trip)] == ["ann", None]


def test_a_stream_names_mistakes_and_counts_what_it_has_no_room_for():
    bsm, stream = {"sender": "a", "t": 1e9, "speed": 9}, drivenorm.Stream(max_vehicles=1)
    stream.feed([bsm, bsm | {"sender": "b"}])
    with stream:
        assert stream.dropped == 1
        with pytest.raises(drivenorm.UserError, match="a list"):
            stream.feed(bsm)
        with pytest.raises(drivenorm.UserError, match="Unix seconds"):
            stream.feed([bsm | {"t": pd.Timestamp("2024-01-01")}])
