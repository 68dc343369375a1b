"""Reads the fields of a small protobuf message, with no schema."""

_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}  # wire types
_MAX_FIELDS = 16


def fields_of(message: bytes) -> dict[int, bytes | int]:
    """By number. Fields of a fixed size are left out."""
    fields: dict[int, bytes | int] = {}
    at = 0
    for _ in range(_MAX_FIELDS):
        if at >= len(message):
            break
        key, at = varint(message, at)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            fields[number], at = varint(message, at)
        elif wire_type == _DELIMITED:
            length, start = varint(message, at)
            at = start + length
            fields[number] = message[start:at]
        elif wire_type in _FIXED_SIZES:
            at += _FIXED_SIZES[wire_type]
        else:
            raise ValueError("not protobuf")
    if at != len(message):
        raise ValueError("not protobuf")
    return fields


def varint(message: bytes, start: int) -> tuple[int, int]:
    """The number, and the offset after it."""
    number = 0
    for index, byte in enumerate(message[start : start + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, start + index + 1
    raise ValueError("not protobuf")
