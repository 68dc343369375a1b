"""Detects a table in other units than the native ones, by comparing columns with each other."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from drivenorm.bsm import YEAR_2100
from drivenorm.errors import UserError
from drivenorm.formats.tables.columns import Column
from drivenorm.formats.units import METRES_PER_DEGREE, PER_UNIT

_STEP = 10  # rows
_SHORTEST_STEP_S = 2e-5  # shorter steps suggest that times count days, where this is 1.7 s
_MIN_PAIRS, _MIN_CORRELATION = 100, 0.8
_TOLERANCE = 0.08  # narrow, since a sensor's gain can be off without being in another unit


def check_units(frame: pl.DataFrame, columns: Mapping[str, Column]) -> None:
    """`frame` is the start of a table, in what are taken to be native units."""
    unstated = {field for field, column in columns.items() if not column.unit.stated}
    if frame.height and (first := frame["t"].to_numpy().min()) > YEAR_2100:
        fitting = (unit for unit in ("ms", "us", "ns") if first / PER_UNIT["t"][unit] < YEAR_2100)
        raise _mismatch({"t": next(fitting, "ns")}, "the times lie past the year 2100")
    steps = frame["t"].diff().abs()
    if (steps.is_between(1e-7, _SHORTEST_STEP_S) & (frame["t"] < 1e5)).sum() > frame.height / 2:
        raise UserError(
            "the times seem to count days, as a spreadsheet does: save them as ISO 8601 or seconds"
        )
    if not {"speed", "sender"} <= set(frame.columns):
        return

    def change(values: pl.Expr) -> pl.Expr:
        elapsed = pl.col("t").diff(_STEP).over("sender")
        return pl.when(elapsed.is_between(0.4, 12)).then(
            values.diff(_STEP).over("sender") / elapsed
        )

    def ratio(field: str, estimate: pl.Expr, largest: float) -> float | None:
        """The ratio of a field to an estimate from other columns; None unless they correlate."""
        if not set(estimate.meta.root_names()) | {field} <= set(frame.columns):
            return None
        mean = pl.col(field).rolling_mean(_STEP).over("sender")
        pairs = frame.select(a=mean, b=estimate).filter(
            pl.col("b").abs() < largest, pl.col("a").is_finite()
        )
        a, b = pairs.to_numpy().T
        if (
            len(a) < _MIN_PAIRS
            or not (a.std() and b.std())
            or np.corrcoef(a, b)[0, 1] < _MIN_CORRELATION
        ):
            return None
        return float(a.std() / b.std())

    north, east = change(pl.col("lat")), change(pl.col("lon")) * pl.col("lat").radians().cos()
    by_position = ratio("speed", (north**2 + east**2).sqrt() * METRES_PER_DEGREE, 80)
    by_speed = ratio("ax", change(pl.col("speed")), 40)
    by_heading = ratio("yaw", change(pl.col("heading")), 60)

    speeds = PER_UNIT["speed"] if "speed" in unstated else {"m/s": 1}
    if by_position:
        speeds = {unit: size for unit, size in speeds.items() if _near(by_position, size)} or {
            "m/s": 1
        }
    accelerations = PER_UNIT["ax"] if "ax" in unstated else {"m/s2": 1}
    for speed, per_speed in speeds.items():
        for ax, per_ax in accelerations.items():
            if by_speed and _near(by_speed, per_ax / per_speed) and not _near(by_speed, 1):
                units = {"speed": speed} if per_speed != 1 else {}
                units |= {"ax": ax, "ay": ax} if per_ax != 1 else {}
                raise _mismatch(units, "the acceleration does not match the change of speed")
    if "m/s" not in speeds:
        raise _mismatch({"speed": next(iter(speeds))}, "the speed does not match the positions")
    if "yaw" in unstated and by_heading and _near(by_heading, PER_UNIT["yaw"]["rad/s"]):
        raise _mismatch({"yaw": "rad/s"}, "the yaw rate does not match the change of heading")
    if "speed" in unstated and frame["speed"].is_between(70, 160).sum() > frame.height / 5:
        raise _mismatch({"speed": "km/h"}, "many speeds are above 70 m/s")


def _near(ratio: float, expected: float) -> bool:
    return abs(ratio / expected - 1) <= _TOLERANCE


def _mismatch(units: Mapping[str, str], why: str) -> UserError:
    setting = ", ".join(f"{field}: {unit}" for field, unit in units.items())
    return UserError(
        f"{why}, so the units seem to differ; state them, as in --set 'units={{{setting}}}'"
    )
