"""The table of the five measures: computed from cases or read from a file, then scaled."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from drivenorm.engine.conflict.tracks import CAR_LENGTH
from drivenorm.engine.risk.features import Scaling
from drivenorm.engine.risk.measures import MEASURES, MIN_DISTANCE_M, RATE, Signals, measure
from drivenorm.errors import UserError
from drivenorm.formats.tables.dialect import NoBsmsError
from drivenorm.formats.tables.small import read_small_table
from drivenorm.formats.trajectories import ngsim, sumo
from drivenorm.kernels.structs import Floats
from drivenorm.settings import Reading
from drivenorm.study.cases import Cases
from drivenorm.study.frames import despike, smooth
from drivenorm.study.lanes import Lanes, find_lanes
from drivenorm.study.neighbours import (
    NO_LEADER,
    Closing,
    closing_rates,
    leaders_by_position,
    leaders_in_lanes,
)
from drivenorm.study.tracks import BSM, Tracks

_STANDING = f"it moved less than {MIN_DISTANCE_M:g} m"
_DIGITS = 8  # so that rounding error cannot give a constant measure a range
_NAMES = {"sender": ("vehicle",), "start": ("start",), "kind": ("class",)} | {
    name: (name,) for name in MEASURES
}


def measures_of(cases: Cases, smooth_s: float = 0.0) -> pl.DataFrame:
    """`vehicle`, MOR1 to MOR5, `class`, `start` and `why_empty`."""
    tracks = cases.tracks
    frames, spikes = despike(cases.frames)
    if spikes:
        tracks.remarks.append(f"Replaced {spikes:,} single-frame spikes by interpolation.")
    frames = smooth(frames, smooth_s) if smooth_s else frames
    lanes = find_lanes(frames, ngsim.LANE_WIDTH_M if tracks.dialect == "NGSIM" else None)
    closing = _closing(tracks, frames, lanes)
    signals = Signals(
        frames["speed"].to_numpy(writable=True),
        _travelled(frames),
        closing.on_leader,
        closing.of_follower,
        lanes.offset if lanes else np.full(frames.height, np.nan),
        lanes.changes if lanes else np.zeros(frames.height, bool),
    )
    values = measure(signals, cases.spans).round(_DIGITS)
    unknown = ["mor4", "mor5"] if not lanes else ["mor5"] if "along" not in frames else []
    values[:, list(map(MEASURES.index, unknown))] = np.nan
    table = pl.from_numpy(values, MEASURES, orient="row").fill_nan(None).hstack(cases.table)
    why = _why_empty(tracks.dialect, frames, lanes is not None)
    return table.select("vehicle", *MEASURES, "class", "start", why_empty=why)


def _closing(tracks: Tracks, frames: pl.DataFrame, lanes: Lanes | None) -> Closing:
    if tracks.dialect == BSM:
        leaders, has_neighbour = leaders_by_position(frames)
        closing = closing_rates(frames, leaders)
        closing.on_leader[~has_neighbour] = np.nan  # the road is empty, or nobody else sends BSMs
    elif lanes and "along" in frames:
        leaders = leaders_in_lanes(frames, lanes.lane)
        if "heading" in frames:  # the leader may be on the next road already
            further, alone = leaders_by_position(frames)[0], leaders.leader == NO_LEADER
            leaders.leader[alone], leaders.gap[alone] = further.leader[alone], further.gap[alone]
        closing = closing_rates(frames, leaders)
    else:
        unknown = np.full(frames.height, np.nan)
        return Closing(unknown, unknown, impossible=0)
    if tracks.dialect == "SUMO":
        tracks.remarks.append(
            f"SUMO gives no lengths: vehicles are taken as {sumo.LENGTH_M:g} m long."
        )
        if "heading" not in frames:
            tracks.remarks.append("Without x, y and angle, a leader on the next edge is not seen.")
    elif "length" not in frames:
        tracks.remarks.append(
            f"The input has no lengths: vehicles are taken as {CAR_LENGTH} m long."
        )
    if lanes and "lane" not in frames:
        tracks.remarks.append("The input has no lanes: they are taken as 12 ft strips of Local_X.")
    if closing.impossible:
        tracks.remarks.append(
            f"Left out {closing.impossible:,} impossible gaps, and 2 s on either side of each."
        )
    return closing


def _travelled(frames: pl.DataFrame) -> Floats:
    by_speed = (pl.col("speed") + pl.col("speed").shift()) / (2 * RATE)
    on_one_road = pl.col("road") == pl.col("road").shift()
    by_place = pl.when(on_one_road).then(pl.col("along").diff()) if "along" in frames else None
    metres = pl.when("begins").then(0.0).otherwise(pl.coalesce(by_place, by_speed))
    return frames.select(metres).to_series().to_numpy(writable=True)


def _why_empty(dialect: str, frames: pl.DataFrame, has_lanes: bool) -> pl.Expr:
    why = dict.fromkeys(MEASURES, "the input gives no lanes")
    if dialect == BSM:
        why["mor1"] = "no other vehicle's position is known nearby"
    elif has_lanes:
        placed = "along" in frames
        why["mor1"] = why["mor5"] = (
            "every gap is impossible or lies at a spike" if placed else "the input has no positions"
        )
        why["mor2"] = "the lane's centre, or the offset from it, is unknown"

    def note(name: str) -> pl.Expr:
        stands = pl.col("mor3").is_null() & (name in ("mor2", "mor3", "mor4"))
        text = pl.when(stands).then(pl.lit(_STANDING)).otherwise(pl.lit(why[name]))
        return pl.when(pl.col(name).is_null()).then(f"{name}: " + text)

    return pl.concat_str(map(note, MEASURES), separator="; ", ignore_nulls=True).replace("", None)


@dataclass(frozen=True)
class ScaledMeasures:
    rows: pl.DataFrame  # those that have every measure in `names`, with their `row` in the table
    names: list[str]
    values: Floats
    remarks: list[str]


def read_measures(path: Path) -> pl.DataFrame | None:
    """Read the output of `study measures`; None if the file is something else."""
    if not path.is_file():
        return None
    try:
        table = read_small_table(path, _NAMES, ("sender", "mor3"), Reading(), ("sender", "kind"))
    except NoBsmsError:
        return None
    return table.drop("line").rename({"sender": "vehicle", "kind": "class"}, strict=False)


def scale(table: pl.DataFrame) -> ScaledMeasures:
    """Min-max scale the measures. Drop any that most rows lack, then the incomplete rows."""
    given = [name for name in MEASURES if name in table]
    table = table.with_columns(pl.when(pl.col(name).is_finite()).then(name) for name in given)
    names = [name for name in given if table[name].null_count() <= table.height / 2]
    rows = table.with_row_index("row").drop_nulls(names)
    if not names or rows.is_empty():
        raise UserError("most measures are empty; 'drivenorm study measures' says why")
    remarks = [
        f"{name} is mostly empty, so it is not used." for name in MEASURES if name not in names
    ]
    remarks += [
        f"{name} is constant, and counts as 0." for name in names if rows[name].n_unique() < 2
    ]
    if lacking := table.height - rows.height:
        remarks.append(f"Left out {lacking:,} rows with an empty measure.")
    values = rows[names].to_numpy()
    return ScaledMeasures(rows, names, Scaling.of(values).apply(values), remarks)
