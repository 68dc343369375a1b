"""A table of measures: read back from its file, and made ready for the labellers."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from drivenorm.engine.risk.measures import MEASURES
from drivenorm.engine.risk.scaling import Scaling
from drivenorm.errors import UserError
from drivenorm.formats.tables.dialect import NoBsmsError
from drivenorm.formats.tables.small import read_small_table
from drivenorm.kernels.structs import Floats
from drivenorm.settings import Reading

_NAMES = {"sender": ("vehicle",), "start": ("start",), "kind": ("class",)} | {
    name: (name,) for name in MEASURES
}


@dataclass(frozen=True)
class ScaledMeasures:
    rows: pl.DataFrame  # those that have every measure in `names`, with their `place` in the table
    names: list[str]
    values: Floats
    remarks: list[str]


def read_measures(path: Path) -> pl.DataFrame | None:
    """What `study measures` printed; None if the file is something else."""
    if not path.is_file():
        return None
    try:
        table = read_small_table(path, _NAMES, ("sender", "mor3"), Reading())
    except NoBsmsError:
        return None
    return table.drop("line").rename({"sender": "vehicle", "kind": "class"}, strict=False)


def scale(table: pl.DataFrame) -> ScaledMeasures:
    """A measure that most rows lack is left out, and so are the rows that lack another."""
    given = [name for name in MEASURES if name in table]
    table = table.with_columns(pl.when(pl.col(name).is_finite()).then(name) for name in given)
    names = [name for name in given if table[name].null_count() <= table.height / 2]
    rows = table.with_row_index("place").drop_nulls(names)
    if not names or rows.is_empty():
        raise UserError("most measures are empty; 'drivenorm study measures' says why")
    remarks = [
        f"{name} is mostly empty, and plays no part." for name in MEASURES if name not in names
    ]
    remarks += [
        f"{name} is constant, and counts as 0." for name in names if rows[name].n_unique() < 2
    ]
    if lacking := table.height - rows.height:
        remarks.append(f"Left out {lacking:,} rows with an empty measure.")
    values = rows[names].to_numpy()
    return ScaledMeasures(rows, names, Scaling.of(values).apply(values), remarks)
