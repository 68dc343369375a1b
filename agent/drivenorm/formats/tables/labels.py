"""Reads a user's labelled events: a table of `vehicle`, `start` and, optionally, `end`."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from drivenorm.bsm import YEAR_2100
from drivenorm.errors import UserError
from drivenorm.formats.tables.small import read_small_table
from drivenorm.formats.tables.writer import restored
from drivenorm.settings import Reading

_NAMES = {"sender": ("vehicle", "devid"), "t": ("start", "t", "epocht"), "end": ("end",)}


class Label(NamedTuple):
    vehicle: str
    start: float
    end: float


def read_labels(path: Path, reading: Reading) -> list[Label]:
    frame = read_small_table(path, _NAMES, ("sender", "t"), reading)
    frame = frame.with_columns(end=pl.coalesce("end", "t") if "end" in frame else pl.col("t"))
    frame = frame.with_columns(restored(pl.col("sender")))
    for line in frame.filter(~pl.col("end").is_between(pl.col("t"), YEAR_2100))["line"]:
        raise UserError(f"{path}: line:{line}: the end is before the start, or not in seconds")
    return [Label(*row) for row in frame["sender", "t", "end"].unique(maintain_order=True).rows()]
