"""The user's files as tracks: one to a vehicle, in time order, with duplicate rows dropped."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from drivenorm.bsm import Batch
from drivenorm.engine.risk.measures import MIN_DISTANCE_M
from drivenorm.engine.risk.windows import MAX_GAP_S
from drivenorm.errors import UserError
from drivenorm.formats.containers import members
from drivenorm.formats.faults import Faults
from drivenorm.formats.files.source import Selection, Source
from drivenorm.formats.tables.cells import parse_names
from drivenorm.formats.tables.writer import to_frame
from drivenorm.formats.trajectories import ngsim
from drivenorm.formats.trajectories.reader import Trajectories, read_trajectories, whole
from drivenorm.names import NEIGHBOUR

BSM = "BSM"
_ROAD_KEYS = ("file", "site", "period", "direction")  # vehicles meet only where all these agree
_KEPT = ("t", "speed", "ax", "length", "lane", "along", "across", "centre", "lat", "lon", "heading")


@dataclass
class Tracks:
    dialect: str
    vehicles: pl.DataFrame  # a `vehicle`, a `class` and whether it is `wanted`, for each track
    rows: pl.DataFrame  # `track`, `road`, and those of _KEPT that the input has
    remarks: list[str] = field(default_factory=list)


def read_tracks(source: Source) -> Tracks:
    if not (found := read_trajectory_files(source)):
        if not source.can_be_read_again:  # detecting the format consumed its start
            raise UserError(
                "only NGSIM, highD and SUMO tracks can come from a pipe: save it as a file"
            )
        found = Trajectories(BSM, whole(_bsm_frames(source.batches())))
    return to_tracks(found, source.selection)


def to_tracks(found: Trajectories, selection: Selection, also: tuple[str, ...] = ()) -> Tracks:
    """`also` names further columns to keep."""
    dialect, rows = found
    kept = _usable(rows, selection)
    remarks = _remark(rows.height - kept.height, "lack a time, a speed or a position")

    runs = _runs(kept, dialect)
    numbers = {key: np.repeat(runs[key].to_numpy(), runs["rows"]) for key in ("road", "group")}
    rows = kept.select(name for name in _KEPT + also if name in kept).rechunk()
    rows = _in_order(rows.with_columns(**numbers))
    rows = rows.filter(_begins("group") | _begins("t"))
    remarks += _remark(kept.height - rows.height, "are duplicates")

    begins = _begins("group") | ((pl.col("t").diff() > MAX_GAP_S) & (dialect != BSM))
    named = runs.unique("group", keep="first").sort("group")
    vehicles = named[rows.select(pl.col("group").filter(begins)).to_series()]
    kinds = pl.col("kind").replace(ngsim.CLASSES if dialect == "NGSIM" else {})
    wanted = pl.col("sender").is_in(chosen) if (chosen := selection.vehicles) else True
    vehicles = vehicles.select(
        _numbered(pl.col("sender")).alias("vehicle"), kinds.alias("class"), wanted=wanted
    )
    if not vehicles["wanted"].any():
        raise UserError("no track matches --vehicle")
    rows = rows.with_columns(track=begins.cum_sum().cast(pl.Int32) - 1).drop("group")
    if dialect != BSM:
        rows = _fill_blanks(rows, remarks)
    if dialect == "NGSIM":
        rows = _face_forward(rows)
    return Tracks(dialect, vehicles, rows.rechunk(), remarks)


def _usable(rows: pl.DataFrame, selection: Selection) -> pl.DataFrame:
    """Vehicles that --vehicle leaves out are kept here, as neighbours of the selected ones."""
    numbers = pl.col(pl.Float64)
    not_finite = rows.select(~numbers.is_finite().all()).row(0, named=True)
    rows = rows.with_columns(
        pl.when(pl.col(n).is_finite()).then(n) for n in not_finite if not_finite[n]
    )
    usable = (pl.col("speed") >= 0) & pl.all_horizontal(pl.col("^(t|along)$").is_not_null())
    rows = rows.filter(usable, pl.col("t").is_between(selection.start, selection.end, "left"))
    if rows.is_empty():
        raise UserError("no row that was selected has a time and a speed")
    return rows


def _fill_blanks(rows: pl.DataFrame, remarks: list[str]) -> pl.DataFrame:
    """Fill blanks from the same track. Drop tracks with no lane: they cannot be neighbours."""
    if "length" in rows and (rows["length"] <= 0).any():
        rows = rows.with_columns(pl.when(pl.col("length") > 0).then("length"))
    with_blanks = [
        name for name in ("lane", "across", "length") if name in rows and rows[name].has_nulls()
    ]
    if not with_blanks:
        return rows
    filled = rows.with_columns(pl.col(with_blanks).forward_fill().backward_fill().over("track"))
    placed = filled.drop_nulls([name for name in ("lane", "across") if name in rows][:1])
    remarks += _remark(rows.height - placed.height, "are of tracks with no lane")
    return placed


def _face_forward(rows: pl.DataFrame) -> pl.DataFrame:
    """Make `along` grow with travel: on NGSIM's streets, one direction has Local_Y falling."""
    ends = pl.last("along") - pl.first("along")
    travel = rows.group_by("track").agg(pl.first("road"), metres=ends)
    roads = travel.group_by("road").agg(pl.sum("metres"))
    against = roads.filter(pl.col("metres") < -MIN_DISTANCE_M)["road"]
    if against.is_empty():
        return rows
    along = pl.col("along")
    return rows.with_columns(
        along=pl.when(pl.col("road").is_in(against.to_list())).then(-along).otherwise(along)
    )


def read_trajectory_files(source: Source) -> Trajectories | None:
    """None if the files are in no dialect of trajectories, and so may be BSMs."""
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
            raise UserError(f"{member.name} is not {found[0].dialect}, unlike the files before it")
        elif member.named:
            break
    if not found:
        return None
    if len(dialects := sorted({each.dialect for each in found})) > 1:
        raise UserError(f"{' and '.join(dialects)} files cannot be studied together")
    parts = (each.rows.with_columns(file=number) for number, each in enumerate(found))
    return Trajectories(dialects[0], whole(parts))


def _bsm_frames(batches: Iterator[Batch]) -> Iterator[pl.DataFrame]:
    for batch in batches:
        frame = to_frame(batch).filter(pl.col("sender") != NEIGHBOUR)
        yield frame.select("sender", *(name for name in _KEPT if name in frame))


def _runs(rows: pl.DataFrame, dialect: str) -> pl.DataFrame:
    """Each run of rows of one vehicle on one road, numbered by `road` and by vehicle (`group`)."""
    given = [key for key in ("sender", "identity", *_ROAD_KEYS) if key in rows]
    firsts = rows.select(pl.arg_where(pl.any_horizontal(map(_begins, given)))).to_series()
    runs = rows.select(pl.col(*given, "^kind$").gather(firsts)).with_row_index("run")
    runs = runs.with_columns(
        parse_names(runs["sender"]),
        *(
            pl.lit(None, pl.String).alias(key)
            for key in ("kind", "identity", *_ROAD_KEYS)
            if key not in runs
        ),
        rows=np.diff(firsts.to_numpy(), append=rows.height),
    )

    keys = pl.col("identity", *_ROAD_KEYS)
    runs = runs.with_columns(keys.forward_fill().backward_fill().over("sender"))
    runs = runs.with_columns(parse_names(runs["kind"]).replace("", None))
    if dialect == "NGSIM":
        runs = runs.with_columns(pl.col("site").str.strip_chars().str.to_lowercase())

    def number(*keys: str) -> pl.Expr:
        return pl.col("run").min().over(keys).rank("dense") - 1

    # SUMO's vehicles go from road to road. In video data, each road numbers its vehicles anew.
    road_keys = ("file",) if dialect == "SUMO" else _ROAD_KEYS
    return runs.with_columns(
        road=number(*_ROAD_KEYS), group=number("sender", "identity", *road_keys)
    )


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
