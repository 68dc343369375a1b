"""How a store finds the events that a broker lost: it asks a daemon what it has sent.

The store sends a `Request`. The daemon sends again the events that it names, and then a `Manifest`
of what it sent after the request's cursor. A store that holds all of those moves its cursor on.
"""

from typing import Annotated, NamedTuple, TypeVar

import msgspec

from drivenorm.mqtt.payloads import read_json

MAX_LISTED = 500
MAX_BYTES = 2**19

Cursor = Annotated[str, msgspec.Meta(max_length=64)]
"""Opaque to all but the daemon, which takes "" or an unknown one for the start."""


class Listed(NamedTuple):
    place: int  # in the daemon's outbox
    vehicle: str
    event_id: str


class Request(msgspec.Struct, omit_defaults=True):
    after: Cursor | None = None  # None asks only for a fresh health report
    missing: Annotated[list[int], msgspec.Meta(max_length=MAX_LISTED)] = []  # places


class Manifest(msgspec.Struct):
    after: Cursor
    until: Cursor
    more: bool  # whether anything was sent after `until`
    events: Annotated[list[Listed], msgspec.Meta(max_length=MAX_LISTED)]


_T = TypeVar("_T", Request, Manifest)


def read(payload: bytes, shape: type[_T]) -> _T | None:
    """None if the payload is not of that shape."""
    return read_json(payload, shape, MAX_BYTES)
