import gzip
import io
import tarfile

import numpy as np
import polars as pl
import pytest

from drivenorm.errors import UserError
from drivenorm.formats import containers
from drivenorm.formats.files.source import Selection, Source
from drivenorm.formats.tables import delimited
from drivenorm.formats.tables.columns import SPMD_HEADER
from drivenorm.formats.tables.writer import to_frame
from drivenorm.names import NEIGHBOUR
from drivenorm.settings import Reading

CLEAN = (
    "DevID,EpochT,Speed,Ax\n7,1349100000.1,10.5,-0.5\n7,1349100000.2,10.4,\n8,1349100000.1,0,0.25\n"
)
ROWS = [
    ("7", 1349100000.1, 10.5, -0.5),
    ("7", 1349100000.2, 10.4, None),
    ("8", 1349100000.1, 0, 0.25),
]
SPMD = "7,1,7,276184800100000,-9018,1,100,42,-83,224,10.5,117.5,-0.5,20.01,0,9.9E-3,1,3276.7,91\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *columns, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        read.source = Source([path], **options)
        frames = map(to_frame, read.source.batches())
        return [row for f in frames for row in f[columns or ("sender", "t", "speed", "ax")].rows()]

    return read


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "upper case": CLEAN.upper(),
    "title": "Pilot, week 3\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "header again": CLEAN.replace("\n8", "\nDevID,EpochT,Speed,Ax\n8"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "ids with a point": CLEAN.replace("\n7,", "\n7.0,"),
    "thousands": CLEAN.replace(",", ";").replace("1349100000", "1,349,100,000"),
    "accounting": CLEAN.replace("-0.5", "(0.5)").replace("1349100000", "1 349 100 000"),
    "NA": CLEAN.replace(",\n", ",N/A\n"),
    "ISO times": CLEAN.replace("1349100000", "2012-10-01T14:00:00"),
    "ISO offsets": CLEAN.replace("1349100000.1", "2012-10-01 10:00:00.1-04:00"),
    "date apart": CLEAN.replace("EpochT", "Date,Time").replace("1349100000", "01.10.2012,14:00:00"),
    "two dates": "".join(f"{line},Date (UTC),Date (local)\n" for line in CLEAN.splitlines()),
    "notes": "".join(f'"a, ""b""",{line}\n' for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content) == ROWS
    assert not read.source.faults.counts


@pytest.mark.parametrize("header", ["", ",".join(SPMD_HEADER).lower() + "\n"])
def test_spmd_has_its_own_epoch_and_unavailable_codes(read, header):
    assert read(header + SPMD, "sender", "id", "t", "ay", "yaw") == [
        ("7", "-9018", 1349100000.1, None, 0.0099)
    ]


@pytest.mark.parametrize("header", ["UTC date,UTC time", "Date,Time (UTC)"])
def test_a_time_that_is_named_utc_is_not_local(read, header):
    reading = Reading(time_zone="America/Detroit")
    assert read(f"{header},Speed\n2012-10-01,14:00:00.1,5\n", "t", reading=reading) == [
        ROWS[0][1:2]
    ]


def test_a_row_from_another_transmitter_stays_out_of_the_profile(read):
    assert read(SPMD + SPMD.replace("7,1,7", "7,1,9"), "sender") == [("7",), (NEIGHBOUR,)]


@pytest.mark.parametrize("block", [40, containers.BLOCK])
def test_rows_of_a_whole_second_are_successive_samples(read, monkeypatch, block):
    monkeypatch.setattr(containers, "BLOCK", block)
    times = read("DevID,EpochT\n" + "".join(f"7,{1000 + row // 10}\n" for row in range(50)), "t")
    assert np.ravel(times) == pytest.approx(1000 + np.arange(50) / 10)


@pytest.mark.parametrize("block", [40, containers.BLOCK])
def test_broken_rows_are_named_and_the_rest_is_read(read, monkeypatch, block):
    monkeypatch.setattr(containers, "BLOCK", block)
    rows = read(CLEAN + '7,13491\n7,1349100001.5,fast,0\n7,"1,2\n7,1349100002.5,10,9999\n')
    assert rows == [*ROWS, ("7", 1349100002.5, 10, None)]
    assert sorted(example.split("csv:")[1] for example in read.source.faults.examples) == [
        "5: not_4_columns",
        "6: speed_unreadable",
        "7: not_4_columns",
        "8: ax_out_of_range",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("a,b\n1,2\n", "neither a header with DevID and EpochT"),
        ("DevID,EpochT\n", "no usable row"),
        (CLEAN + "DevID,EpochT,Ax,Speed\n7,1349100001,0,9\n", "line 5 is a header with other"),
        ("DevID,EpochT\n" + "".join(f"7,45000.50000{n}\n" for n in range(5)), "count days"),
        ("DevID,EpochT,Ax,ax\n7,1,1,1\n", "two columns are named"),
        ("DevID,EpochT\n7,01/02/2024 10:00:00\n", "day and month could be either way round"),
        ("DevID,EpochT\n" + "7,1.35E+09\n" * 500, "a spreadsheet may have rounded"),
        (CLEAN.encode("utf-16"), "save it as 'CSV UTF-8'"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_an_unusable_table_is_refused_with_the_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_selection_takes_vehicles_and_a_half_open_time(read):
    assert read(CLEAN, selection=Selection(frozenset({"7"}), end=1349100000.2)) == ROWS[:1]
    with pytest.raises(UserError, match="no message matches"):
        read(CLEAN, selection=Selection(frozenset({"9"})))


@pytest.mark.parametrize("after", ["", "\n7,1349100000.3,10,0\n"])
def test_an_overlong_line_costs_only_itself(read, monkeypatch, after):
    monkeypatch.setattr(containers, "BLOCK", 40)
    monkeypatch.setattr(delimited, "MAX_LINE", 100)
    rows = read(CLEAN + "7,1349100009" + "\0" * 1000 + after)  # as a power cut leaves a file
    assert rows == ROWS + [("7", 1349100000.3, 10, 0)] * bool(after)
    assert read.source.faults.counts == {"not_4_columns": 1}


def test_a_file_that_starts_with_an_overlong_line_is_refused(read):
    with pytest.raises(UserError, match="longer than the limit"):
        read("x" * (delimited.MAX_LINE + 1))


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_parquet_duration_is_in_seconds(read, unit):
    elapsed = pl.Series([100, 200]).cast(pl.Duration("ms")).dt.cast_time_unit(unit)
    pl.DataFrame({"sender": "7", "t": elapsed}).write_parquet(saved := io.BytesIO())
    assert read(saved.getvalue(), "t") == [(0.1,), (0.2,)]


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_archive_is_not_taken_for_one_table(read, dialect):
    header = tarfile.TarInfo("a.csv").tobuf(dialect)
    with pytest.raises(UserError, match="tar archive"):
        read(gzip.compress(header + (SPMD * 3).encode()))


def test_an_impact_is_kept_and_the_codes_beside_it_are_unavailable(read):
    rows = "".join(f"7,1000.{n + 1},{ax}\n" for n, ax in enumerate((-180, 20.01, 20.02, 2001)))
    assert read("DevID,EpochT,Ax\n" + rows, "ax") == [(-180,), (None,), (20.02,), (None,)]
    assert not read.source.faults.counts


@pytest.mark.parametrize(
    ("name", "field"), [("Reverse", "reverse"), ("Hard braking", "hard_braking")]
)
def test_a_boolean_has_many_spellings_and_an_odd_one_keeps_its_row(read, name, field):
    cells = {"true": True, " TRUE ": True, "1": True, "1.0": True, "False": False, "0": False}
    cells |= dict.fromkeys(("", "NA", "R", "2", "0.5"))
    rows = "".join(f"7,{1000.5 + n},{cell}\n" for n, cell in enumerate(cells))
    assert read(f"DevID,EpochT,{name}\n{rows}", field) == [(value,) for value in cells.values()]
    assert read.source.faults.counts == {f"{field}_unreadable": 3}


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8, pl.Float32, pl.Float64, pl.String])
def test_a_parquet_boolean_may_have_any_type(read, dtype):
    gears = pl.Series([True, False, None]).cast(dtype)
    table = pl.DataFrame({"sender": "7", "t": [0.1, 0.2, 0.3], "Reverse": gears})
    table.write_parquet(saved := io.BytesIO())
    assert read(saved.getvalue(), "reverse") == [(True,), (False,), (None,)]
    assert not read.source.faults.counts
