"""Which column of a table holds which field."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from drivenorm.errors import UserError

SPMD_HEADER = (  # noqa: SIM905 - nineteen lines would be harder to read
    "RxDevice FileId TxDevice Gentime TxRandom MsgCount DSecond Latitude Longitude Elevation "
    "Speed Heading Ax Ay Az Yawrate PathCount RadiusOfCurve Confidence"
).split()
TEXT_FIELDS = ("sender", "transmitter", "id", "driver")

# By field, the names that it goes by, best first: the paper's, SPMD's, and the native BSM's.
_NAMES = {
    "sender": ("devid", "rxdevice", "sender"),
    "transmitter": ("txdevice",),
    "id": ("txrandom", "id"),
    "driver": ("driver",),
    "t": ("epocht", "gentime", "t"),
    "speed": ("speed",),
    "heading": ("heading",),
    "ax": ("ax",),
    "ay": ("ay",),
    "yaw": ("yawrate", "yaw"),
    "lat": ("latitude", "lat"),
    "lon": ("longitude", "lon"),
    "elev": ("elevation", "elev"),
    "length": ("length",),
    "width": ("width",),
}


@dataclass(frozen=True)
class Unit:
    """value = stored / per_unit + zero"""

    per_unit: float = 1.0
    zero: float = 0.0


_GENTIME = Unit(1e6, 1_072_915_200)  # microseconds since 2004-01-01 UTC


@dataclass(frozen=True)
class Column:
    index: int
    unit: Unit


def match_columns(
    header: Sequence[str], known: Mapping[str, Sequence[str]] = _NAMES
) -> dict[str, Column] | None:
    """The fields that a header names, or None if it lacks the vehicle or the time."""
    keys = [re.sub(r"[\s_.-]", "", name).casefold() for name in header]
    found = {
        field: present[0]
        for field, names in known.items()
        if (present := [name for name in names if name in keys])
    }
    if not {"sender", "t"} <= found.keys():
        return None
    for key in found.values():
        if keys.count(key) > 1:
            raise UserError(f"two columns are named {header[keys.index(key)]!r}")
    return {
        field: Column(keys.index(key), _GENTIME if key == "gentime" else Unit())
        for field, key in found.items()
    }
