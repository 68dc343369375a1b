"""Checks values against their physical ranges, and turns every "unavailable" code into NaN."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from drivenorm.bsm import FIELDS, Batch
from drivenorm.formats.faults import Faults
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Floats, Struct

YEAR_2100 = 4_102_444_800


class Range(Struct):
    low: float
    high: float
    unavailable: Annotated[Array[float], 3]


# The ranges are J2735's. Its "unavailable" codes reach us scaled, and from some decoders raw.
_LIMITS: dict[str, tuple[float, float, list[float]]] = {
    "t": (0, YEAR_2100, []),
    "speed": (0, 163.81, [163.82, 8191]),
    "heading": (0, 359.9999, [360, 28800]),
    "ax": (-20.005, 20.005, [20.01, 2001]),
    "ay": (-20.005, 20.005, [20.01, 2001]),
    "yaw": (-327.665, 327.665, [327.67, -327.67, 32767]),
    "lat": (-90, 89.99999995, [90, 900_000_001]),
    "lon": (-180, 179.99999995, [180, 1_800_000_001]),
    "elev": (-409.55, 6143.9, [-409.6, -4096]),
    "length": (0.005, 40.95, [0]),
    "hard_braking": (0, 1, []),
    "width": (0.005, 10.23, [0]),
}
_RANGES = np.array(
    [
        (low, high, [*codes, *[math.nan] * 3][:3])
        for low, high, codes in map(_LIMITS.__getitem__, FIELDS)
    ],
    Range.dtype,
)
_SOUND = -1


def screen(values: Floats, faults: Faults, where: Callable[[int], str]) -> NDArray[np.bool_] | None:
    """Blank what is unavailable or out of range, in place, and count the rows with the latter.

    Returns which rows were sound, or None if all were. A row without a time is not.
    """
    culprits = np.empty(len(values), np.int8)
    if not _screen(values, _RANGES, culprits):
        return None
    for column in np.unique(culprits[culprits != _SOUND]):
        rows = np.flatnonzero(culprits == column).tolist()
        faults.add_all(f"{FIELDS[column]}_out_of_range", rows, where)
    sound: NDArray[np.bool_] = culprits == _SOUND
    return sound


def screen_rows(batch: Batch, faults: Faults, where: Callable[[int], str]) -> Batch:
    """For a file: the rest of a row with a value out of range still serves, if it has a time."""
    return batch if screen(batch.values, faults, where) is None else batch[~np.isnan(batch.t)]


@kernel
def _screen(values: Floats, ranges: Array[Range], culprits: Array[int]) -> int:
    """Note each row's first faulty column, and return the number of such rows."""
    total = 0
    for row in range(values.shape[0]):
        culprit = _SOUND
        for column in range(values.shape[1]):
            value, allowed = values[row, column], ranges[column]
            if not allowed.low <= value <= allowed.high:
                values[row, column] = math.nan
                if culprit == _SOUND and (column == 0 or not _is_unavailable(value, allowed)):
                    culprit = column
        culprits[row] = culprit
        total += culprit != _SOUND
    return total


@helper
def _is_unavailable(value: float, allowed: Range) -> bool:
    for code in allowed.unavailable:
        if abs(value - code) <= 1e-6 * abs(code):  # it may have been through a 32-bit float
            return True
    return math.isnan(value)
