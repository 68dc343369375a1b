"""The five measures of each case, and why any of them is empty."""

import numpy as np
import polars as pl

from drivenorm.engine.risk.measures import LEAST_DISTANCE_M, MEASURES, RATE, Signals, measure
from drivenorm.formats.trajectories import ngsim, sumo
from drivenorm.kernels.structs import Floats
from drivenorm.study.cases import Cases
from drivenorm.study.lanes import Lanes, find_lanes
from drivenorm.study.neighbours import (
    NOBODY,
    USUAL_LENGTH_M,
    Closing,
    closing_rates,
    pairs_in_lanes,
    pairs_on_earth,
)
from drivenorm.study.repairs import mend, smooth
from drivenorm.study.tracks import BSM, Tracks

_STANDING = f"it moved less than {LEAST_DISTANCE_M:g} m"
_DIGITS = 8  # so that rounding error cannot give a constant measure a range


def measures_of(cases: Cases, smooth_s: float = 0.0) -> pl.DataFrame:
    """`vehicle`, MOR1 to MOR5, `class`, `start` and `why_empty`."""
    tracks = cases.tracks
    frames, mended = mend(cases.frames)
    if mended:
        tracks.remarks.append(f"Mended {mended:,} wild values, each of a single frame.")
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
        pairs, in_company = pairs_on_earth(frames)
        closing = closing_rates(frames, pairs)
        closing.on_leader[~in_company] = np.nan  # an empty road, or one of vehicles with no unit
    elif lanes and "along" in frames:
        pairs = pairs_in_lanes(frames, lanes.lane)
        if "heading" in frames:  # the leader may be on the next road already
            further, alone = pairs_on_earth(frames)[0], pairs.leader == NOBODY
            pairs.leader[alone], pairs.gap[alone] = further.leader[alone], further.gap[alone]
        closing = closing_rates(frames, pairs)
    else:
        unknown = np.full(frames.height, np.nan)
        return Closing(unknown, unknown, impossible=0)
    if tracks.dialect == "SUMO":
        tracks.remarks.append(f"SUMO gives no lengths: gaps take each as {sumo.LENGTH_M:g} m.")
        if "heading" not in frames:
            tracks.remarks.append("Without x, y and angle, a leader on the next edge is not seen.")
    elif "length" not in frames:
        tracks.remarks.append(f"The input has no lengths: gaps take each as {USUAL_LENGTH_M} m.")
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
            "every gap is doubted" if placed else "the input has no positions"
        )
        why["mor2"] = "the lane's centre, or the offset from it, is unknown"

    def note(name: str) -> pl.Expr:
        stands = pl.col("mor3").is_null() & (name in ("mor2", "mor3", "mor4"))
        text = pl.when(stands).then(pl.lit(_STANDING)).otherwise(pl.lit(why[name]))
        return pl.when(pl.col(name).is_null()).then(f"{name}: " + text)

    return pl.concat_str(map(note, MEASURES), separator="; ", ignore_nulls=True).replace("", None)
