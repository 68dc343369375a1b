"""Detects a table in other units than the native ones, by comparing columns with each other."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from drivenorm.bsm import FIELD_SPECS, YEAR_2100
from drivenorm.errors import UserError
from drivenorm.formats.tables.columns import Column
from drivenorm.formats.units import PER_UNIT
from drivenorm.kernels.structs import Floats
from drivenorm.physics import METRES_PER_DEGREE

_SHORTEST_STEP_S = 2e-5  # shorter steps suggest that times count days, where this is 1.7 s
_STRETCH_S = 2.0  # long enough to outlast a sensor's lag and a speed that is updated once a second
_LONGEST_STEP_S = 1.5
_MIN_EVIDENCE = 15  # independent observations: more than one stop or one crash can supply
_SCATTER = 1.4  # a stretch agrees with the median if it is within this factor
_TOLERANCE = 1.15  # how far the median may be from a unit's factor
_GAIN = 1.9  # a real accelerometer can be off by this factor without being in another unit
# Below these, in m/s, m/s² and deg/s, a ratio is mostly noise.
_LEAST_SPEED, _LEAST_ACCELERATION, _LEAST_YAW = 3.0, 0.4, 1.0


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

    rates = _stretches(frame)
    speeds = PER_UNIT["speed"] if "speed" in unstated else {"m/s": 1}
    travelled = np.hypot(rates["north"], rates["east"]) * METRES_PER_DEGREE
    if by_position := _factor(rates["speed"], travelled, _LEAST_SPEED):
        speed = _nearest(by_position, speeds) or "m/s"
        speeds = {speed: speeds[speed]}
    accelerations = PER_UNIT["ax"] if "ax" in unstated else {"m/s2": 1}
    if units := _units_by_acceleration(rates, speeds, accelerations):
        raise _mismatch(units, "the acceleration does not match the change of speed")
    if "m/s" not in speeds:
        raise _mismatch({"speed": next(iter(speeds))}, "the speed does not match the positions")
    by_heading = _factor(rates["yaw"], rates["turned"], _LEAST_YAW)
    if "yaw" in unstated and by_heading and _nearest(by_heading, PER_UNIT["yaw"]) == "rad/s":
        raise _mismatch({"yaw": "rad/s"}, "the yaw rate does not match the change of heading")
    fast = frame["speed"].filter(frame["speed"].is_between(70, 160))
    # A stuck sensor's reading is one piece of evidence, however often it is repeated.
    if "speed" in unstated and len(fast) > frame.height / 5 and fast.n_unique() >= _MIN_EVIDENCE:
        raise _mismatch({"speed": "km/h"}, "many speeds are above 70 m/s")


def hint_on_sizes(frame: pl.DataFrame) -> str | None:
    """Some logs leave sizes in J2735's centimetres. Their motion can be judged all the same."""
    sizes = [field for field in ("length", "width") if field in frame]
    for field in sizes:
        given, most = frame[field].filter(frame[field] > 0), FIELD_SPECS[field].high
        if given.is_between(most, 100 * most, "right").sum() > len(given) / 2:
            setting = _setting(dict.fromkeys(sizes, "cm"))
            return f"the sizes seem to be in centimetres; to use them, pass {setting}"
    return None


def _stretches(frame: pl.DataFrame) -> dict[str, Floats]:
    """Means and rates of change over stretches of time, which are disjoint to be independent."""
    absent = {"lat", "lon", "heading", "ax", "yaw"} - set(frame.columns)
    rows = frame.with_columns(pl.lit(None, pl.Float64).alias(field) for field in absent)
    rows = rows.unique(["sender", "t"], keep="first").sort("sender", "t")

    def mean(field: str) -> pl.Expr:
        return pl.col(field).rolling_mean(2).alias(field)

    steps = rows.select(
        "sender",
        mean("speed"),
        mean("ax"),
        mean("yaw"),
        stretch=pl.col("t") // _STRETCH_S,
        elapsed=pl.col("t").diff().over("sender"),
        north=pl.col("lat").diff(),
        east=pl.col("lon").diff() * pl.col("lat").radians().cos(),
        gained=pl.col("speed").diff(),
        turned=(pl.col("heading").diff() + 180) % 360 - 180,
    ).filter(pl.col("elapsed") <= _LONGEST_STEP_S)
    stretches = (
        steps.with_columns(pl.col("speed", "ax", "yaw") * pl.col("elapsed"))
        .fill_null(np.nan)
        .group_by("sender", "stretch")
        .sum()
        .filter(pl.col("elapsed") > _STRETCH_S / 2)
        .select(pl.exclude("sender", "stretch") / pl.col("elapsed"))
    )
    return {name: stretches[name].to_numpy() for name in stretches.columns}


def _units_by_acceleration(
    rates: Mapping[str, Floats], speeds: Mapping[str, float], accelerations: Mapping[str, float]
) -> dict[str, str]:
    """The other units, if any, in which `ax` best matches the change of speed."""
    fits = []
    for speed, per_speed in speeds.items():
        gained = rates["gained"] / per_speed
        steady = rates["ax"][(np.abs(gained) < _LEAST_ACCELERATION) & np.isfinite(rates["ax"])]
        tilt = np.median(steady) if len(steady) else 0  # a tilted sensor reads part of gravity
        factor = _factor(rates["ax"] - tilt, gained, _LEAST_ACCELERATION)
        if not factor or not (ax := _nearest(factor, accelerations)):
            continue
        # Two other units can nearly cancel. Only positions can tell that from a sensor's gain.
        if "m/s" not in speeds or _apart(factor, per_speed) > _GAIN:
            fits.append((_apart(factor, accelerations[ax]), speed, ax))
    if not fits:
        return {}
    _, speed, ax = min(fits, key=lambda fit: fit[0])
    units = {"speed": speed} if speed != "m/s" else {}
    return units | ({"ax": ax, "ay": ax} if ax != "m/s2" else {})


def _factor(values: Floats, estimates: Floats, least: float) -> float | None:
    """The ratio that most stretches agree on. A unit holds throughout, unlike a crash or a skid."""
    telling = np.isfinite(values) & np.isfinite(estimates) & (np.abs(estimates) >= least)
    ratios = values[telling] / estimates[telling]
    if len(ratios) < _MIN_EVIDENCE:
        return None
    median = float(np.median(ratios))
    agreeing = ((ratios > median / _SCATTER) & (ratios < median * _SCATTER)).sum()
    return median if agreeing >= _MIN_EVIDENCE and agreeing > len(ratios) / 2 else None


def _nearest(factor: float, sizes: Mapping[str, float]) -> str | None:
    unit = min(sizes, key=lambda name: _apart(factor, sizes[name]))
    return unit if _apart(factor, sizes[unit]) <= _TOLERANCE else None


def _apart(one: float, other: float) -> float:
    return max(one / other, other / one)


def _mismatch(units: Mapping[str, str], why: str) -> UserError:
    return UserError(f"{why}, so the units seem to differ; state them, as in {_setting(units)}")


def _setting(units: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{field}: {unit}" for field, unit in units.items())
    return f"--set 'units={{{pairs}}}'"
