"""The user's files as tracks: one to a vehicle, in time order, with doubled rows dropped."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from drivenorm.bsm import Batch
from drivenorm.errors import UserError
from drivenorm.formats.containers import members
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import Selection, Source
from drivenorm.formats.tables import to_frame, to_labels
from drivenorm.formats.trajectories.files import Trajectories, read_trajectories, whole
from drivenorm.risk.windows import MAX_GAP_S
from drivenorm.settings import NEIGHBOUR

BSM = "BSM"
_PLACES = ("file", "site", "period", "direction")  # vehicles meet only where all these agree
_KEPT = ("t", "speed", "ax", "length", "lane", "along", "across", "centre", "lat", "lon", "heading")


@dataclass
class Tracks:
    dialect: str
    vehicles: pl.DataFrame  # a `vehicle` and a `class` for each track
    rows: pl.DataFrame  # `track`, `road`, and those of _KEPT that the input has
    remarks: list[str] = field(default_factory=list)


def read_tracks(source: Source) -> Tracks:
    dialect, rows = _read(source)
    labels = to_labels(rows["sender"])
    rows = rows.with_columns(code=labels.codes, road=_group(rows, _PLACES))
    if source.selection != Selection():
        rows = rows.filter(source.selection.admits(labels, rows["t"].to_numpy()))
    kept = rows.filter(pl.all_horizontal(pl.col("^(t|speed|along)$").is_finite()))
    if kept.is_empty():
        raise UserError("no row that was selected has a time and a speed")
    remarks = _remark(rows.height - kept.height, "lack a time, a speed or a position")

    # SUMO's vehicles go from road to road. On cameras, an id on another road is another vehicle.
    keys = ("code", "file") if dialect == "SUMO" else ("code", "road", "identity")
    rows = _in_order(kept.with_columns(group=_group(kept, keys)))
    rows = rows.filter(_begins("group") | _begins("t"))
    remarks += _remark(kept.height - rows.height, "are doubled")
    reused = (pl.col("t").diff() > MAX_GAP_S) & (dialect != BSM)
    rows = rows.with_columns(begins=_begins("group") | reused)

    firsts = rows.filter("begins")
    names = pl.Series("vehicle", labels.names).gather(firsts["code"])
    kinds = firsts["kind"] if "kind" in rows else pl.repeat(None, len(names), dtype=pl.String)
    vehicles = names.to_frame().with_columns(_numbered(pl.col("vehicle")), **{"class": kinds})
    track = pl.col("begins").cum_sum().cast(pl.Int32) - 1
    columns = [name for name in _KEPT if name in rows]
    return Tracks(dialect, vehicles, rows.select("road", *columns, track=track), remarks)


def _read(source: Source) -> Trajectories:
    found: list[Trajectories] = []
    for member in members(source.paths):
        faults = Faults()
        try:
            trajectories = read_trajectories(member, faults)
        except UserError as error:
            raise UserError(f"{member.name}: {error}") from None
        if trajectories:
            found.append(trajectories)
            source.faults.merge(faults)
        elif member.named and found:
            raise UserError(f"{member.name} is no {found[0].dialect} file, as those before it are")
        elif member.named:
            break
    if not found:
        return Trajectories(BSM, whole(_bsm_frames(source.batches())))
    if len(dialects := sorted({each.dialect for each in found})) > 1:
        raise UserError(f"study {' and '.join(dialects)} files apart")
    parts = (each.rows.with_columns(file=number) for number, each in enumerate(found))
    return Trajectories(dialects[0], whole(parts))


def _bsm_frames(batches: Iterator[Batch]) -> Iterator[pl.DataFrame]:
    for batch in batches:
        frame = to_frame(batch).filter(pl.col("sender") != NEIGHBOUR)
        yield frame.select("sender", *(name for name in _KEPT if name in frame))


def _group(rows: pl.DataFrame, keys: tuple[str, ...]) -> pl.Series:
    """Numbers the combinations of the keys, in order of their first appearance."""
    varied = [key for key in keys if key in rows and rows[key].n_unique() > 1]
    if not varied:
        return pl.zeros(rows.height, pl.UInt32, eager=True)
    first = rows.with_row_index().select(pl.col("index").min().over(varied)).to_series().to_numpy()
    return pl.Series((np.cumsum(first == np.arange(len(first)), dtype=np.uint32) - 1)[first])


def _in_order(rows: pl.DataFrame) -> pl.DataFrame:
    goes_on = _begins("group") | (pl.col("t").diff() >= 0)
    is_sorted = rows["group"].is_sorted() and rows.select(goes_on.all()).item()
    return rows if is_sorted else rows.sort("group", "t", maintain_order=True)


def _begins(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def _numbered(names: pl.Expr) -> pl.Expr:
    """A reused id 11 becomes 11, 11/2, 11/3."""
    use = pl.int_range(1, pl.len() + 1).over(names)
    return pl.when(use == 1).then(names).otherwise(pl.format("{}/{}", names, use))


def _remark(rows: int, fault: str) -> list[str]:
    return [f"Left out {rows:,} rows that {fault}."] if rows else []
