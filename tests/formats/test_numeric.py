"""The kernel for lines of plain numbers, against Python's own reading of them."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.formats.files.source import Source
from drivenorm.formats.tables.columns import match_recording
from drivenorm.formats.tables.dialect import find_layout
from drivenorm.formats.tables.numeric import parse_numeric
from drivenorm.settings import Reading

HEADER = b"sender,note,t\n"
LAYOUT = find_layout(HEADER, lambda names: match_recording(names, Reading()))


def parse(text):
    return parse_numeric(text.encode(), text.count("\n"), LAYOUT, {0: "sender", 2: "t"})


def test_it_reads_numbers_as_spmd_spells_them():
    frame = parse("15,x,292612880193756\n-31242,,9.9999998E-3\r\n0,1.5,-83.757057\n")
    assert frame.rows() == [(15, 292612880193756), (-31242, 9.9999998e-3), (0, -83.757057)]
    assert frame.dtypes == [pl.Int64, pl.Float64]


@given(st.from_regex(r"-?[0-9]{0,19}(\.[0-9]{0,19})?([eE][-+]?[0-9]{0,4})?", fullmatch=True))
def test_a_number_is_read_exactly_or_declined(cell):
    if (frame := parse(f"1,,{cell}\n")) is not None:
        assert repr(frame["t"][0]) == repr(float(cell))


@given(st.text("-+0129. e", max_size=20))
def test_a_name_keeps_its_spelling_or_is_declined(cell):
    if (frame := parse(f"{cell},,1\n")) is not None:
        assert str(frame["sender"][0]) == cell


@pytest.mark.parametrize(
    "text", ["1,2\n", "1,2,3,4\n", "1,2\n1,2,3,4\n", "1,2,3\n\n", "1,2,3", '1,"2,3\n', "1,2,\n"]
)
def test_it_declines_lines_that_are_not_whole_rows(text):
    assert parse(text) is None


def test_a_vehicle_keeps_its_name_where_a_file_turns_from_numbers_to_text(tmp_path, monkeypatch):
    monkeypatch.setattr("drivenorm.formats.tables.delimited._MAX_BLOCK_LINES", 4)
    names = ["7"] * 15 + ["007", "bus", "7"] * 5
    rows = (f"{name},{1_700_000_000 + row // 10},5\n" for row, name in enumerate(names))
    (path := tmp_path / "drive.csv").write_text("sender,t,speed\n" + "".join(rows))
    assert [name for batch in Source([path]).batches() for name in batch.sender.tolist()] == names
