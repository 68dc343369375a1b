"""Reads bits from untrusted bytes. Every read of the decoder passes through `take`."""

from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct


class Cursor(Struct):
    """A position in bits. Reads past `end` give zeros, so a parser checks `overran` only once."""

    at: int
    end: int


@helper
def aim(cursor: Cursor, start: int, end: int) -> None:
    """Point the cursor at bytes `start` up to `end`, which must lie within the data."""
    cursor.at, cursor.end = 8 * start, 8 * end


@helper
def take(data: bytes, cursor: Cursor, bits: int) -> int:
    """The next unsigned number, of at most 56 bits."""
    start = cursor.at
    cursor.at += bits
    if overran(cursor):
        return 0
    number = 0
    for index in range(start >> 3, (cursor.at + 7) >> 3):
        number = number << 8 | data[index]
    return number >> (-cursor.at & 7) & (1 << bits) - 1


@helper
def take_length(data: bytes, cursor: Cursor) -> int:
    """A length as UPER and WSMP write it: one byte below 128, else two."""
    first = take(data, cursor, 8)
    return first if first < 0x80 else (first & 0x7F) << 8 | take(data, cursor, 8)


@helper
def skip(cursor: Cursor, octets: int) -> None:
    cursor.at += 8 * octets


@helper
def overran(cursor: Cursor) -> bool:
    return cursor.at > cursor.end
