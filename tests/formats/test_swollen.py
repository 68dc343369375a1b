"""Small files that unpack to very much."""

import gzip

import polars as pl
import pytest

from drivenorm.errors import UserError
from drivenorm.formats.files.source import Source
from drivenorm.formats.tables import delimited
from drivenorm.formats.tables.parquet_footer import unpacked_size


def test_empty_lines_are_parsed_a_few_at_a_time_and_still_counted(tmp_path, monkeypatch):
    sizes, parse = [], delimited._parse_by_line

    def noting(block, *more):
        sizes.append(block.count(b"\n"))
        return parse(block, *more)

    monkeypatch.setattr(delimited, "_parse_by_line", noting)
    (path := tmp_path / "a.csv").write_text("DevID,EpochT\n" + "\n" * 20_000_000 + "7,1.5\n7,x\n")
    source = Source([path])
    assert [batch.t.tolist() for batch in source.batches()] == [[1.5]]
    assert source.faults.examples == [f"{path}:20000003: t_unreadable"]
    assert max(sizes) <= 2**18


@pytest.mark.parametrize("first", [b"", b'{"a":1}\n', b'{"t":1}\n'])
@pytest.mark.parametrize("line", [b"{}\n", b"{]\n"])
def test_millions_of_empty_records_are_refused_early(tmp_path, first, line):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(first + line * 10**7, 1))
    with pytest.raises(UserError, match=r"gave up after 1\d\d,\d\d\d faults|it begins"):
        list(Source([path]).batches())


@pytest.mark.parametrize(("rows", "length"), [(3_000_000, 1), (140, 2**20)])
def test_a_parquet_file_is_refused_before_it_is_unpacked(tmp_path, rows, length):
    name = pl.lit("a" * length) + (pl.int_range(rows) % min(rows, length)).cast(pl.String)
    table = pl.select(DevID=name, EpochT=1.5)
    table.write_parquet(path := tmp_path / "a.parquet", statistics=False, row_group_size=rows)
    with pytest.raises(UserError, match="would unpack to"):
        list(Source([path]).batches())


def test_a_footer_gives_the_rows_or_nothing(tmp_path):
    pl.DataFrame({"a": [1.5, 2.5], "b": ["x", None]}).write_parquet(path := tmp_path / "a")
    assert unpacked_size(path)[0] == 2
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        assert len(unpacked_size(path)) == 2
