"""Reads JSON that anyone on a broker may have sent."""

from typing import TypeVar

import msgspec

_T = TypeVar("_T")


def read_json(payload: bytes | msgspec.Raw, shape: type[_T], max_bytes: int) -> _T | None:
    """None if the payload is too long, or not of that shape."""
    try:
        return msgspec.json.decode(payload, type=shape) if len(payload) <= max_bytes else None
    except (ValueError, RecursionError):
        return None
