"""Parses lines of nothing but plain numbers, as SPMD's are, a third faster than polars does.

It declines any other block, and where it accepts one it gives what polars would.
"""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from drivenorm.formats.tables.dialect import Layout
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Floats, Ints, Mask

Bytes = NDArray[np.uint8]

_RETURN, _NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _BIG_E, _SMALL_E = b"\r\n+-.09Ee"
# A float holds such integers and powers exactly, so their quotient is correctly rounded.
_LARGEST, _POWERS = 2**53, np.array([float(10**power) for power in range(23)])
_MOST_DIGITS = 18  # more could overflow
_SKIPPED = -1
_ONE = np.uint64(1)  # offsets are unsigned, which spares numba's test for a negative index


def parse_numeric(
    block: bytes, lines: int, layout: Layout, positions: dict[int, str]
) -> pl.DataFrame | None:
    """Names must be whole numbers as Python prints them. They become columns of integers."""
    if not block.endswith(b"\n") or b'"' in block:
        return None
    texts = layout.verbatim_fields
    targets = np.full(layout.width, _SKIPPED, np.int32)
    targets[list(positions)] = range(len(positions))
    is_text = np.array([field in texts for field in positions.values()])
    columns = np.empty((len(positions), lines))
    content, separator = np.frombuffer(block, np.uint8), np.uint8(ord(layout.separator))
    if not _parse(content, separator, targets, is_text, columns):
        return None
    return pl.DataFrame(
        pl.Series(field, column.astype(np.int64) if field in texts else column)
        for field, column in zip(positions.values(), columns, strict=True)
    )


@kernel
def _parse(content: Bytes, separator: np.uint8, targets: Ints, is_text: Mask, out: Floats) -> bool:
    """Every loop stops at the end of a line, so none can run past the content."""
    at, last = np.uint64(0), len(targets) - 1
    for row in range(out.shape[1]):
        for cell, target in enumerate(targets):
            if target == _SKIPPED:
                while content[at] != separator and content[at] != _NEWLINE:
                    at += _ONE
            else:
                value, at = _integer(content, at) if is_text[target] else _decimal(content, at)
                if math.isnan(value):
                    return False
                out[target, row] = value
                if cell == last and content[at] == _RETURN:
                    at += _ONE
            if content[at] != (_NEWLINE if cell == last else separator):
                return False
            at += _ONE
    return True


@helper
def _integer(content: Bytes, at: np.uint64) -> tuple[float, np.uint64]:
    """As `_decimal`. It declines 007 and -0, which as names differ from 7 and 0."""
    is_negative = content[at] == _MINUS
    first = at + np.uint64(is_negative)
    number, at = _digits(content, first, 0)
    is_padded = content[first] == _ZERO and (is_negative or at > first + _ONE)
    if is_padded or not 0 < at - first <= _MOST_DIGITS or number > _LARGEST:
        return math.nan, at
    return float(-number if is_negative else number), at


@helper
def _decimal(content: Bytes, at: np.uint64) -> tuple[float, np.uint64]:
    """The number at an offset, or NaN if it cannot be read exactly, and the offset after it."""
    is_negative = content[at] == _MINUS
    first = at + np.uint64(is_negative)
    number, at = _digits(content, first, 0)
    count, places = np.int64(at - first), np.int64(0)
    if content[at] == _POINT:
        first = at + _ONE
        number, at = _digits(content, first, number)
        places = np.int64(at - first)
    if not 0 < count + places <= _MOST_DIGITS or number > _LARGEST:
        return math.nan, at
    if content[at] in (_BIG_E, _SMALL_E):
        sign = content[at + _ONE]
        first = at + _ONE + np.uint64(sign in (_MINUS, _PLUS))
        exponent, at = _digits(content, first, 0)
        places += exponent if sign == _MINUS else -exponent
        if not 0 < at - first <= 3 or not 0 <= places < len(_POWERS):
            return math.nan, at
    value = number / _POWERS[places]
    return -value if is_negative else value, at


@helper
def _digits(content: Bytes, at: np.uint64, number: int) -> tuple[int, np.uint64]:
    """Append the digits at an offset to `number`."""
    while _ZERO <= content[at] <= _NINE:
        number = 10 * number + int(content[at] - _ZERO)
        at += _ONE
    return number, at
