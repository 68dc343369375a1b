"""Reads a user's labelled events: a table of `vehicle`, `start` and, optionally, `end`."""

import functools
from pathlib import Path
from typing import NamedTuple

import polars as pl

from drivenorm.errors import UserError
from drivenorm.formats.cells import parse_names
from drivenorm.formats.columns import match_columns
from drivenorm.formats.delimited import blocks_of_lines, parse_table
from drivenorm.formats.faults import Faults
from drivenorm.formats.layout import find_layout
from drivenorm.formats.ranges import YEAR_2100
from drivenorm.formats.tables import clean
from drivenorm.settings import Reading

_NAMES = {"sender": ("vehicle", "devid"), "t": ("start", "t", "epocht"), "end": ("end",)}


class Label(NamedTuple):
    vehicle: str
    start: float
    end: float


def read_labels(path: Path, reading: Reading) -> list[Label]:
    """Any fault is refused: one label more or less changes the score."""
    faults = Faults()
    try:
        content = b"".join(blocks_of_lines([path.read_bytes()]))
        match = functools.partial(match_columns, reading=Reading(), known=_NAMES)
        layout = find_layout(content, match, "no header with vehicle and start")
        (frame,) = parse_table(
            iter([content[layout.skipped_bytes :]]), layout, _NAMES, faults, "line"
        )
        frame = clean(frame, layout.columns, reading, faults, "line")
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    end = pl.coalesce("end", "t") if "end" in frame else pl.col("t")
    frame = frame.with_columns(parse_names(frame["sender"]), end=end)
    for line in frame.filter(~pl.col("end").is_between(pl.col("t"), YEAR_2100))["line"]:
        faults.add("the end is before the start, or not in seconds", f"line:{line}")
    if faults.examples or frame.is_empty():
        raise UserError(f"{path}: {faults.examples[0] if faults.examples else 'there is no label'}")
    return [Label(*row) for row in frame["sender", "t", "end"].unique(maintain_order=True).rows()]
