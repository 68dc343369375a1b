"""Reads tables that are no recordings, such as labelled events, whole and without any fault."""

import functools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from drivenorm.bsm import YEAR_2100
from drivenorm.errors import UserError
from drivenorm.formats.containers import members
from drivenorm.formats.faults import Faults
from drivenorm.formats.tables.cells import parse_names
from drivenorm.formats.tables.columns import match_columns
from drivenorm.formats.tables.delimited import open_text_table, parse_table
from drivenorm.formats.tables.reader import clean
from drivenorm.formats.tables.writer import unescape_formulas
from drivenorm.settings import Reading


def read_small_table(
    path: Path,
    names: Mapping[str, Sequence[str]],
    required: Collection[str],
    reading: Reading,
    texts: Collection[str] = ("sender",),
) -> pl.DataFrame:
    """A column for each field found, and `line`. Fields are numbers unless they are in `texts`.

    Any bad row is an error, because leaving it out would silently change a result.
    """
    faults, frames = Faults(), []
    match = functools.partial(
        match_columns, reading=Reading(), known=names, required=required, texts=texts
    )
    needs = f"no header with {' and '.join(names[field][0] for field in required)}"
    try:
        for member in members([path]):
            layout, lines = open_text_table(member.blocks(faults), match, needs)
            parsed = parse_table(lines, layout, names, faults, "line")
            frames += [clean(frame, layout.columns, reading, faults, "line") for frame in parsed]
    except UserError as error:
        raise type(error)(f"{path}: {error}") from None
    if faults.examples or not sum(map(len, frames)):
        raise UserError(f"{path}: {faults.examples[0] if faults.examples else 'it has no rows'}")
    table = pl.concat(frames, how="diagonal")
    return table.with_columns(parse_names(table["sender"])) if "sender" in table else table


_NAMES = {"sender": ("vehicle", "devid"), "t": ("start", "t", "epocht"), "end": ("end",)}


class Label(NamedTuple):
    vehicle: str
    start: float
    end: float


def read_labels(path: Path, reading: Reading) -> list[Label]:
    frame = read_small_table(path, _NAMES, ("sender", "t"), reading)
    frame = frame.with_columns(end=pl.coalesce("end", "t") if "end" in frame else pl.col("t"))
    frame = frame.with_columns(unescape_formulas(pl.col("sender")))
    for line in frame.filter(~pl.col("end").is_between(pl.col("t"), YEAR_2100))["line"]:
        raise UserError(f"{path}: line:{line}: the end is before the start, or not in seconds")
    return [Label(*row) for row in frame["sender", "t", "end"].unique(maintain_order=True).rows()]
