"""Arithmetic that several kernels share."""

import math

from drivenorm.kernels.jit import helper


@helper
def or_else(value: float, otherwise: float) -> float:
    """The value, unless it is NaN."""
    return otherwise if math.isnan(value) else value


@helper
def wrapped(degrees: float) -> float:
    """The same angle, from -180 to 180."""
    return degrees if abs(degrees) < 180 else (degrees + 180) % 360 - 180
