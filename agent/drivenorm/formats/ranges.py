"""Checks values against their physical ranges, and turns every "unavailable" code into NaN."""

import math
from typing import Annotated

import numpy as np

from drivenorm.bsm import FIELD_SPECS, FIELDS, Batch, FieldSpec
from drivenorm.formats.faults import Faults, Where
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Floats, Mask, Struct

_MAX_CODES = 2 * max(len(spec.unavailable) for spec in FIELD_SPECS.values())
_VALID = -1


class Range(Struct):
    low: float
    high: float
    code: float  # one for "unavailable" that lies within the range
    other_code: float  # its raw form, if that lies within the range too
    unavailable: Annotated[Array[float], _MAX_CODES]


def _range(spec: FieldSpec) -> tuple[float, float, float, float, list[float]]:
    """Most decoders scale the "unavailable" codes like any other value, but some leave them raw."""
    codes = [*(code / spec.scale for code in spec.unavailable), *spec.unavailable]
    within = [code for code in codes if spec.low <= code <= spec.high]
    code, other_code = within + [math.nan] * (2 - len(within))
    return spec.low, spec.high, code, other_code, codes + [math.nan] * (_MAX_CODES - len(codes))


_RANGES = np.array(list(map(_range, FIELD_SPECS.values())), Range.dtype)


def screen(values: Floats, faults: Faults, where: Where) -> Mask | None:
    """Replace "unavailable" codes and values out of range with NaN, in place.

    A row with a value out of range, or with no time, is invalid and is counted in `faults`.
    Returns which rows are valid, or None if all are.
    """
    bad_columns = np.empty(len(values), np.int8)
    if not _screen(values, _RANGES, bad_columns):
        return None
    for column in np.unique(bad_columns[bad_columns != _VALID]):
        rows = np.flatnonzero(bad_columns == column).tolist()
        faults.add_all(f"{FIELDS[column]}_out_of_range", rows, where)
    valid: Mask = bad_columns == _VALID
    return valid


def screen_rows(batch: Batch, faults: Faults, where: Where) -> Batch:
    """As `screen`, for files, where an invalid row is dropped only if it has no time."""
    return batch if screen(batch.values, faults, where) is None else batch[~np.isnan(batch.t)]


@kernel
def _screen(values: Floats, ranges: Array[Range], bad_columns: Array[int]) -> int:
    """Note each row's first faulty column, and return the number of such rows."""
    total = 0
    for row in range(values.shape[0]):
        bad_column = _VALID
        for column in range(values.shape[1]):
            value, allowed = values[row, column], ranges[column]
            is_code = abs(value - allowed.code) <= 1e-5 or value == allowed.other_code
            if allowed.low <= value <= allowed.high and not is_code:
                continue
            values[row, column] = math.nan
            if bad_column == _VALID and (column == 0 or not _is_unavailable(value, allowed)):
                bad_column = column
        bad_columns[row] = bad_column
        total += bad_column != _VALID
    return total


@helper
def _is_unavailable(value: float, allowed: Range) -> bool:
    for code in allowed.unavailable:
        if abs(value - code) <= 1e-6 * abs(code):  # it may have been through a 32-bit float
            return True
    return math.isnan(value)
