"""Parses a Parquet table into data frames, a part at a time."""

import contextlib
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import polars as pl

from drivenorm.errors import UserError
from drivenorm.formats.containers import Member
from drivenorm.formats.tables.columns import Column
from drivenorm.formats.tables.parquet_footer import unpacked_size

MAGIC = b"PAR1"
_ROWS = 2**18
_ROW_BYTES = 128  # in a batch
# Real tables unpack to tens of times their size, as every row has a time of its own.
_MAX_EXPANSION, _HARMLESS_BYTES = 1000, 128 * 2**20
_MAX_CELL = 256


@contextlib.contextmanager
def open_parquet(member: Member, blocks: Iterator[bytes]) -> Iterator[pl.LazyFrame]:
    """Parquet's index is at its end, so a file in an archive or a pipe is first copied to disk."""
    with tempfile.NamedTemporaryFile() as copy:
        if not (path := member.plain_path):
            copy.writelines(blocks)
            copy.flush()
        _refuse_if_swollen(path or Path(copy.name))
        try:
            yield pl.scan_parquet(path or Path(copy.name), glob=False)
        except pl.exceptions.PolarsError as error:
            raise UserError(str(error).splitlines()[0]) from None


def _refuse_if_swollen(path: Path) -> None:
    rows, size = unpacked_size(path)
    size, packed = max(size, rows * _ROW_BYTES), path.stat().st_size
    if size > max(_HARMLESS_BYTES, _MAX_EXPANSION * packed):
        raise UserError(
            f"its {packed:,} bytes would unpack to {size // 10**6:,} MB, over {_MAX_EXPANSION:,} "
            "times as much: if it really is a recording, save it as CSV"
        )


def parse_parquet(
    table: pl.LazyFrame, columns: Mapping[str, Column], fields: Collection[str]
) -> Iterator[pl.DataFrame]:
    types = table.collect_schema().dtypes()

    def column(field: str) -> pl.Expr:
        values = pl.nth(columns[field].index)
        if columns[field].is_text or types[columns[field].index] == pl.String:
            # The file stores a repeated text once, but parsing copies it for every row.
            values = values.cast(pl.String).str.head(_MAX_CELL)
        return values.alias(field)

    chosen = table.select(column(field) for field in columns if field in fields)
    yield from chosen.with_row_index("line", 1).collect_batches(chunk_size=_ROWS)
