"""Where a BSM keeps its values. The decoder and the encoder both follow this table."""

import numpy as np

from drivenorm.bsm import FIELDS
from drivenorm.kernels.structs import Struct

BSM_ID = 20
SAFETY_EXTENSIONS_ID = 0
EVENT_BITS = 13
HARD_BRAKING_BIT = 7

COLUMNS = (*FIELDS, "sec_mark", "id", "count")
UNUSED = -1


class Field(Struct):
    """Its bits plus `low` are a code, and the code divided by `per_unit` is the value."""

    column: int  # in COLUMNS
    bits: int
    low: int
    high: int
    per_unit: int
    unavailable: int


def _field(name: str, bits: int, low: int, high: int, per_unit: int, blank: int) -> tuple[int, ...]:
    return COLUMNS.index(name), bits, low, high, per_unit, blank


def _unused(bits: int, blank: int) -> tuple[int, ...]:
    return UNUSED, bits, 0, 2**bits - 1, 1, blank


_NEVER = -1
CORE = np.array(
    [
        _field("count", 7, 0, 127, 1, _NEVER),
        _field("id", 32, 0, 2**32 - 1, 1, _NEVER),
        _field("sec_mark", 16, 0, 65_535, 1000, 65_535),
        _field("lat", 31, -900_000_000, 900_000_001, 10**7, 900_000_001),
        _field("lon", 32, -1_799_999_999, 1_800_000_001, 10**7, 1_800_000_001),
        _field("elev", 16, -4096, 61_439, 10, -4096),
        _unused(32, 2**32 - 1),  # accuracy of the position
        _unused(3, 7),  # transmission
        _field("speed", 13, 0, 8191, 50, 8191),
        _field("heading", 15, 0, 28_800, 80, 28_800),
        _unused(8, 253),  # steering angle
        _field("ax", 12, -2000, 2001, 100, 2001),
        _field("ay", 12, -2000, 2001, 100, 2001),
        _unused(8, 0),  # vertical acceleration
        _field("yaw", 16, -32_767, 32_767, 100, 32_767),  # by custom: the standard has no code
        _unused(15, 1 << 14),  # brakes
        _field("width", 10, 0, 1023, 100, 0),
        _field("length", 12, 0, 4095, 100, 0),
    ],
    Field.dtype,
)
