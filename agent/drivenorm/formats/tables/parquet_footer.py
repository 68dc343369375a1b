"""Reads from a Parquet file's footer how large it is when unpacked, which polars does not tell."""

import io
from pathlib import Path
from typing import IO, Any

# Thrift's compact types, and the numbers that Parquet gives its fields.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_ROWS, _ROW_GROUPS, _GROUP_BYTES = 3, 4, 2
_TAIL = 8


def unpacked_size(path: Path) -> tuple[int, int]:
    """Rows and bytes. Both are 0 if the footer is damaged, which is for polars to report."""
    try:
        with path.open("rb") as file:
            file.seek(-_TAIL, io.SEEK_END)
            file.seek(-_TAIL - int.from_bytes(file.read(4), "little"), io.SEEK_END)
            footer = _value(io.BytesIO(file.read()), _STRUCT)
        return int(footer[_ROWS]), sum(group[_GROUP_BYTES] for group in footer[_ROW_GROUPS])
    except (OSError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        return 0, 0


def _value(data: IO[bytes], kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(data)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind in (_TRUE, _FALSE, _BYTE):
        return data.read(1)[0]
    if kind == _DOUBLE:
        return data.read(8)[7]  # unused, but must fail at the end of the data
    if kind == _BINARY:
        return data.read(_varint(data))
    if kind in (_LIST, _SET):
        size, element = divmod(data.read(1)[0], 16)
        return [_value(data, element) for _ in range(_varint(data) if size == 15 else size)]
    if kind != _STRUCT:
        raise ValueError(kind)
    fields, number = {}, 0
    while header := data.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _value(data, _I16)
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(data, kind)
    return fields


def _varint(data: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := data.read(1)[0]) & 0x7F) << shift
        if byte < 0x80:
            break
    return number
