"""Which cases count as dangerous: by a labeller, by a file of labels, or by real events."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from drivenorm.engine.risk.measures import RATE
from drivenorm.errors import UserError
from drivenorm.formats.tables.small import Label, read_small_table
from drivenorm.formats.tables.writer import escape_formulas
from drivenorm.kernels.structs import Indices, Mask
from drivenorm.settings import Reading
from drivenorm.study.cases import Cases
from drivenorm.study.labelling import LABELLERS, best, label
from drivenorm.study.measuring import measures_of, scale

_NAMES = {
    "sender": ("vehicle", "Vehicle_ID", "DevID", "id"),
    "start": ("start",),
    "verdict": ("dangerous",),
}
_VERDICTS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_AFTERMATH_S = 10.0


class Targets(NamedTuple):
    indices: Indices  # of the cases that have a label
    dangerous: Mask
    origin: str


def by_best_labeller(cases: Cases, seed: int) -> Targets:
    scaled = scale(measures_of(cases))
    cases.tracks.remarks += scaled.remarks
    chosen = best([label(scaled.values, labeller, None, seed) for labeller in LABELLERS])
    origin = f"{chosen.labeller} on {', '.join(scaled.names)}"
    return Targets(scaled.rows["row"].to_numpy().astype(np.int64), chosen.dangerous, origin)


def from_file(cases: Cases, path: Path) -> Targets:
    """A label with a `start` applies to one case, and one without to all of a vehicle's."""
    labels = read_small_table(path, _NAMES, ("sender", "verdict"), Reading(), ("sender", "verdict"))
    spelled = pl.col("verdict").str.strip_chars().str.to_lowercase().str.replace(r"[.,]0+$", "")
    labels = labels.with_columns(dangerous=spelled.replace_strict(_VERDICTS, default=None))
    for line in labels.filter(pl.col("dangerous").is_null())["line"]:
        raise UserError(f"{path}: line {line}: `dangerous` must be 1 or 0")
    keys = {"vehicle": escape_formulas(pl.col("vehicle"))}
    keys |= {"start": (pl.col("start") * RATE).round()} if _has_starts(labels) else {}
    labels = labels.rename({"sender": "vehicle"}).select("dangerous", **keys).unique()
    if labels.select(*keys).is_duplicated().any():
        raise UserError(f"{path} gives one case two labels")
    own = cases.table.with_row_index("row").with_columns(**keys)
    found = own.join(labels, on=list(keys), maintain_order="left")
    unmatched = labels.join(own, on=list(keys), how="anti").height
    # A track and its first window share a start, so a wrong --window still matches a few.
    if found.is_empty() or unmatched > labels.height / 10:
        raise UserError(
            f"{path} labels other cases than these: give both commands the same files and --window"
        )
    if unmatched:
        cases.tracks.remarks.append(f"Left out {unmatched:,} labels that match no case.")
    if "start" in keys and found.height < own.height * 0.5:
        raise UserError(f"{path} labels under half of these cases: was it made with this --window?")
    return Targets(
        found["row"].to_numpy().astype(np.int64), found["dangerous"].to_numpy(), path.name
    )


def _has_starts(labels: pl.DataFrame) -> bool:
    return "start" in labels and labels["start"].is_not_null().any()


def by_events(cases: Cases, events: Sequence[Label]) -> Targets:
    """The window with an event's midpoint is dangerous. Others that it touches are left out."""
    if not cases.window_frames:
        raise UserError("--events labels windows of driving: add --window SECONDS")
    windows = cases.table.with_row_index("row")
    windows = windows.with_columns(end=pl.col("start") + cases.window_frames / RATE)
    happened = pl.DataFrame(events, ["vehicle", "first", "last"], orient="row")
    touched = windows.join(happened, on="vehicle").filter(
        pl.col("first") < pl.col("end"), pl.col("start") < pl.col("last") + _AFTERMATH_S
    )
    middle = (pl.col("first") + pl.col("last")) / 2
    holding = touched.filter(middle.is_between("start", "end", "left"))["row"].to_numpy()
    if not len(holding):
        raise UserError("no event falls within a window: check its vehicle names and its time zone")
    indices = np.union1d(np.setdiff1d(np.arange(windows.height), touched["row"]), holding)
    return Targets(indices, np.isin(indices, holding), "real events")
