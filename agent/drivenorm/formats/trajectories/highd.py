"""highD's track files, with the two files of metadata beside them if they are there."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from drivenorm.formats.tables.small import read_small_table
from drivenorm.settings import Reading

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
_RECORDING = {
    "rate": ("frameRate",),
    "upper": ("upperLaneMarkings",),
    "lower": ("lowerLaneMarkings",),
}
_VEHICLES = {"sender": ("id",), "kind": ("class",)}
_TEXTS = ("sender", "kind", "upper", "lower")
_RATES = np.array([10, 12.5, 15, 20, 24, 25, 30, 50, 60])
_USUAL_RATE = 25.0


def standardise(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Positions are of a box's upper left corner, and one carriageway drives toward lower x."""
    recording = _beside(path, "recordingMeta", _RECORDING).head(1)
    vehicles = _beside(path, "tracksMeta", _VEHICLES)
    stated = recording["rate"].fill_null(0)[0] if "rate" in recording else 0
    rate = stated if stated > 0 else _frame_rate(frame)
    if "width" not in frame:  # so the middle of the vehicle is unknown
        frame = frame.drop("across", strict=False)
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
    if "kind" in vehicles:
        kinds = dict(vehicles.select("sender", pl.col("kind").str.to_lowercase()).rows())
        frame = frame.with_columns(kind=pl.col("sender").replace_strict(kinds, default=None))
    markings = recording.select("^(upper|lower)$").drop_nulls()
    if "lane" in frame and markings.shape == (1, 2):
        lines = ";".join(markings["upper", "lower"].row(0)).split(";")
        centres = pl.Series(lines).cast(pl.Float64, strict=False).rolling_mean(2)
        lanes = range(1, len(centres) + 1)  # the first lies above the first marking
        frame = frame.with_columns(
            centre=pl.col("lane").replace_strict(lanes, centres, default=None)
        )
    return frame


def _beside(path: Path, name: str, columns: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    other = path.with_name(path.name.replace("tracks", name))
    found = other != path and other.is_file()
    return read_small_table(other, columns, (), Reading(), _TEXTS) if found else pl.DataFrame()


def _frame_rate(frame: pl.DataFrame) -> float:
    """The common frame rate nearest to the one that speeds and positions imply."""
    step = (pl.col("along").diff() / pl.col("frame").diff()).over("sender")
    implied = frame.select(pl.col("speed") / step).to_series()
    rate = implied.filter(implied.is_finite()).median()
    return float(_RATES[np.abs(_RATES - rate).argmin()]) if isinstance(rate, float) else _USUAL_RATE
