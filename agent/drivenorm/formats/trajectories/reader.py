"""Tells which dialect a file of trajectories is in, and reads it whole."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import polars as pl

from drivenorm.errors import UserError
from drivenorm.formats.containers import Member
from drivenorm.formats.faults import Faults
from drivenorm.formats.tables.columns import Column, match_columns
from drivenorm.formats.tables.delimited import blocks_of_lines, open_text_table, parse_table
from drivenorm.formats.tables.dialect import NoBsmsError
from drivenorm.formats.tables.reader import clean
from drivenorm.formats.trajectories import highd, ngsim, sumo
from drivenorm.formats.units import Unit
from drivenorm.settings import Reading

MAX_ROWS = 50_000_000
_TEXTS = ("sender", "site", "kind")
_DIALECTS = {"NGSIM": ngsim, "highD": highd, "SUMO": sumo}


class Trajectories(NamedTuple):
    dialect: str
    rows: pl.DataFrame


def read_trajectories(member: Member, faults: Faults) -> Trajectories | None:
    """None if the file is in none of these dialects."""
    blocks = member.blocks(faults)
    head = next(blocks, b"")
    blocks = itertools.chain([head], blocks)
    if sumo.is_xml(head):
        dialect, parsed = "SUMO", sumo.parse_xml(blocks)
        columns = {field: Column(0, Unit(), field in _TEXTS) for field in sumo.NAMES}
    else:
        try:
            layout, lines = open_text_table(
                ngsim.with_header(head, blocks_of_lines(blocks)), _match
            )
        except NoBsmsError:
            return None
        dialect, columns = _dialect_of(layout.names), layout.columns
        parsed = parse_table(lines, layout, columns, faults, member.name)
    parts = (clean(part, columns, Reading(), faults, member.name).drop("line") for part in parsed)
    if dialect == "NGSIM":
        in_si = [field for field, column in columns.items() if column.unit.stated]
        parts = (ngsim.standardise(part, in_si) for part in parts)
    if (frame := whole(parts)).is_empty():
        raise UserError("there is no usable row")
    frame = frame[[name for name in frame.columns if not _is_blank(frame, name, dialect)]]
    if dialect == "NGSIM":
        frame = ngsim.join_periods(frame)
    elif dialect == "highD":
        frame = highd.standardise(frame, Path(member.name))
    else:
        frame = sumo.standardise(frame)
    return Trajectories(dialect, frame)


def whole(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    def counted() -> Iterator[pl.DataFrame]:
        rows = 0
        for part in parts:
            if (rows := rows + part.height) > MAX_ROWS:
                raise UserError(f"a study holds its rows in memory, and takes {MAX_ROWS:,} at most")
            yield part

    return pl.concat(counted(), how="diagonal")


def _is_blank(frame: pl.DataFrame, name: str, dialect: str) -> bool:
    blank = frame[name].null_count() == frame.height
    if blank and name in ("t", *_DIALECTS[dialect].REQUIRED):
        raise UserError(
            f"the column {_DIALECTS[dialect].NAMES.get(name, ['of times'])[0]} is empty"
        )
    return blank


def _dialect_of(header: Sequence[str]) -> str:
    """The dialect with the most columns in the header, so that an error can name one it lacks."""
    counts = {name: len(_columns(header, dialect)) for name, dialect in _DIALECTS.items()}
    return max(counts, key=counts.__getitem__)


def _match(header: Sequence[str]) -> dict[str, Column] | None:
    if sum(any(map(str.isalpha, cell)) for cell in header) < 2:  # rows of data are tried too
        return None
    name = _dialect_of(header)
    dialect = _DIALECTS[name]
    columns = _columns(header, dialect)
    if len(columns.keys() - {"sender", "length", "width"}) < 2:  # BSMs have those three too
        return None
    missing = [field for field in dialect.REQUIRED if field not in columns]
    missing += ["frame"] * (not columns.keys() & {"t", "frame", "clock"})
    if missing:
        raise UserError(f"this {name} file has no column {dialect.NAMES[missing[0]][0]}")
    return columns


def _columns(header: Sequence[str], dialect: ModuleType) -> dict[str, Column]:
    return match_columns(header, Reading(), dialect.NAMES, required=(), texts=_TEXTS) or {}
