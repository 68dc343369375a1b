"""The units that input may come in, and how they convert to the native ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from drivenorm.bsm import FIELD_SPECS
from drivenorm.errors import UserError
from drivenorm.physics import MPH, G


@dataclass(frozen=True)
class Unit:
    """value = stored / per_unit + zero"""

    per_unit: float = 1.0
    zero: float = 0.0
    stated: bool = False  # the user named it, so it is not checked against the data


FOOT_M = 0.3048
ITS_EPOCH = 1_072_915_200  # 2004-01-01 UTC, from which SPMD and IEEE 1609.2 count time
_TIMES = {
    "s": 1,
    "sec": 1,
    "seconds": 1,
    "utc": 1,
    "ms": 1e3,
    "milliseconds": 1e3,
    "us": 1e6,
    "ns": 1e9,
}
_SPEEDS = {"m/s": 1, "km/h": 3.6, "kph": 3.6, "mph": 1 / MPH, "ft/s": 1 / FOOT_M}
_ACCELERATIONS = {"m/s2": 1, "g": 1 / G, "ft/s2": 1 / FOOT_M}
_ANGLES = {"deg": 1, "degrees": 1, "°": 1, "rad": math.pi / 180}
_LENGTHS = {"m": 1, "cm": 100, "ft": 1 / FOOT_M}
_BY_NATIVE_UNIT: dict[str, Mapping[str, float]] = {
    "s": _TIMES,
    "m/s": _SPEEDS,
    "m/s2": _ACCELERATIONS,
    "deg": _ANGLES,
    "deg/s": {f"{angle}/s": size for angle, size in _ANGLES.items()},
    "m": _LENGTHS,
}
# For each field, the units that it may come in, and how many of each make one native unit.
PER_UNIT = {name: _BY_NATIVE_UNIT[spec.unit] for name, spec in FIELD_SPECS.items() if spec.unit}
PER_UNIT |= {"along": _LENGTHS, "across": _LENGTHS}  # positions in files of trajectories


def unit_named(name: str, field: str, zero: float = 0.0) -> Unit:
    known = PER_UNIT.get(field, {})
    key = (
        name.casefold()
        .replace(" ", "")
        .replace("²", "2")
        .replace("^", "")
        .replace("degree/", "deg/")
    )
    if key not in known:
        raise UserError(f"the unit of {field} can be {', '.join(known) or 'none'}, not {name!r}")
    return Unit(known[key], zero, stated=True)
