"""Parses a Parquet table into data frames, a part at a time."""

import contextlib
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import polars as pl

from drivenorm.errors import UserError
from drivenorm.formats.containers import Member
from drivenorm.formats.tables.columns import Column

MAGIC = b"PAR1"
_ROWS = 2**18


@contextlib.contextmanager
def open_parquet(member: Member, blocks: Iterator[bytes]) -> Iterator[pl.LazyFrame]:
    """Parquet's index is at its end, so a file in an archive or a pipe is first copied to disk."""
    with tempfile.NamedTemporaryFile() as copy:
        if not (path := member.plain_path):
            copy.writelines(blocks)
            copy.flush()
        try:
            yield pl.scan_parquet(path or Path(copy.name), glob=False)
        except pl.exceptions.PolarsError as error:
            raise UserError(str(error).splitlines()[0]) from None


def parse_parquet(
    table: pl.LazyFrame, columns: Mapping[str, Column], fields: Collection[str]
) -> Iterator[pl.DataFrame]:
    def column(field: str) -> pl.Expr:
        values = pl.nth(columns[field].index)
        return (values.cast(pl.String) if columns[field].is_text else values).alias(field)

    chosen = table.select(column(field) for field in columns if field in fields)
    yield from chosen.with_row_index("line", 1).collect_batches(chunk_size=_ROWS)
