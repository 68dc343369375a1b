"""highD's track files, with the two files of metadata beside them if they are there."""

from pathlib import Path

import numpy as np
import polars as pl

from drivenorm.errors import UserError

NAMES = {
    "sender": ("id", "trackId"),
    "frame": ("frame",),
    "along": ("x",),
    "speed": ("xVelocity",),
    "across": ("y",),
    "ax": ("xAcceleration",),
    "length": ("width",),  # of the box on the image, whose x axis is the road
    "width": ("height",),
    "lane": ("laneId",),
    "kind": ("class",),
}
REQUIRED = ("sender", "frame", "along", "speed")
_RATES = np.array([10, 12.5, 15, 20, 24, 25, 30, 50, 60])
_USUAL_RATE = 25.0


def standardise(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Positions are of a box's upper left corner, and one carriageway drives toward lower x."""
    recording, vehicles = (_beside(path, name) for name in ("recordingMeta", "tracksMeta"))
    rate = float(recording["frameRate"][0]) if "frameRate" in recording else _frame_rate(frame)
    sign = pl.col("direction")
    length, width = (pl.col(size) if size in frame else pl.lit(0.0) for size in ("length", "width"))
    frame = frame.with_columns(
        direction=pl.when(pl.col("speed").mean().over("sender") < 0).then(-1).otherwise(1)
    ).with_columns(
        pl.col("^ax$") * sign,
        pl.col("^across$") + width / 2,
        t=pl.col("frame") / rate,
        speed=pl.col("speed").abs(),
        along=pl.when(sign > 0).then(pl.col("along") + length).otherwise(-pl.col("along")),
    )
    if {"id", "class"} <= set(vehicles.columns):
        kinds = pl.col("sender").replace_strict(vehicles["id"], vehicles["class"], default=None)
        frame = frame.with_columns(kind=kinds.str.to_lowercase())
    if "lane" in frame and {"upperLaneMarkings", "lowerLaneMarkings"} <= set(recording.columns):
        lines = ";".join(recording["upperLaneMarkings", "lowerLaneMarkings"].row(0)).split(";")
        centres = pl.Series(lines).cast(pl.Float64, strict=False).rolling_mean(2)
        lanes = range(1, len(centres) + 1)  # the first lies above the first marking
        frame = frame.with_columns(
            centre=pl.col("lane").replace_strict(lanes, centres, default=None)
        )
    return frame


def _beside(path: Path, name: str) -> pl.DataFrame:
    other = path.with_name(path.name.replace("tracks", name))
    try:
        found = other != path and other.is_file()
        return pl.read_csv(other, infer_schema=False, glob=False) if found else pl.DataFrame()
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{other}: {str(error).splitlines()[0]}") from None


def _frame_rate(frame: pl.DataFrame) -> float:
    """The usual rate that is nearest to what speeds and positions imply."""
    step = (pl.col("along").diff() / pl.col("frame").diff()).over("sender")
    implied = frame.select(pl.col("speed") / step).to_series()
    rate = implied.filter(implied.is_finite()).median()
    return float(_RATES[np.abs(_RATES - rate).argmin()]) if isinstance(rate, float) else _USUAL_RATE
