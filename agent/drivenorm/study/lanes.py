"""Which lane each frame is in, how far from its centre, and where the lane changes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from drivenorm.kernels.structs import Floats, Indices, Mask
from drivenorm.study.frames import breaks_in

_MIN_STAY = 10  # frames in a new lane, before that is a lane change
_CLEAR_OF_LINE_M = 0.3
# A lane's centre is the median position of its vehicles, if it has this many. More are needed
# where the lane width gives a nominal centre to fall back on.
_MIN_VEHICLES_WITH_WIDTH = 20
_MIN_VEHICLES = 3


class Lanes(NamedTuple):
    lane: Indices
    changes: Mask
    offset: Floats


def find_lanes(frames: pl.DataFrame, width: float | None) -> Lanes | None:
    """Give `width` if the lanes are equally wide, and numbered from 1 at `across` = 0."""
    if "lane" in frames:
        stated = frames["lane"].to_numpy().astype(np.int64)
        lane, changes = _debounce(frames, stated, np.ones(frames.height, bool))
    elif width and "across" in frames:
        strip, into = np.divmod(frames["across"].to_numpy(), width)
        clear = np.minimum(into, width - into) > _CLEAR_OF_LINE_M
        lane, changes = _debounce(frames, strip.astype(np.int64) + 1, clear)
    else:
        return None
    if "across" not in frames:
        return Lanes(lane, changes, np.full(frames.height, np.nan))
    centres = frames["centre"].to_numpy() if "centre" in frames else _centres(frames, lane, width)
    return Lanes(lane, changes, frames["across"].to_numpy() - centres)


def _debounce(frames: pl.DataFrame, lane: Indices, clear: Mask) -> tuple[Indices, Mask]:
    """Ignore a visit to another lane that is brief, or never gets clear of the lane line."""
    enters = breaks_in(frames)
    starts = np.flatnonzero(enters | _differs(lane))
    lengths = np.diff(starts, append=len(lane))
    counts = enters[starts] | ((lengths >= _MIN_STAY) & np.logical_or.reduceat(clear, starts))
    debounced = np.repeat(lane[np.maximum.accumulate(starts * counts)], lengths)
    return debounced, _differs(debounced) & ~enters


def _centres(frames: pl.DataFrame, lane: Indices, width: float | None) -> Floats:
    """Prefer the traffic's median position, since real lanes seldom lie at nominal centres."""
    track, road = frames["track"].to_numpy(), frames["road"].to_numpy()
    starts = np.flatnonzero(_differs(track) | _differs(lane))
    across = frames["across"].fill_null(0).to_numpy()
    known = np.add.reduceat(frames["across"].is_not_null().to_numpy(), starts, dtype=np.int64)
    columns = {"track": track[starts], "road": road[starts], "lane": lane[starts], "known": known}
    stays = pl.DataFrame(columns | {"total": np.add.reduceat(across, starts)})
    own = ("road", "lane", "track")
    by_vehicle = (pl.sum("total").over(own) / pl.sum("known").over(own)).fill_nan(None)
    votes = pl.when(pl.struct(own).is_first_distinct()).then(by_vehicle)
    stays = stays.with_columns(vote=votes)
    enough = pl.count("vote").over("road", "lane") >= (
        _MIN_VEHICLES_WITH_WIDTH if width else _MIN_VEHICLES
    )
    nominal = (pl.col("lane") - 0.5) * width if width else None
    centre = pl.when(enough).then(pl.median("vote").over("road", "lane")).otherwise(nominal)
    return np.repeat(stays.select(centre).to_series().to_numpy(), np.diff(starts, append=len(lane)))


def _differs(values: Indices) -> Mask:
    return np.append(True, values[1:] != values[:-1])
