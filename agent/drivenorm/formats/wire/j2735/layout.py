"""The bit layout of a BSM in UPER. The decoder and the encoder both follow this table."""

import numpy as np

from drivenorm.bsm import FIELD_SPECS, FIELDS
from drivenorm.kernels.structs import Struct

BSM_ID = 20
SAFETY_EXTENSIONS_ID, LAST_PART_TWO_ID = 0, 2
EVENT_BITS = 13
HARD_BRAKING_BIT = 7
# The transmission's states, by code. The codes after these are reserved or unavailable.
GEARS = ("neutral", "park", "forwardGears", "reverseGears")
FORWARD_GEAR, REVERSE_GEAR = GEARS.index("forwardGears"), GEARS.index("reverseGears")

COLUMNS = (*FIELDS, "sec_mark", "id", "count", "gear")
UNUSED = -1


class CoreField(Struct):
    """A field of the core data. Its bits plus `low` are a code; code / `scale` is the value."""

    column: int  # in COLUMNS
    bits: int
    low: int
    high: int
    scale: int
    unavailable: int


def _field(name: str, bits: int, low: int, high: int) -> tuple[int, ...]:
    spec = FIELD_SPECS[name]
    return COLUMNS.index(name), bits, low, high, spec.scale, spec.unavailable[0]


def _header(name: str, bits: int, scale: int = 1, unavailable: int = -1) -> tuple[int, ...]:
    """A field that is not a column of a batch, such as those that identify or date the message."""
    return COLUMNS.index(name), bits, 0, 2**bits - 1, scale, unavailable


def _unused(bits: int, unavailable: int) -> tuple[int, ...]:
    """Bits that the decoder skips, and what the encoder writes in them."""
    return UNUSED, bits, 0, 2**bits - 1, 1, unavailable


CORE = np.array(
    [
        _header("count", 7),
        _header("id", 32),
        _header("sec_mark", 16, scale=1000, unavailable=65_535),
        _field("lat", 31, -900_000_000, 900_000_001),
        _field("lon", 32, -1_799_999_999, 1_800_000_001),
        _field("elev", 16, -4096, 61_439),
        _field("accuracy", 8, 0, 255),
        _unused(24, 2**24 - 1),  # the minor axis of the position's error, and its orientation
        _header("gear", 3, unavailable=7),
        _field("speed", 13, 0, 8191),
        _field("heading", 15, 0, 28_800),
        _unused(8, 253),  # steering angle
        _field("ax", 12, -2000, 2001),
        _field("ay", 12, -2000, 2001),
        _unused(8, 0),  # vertical acceleration
        _field("yaw", 16, -32_767, 32_767),
        _unused(15, 1 << 14),  # brakes
        _field("width", 10, 0, 1023),
        _field("length", 12, 0, 4095),
    ],
    CoreField.dtype,
)
