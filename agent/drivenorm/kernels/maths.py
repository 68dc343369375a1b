"""Arithmetic that several kernels share."""

import math

from drivenorm.kernels.jit import helper


@helper
def or_else(value: float, otherwise: float) -> float:
    """The value, unless it is NaN."""
    return otherwise if math.isnan(value) else value
