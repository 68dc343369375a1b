"""Units other than the native ones: converting from them, and noticing them."""

import math
from dataclasses import dataclass

from drivenorm.errors import UserError


@dataclass(frozen=True)
class Unit:
    """value = stored / per_unit + zero"""

    per_unit: float = 1.0
    zero: float = 0.0
    stated: bool = False  # by the user, so there is no cause to doubt it


METRES_PER_DEGREE = 111_195.0  # of latitude, on average
FOOT_M = 0.3048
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
_SPEEDS = {"m/s": 1, "km/h": 3.6, "kph": 3.6, "mph": 1 / 0.44704, "ft/s": 1 / FOOT_M}
_ACCELERATIONS = {"m/s2": 1, "g": 1 / 9.80665, "ft/s2": 1 / FOOT_M}
_ANGLES = {"deg": 1, "degrees": 1, "°": 1, "rad": math.pi / 180}
_LENGTHS = {"m": 1, "cm": 100, "ft": 1 / FOOT_M}
PER_UNIT: dict[str, dict[str, float]] = {
    "t": _TIMES,
    "speed": _SPEEDS,
    "ax": _ACCELERATIONS,
    "ay": _ACCELERATIONS,
    "yaw": {f"{angle}/s": size for angle, size in _ANGLES.items()},
    **dict.fromkeys(("heading", "lat", "lon"), _ANGLES),
    **dict.fromkeys(("elev", "length", "width", "along", "across"), _LENGTHS),
}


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
