"""What comes out of the engine: events and statuses."""

import enum
import hashlib
from typing import Literal

import msgspec

State = Literal["raised", "cleared"]


class Status(enum.StrEnum):
    NO_DATA = "no_data"
    LEARNING = "learning"
    NORMAL = "normal"
    ABNORMAL = "abnormal"
    SENSOR_FAULT = "sensor_fault"


class Reason(msgspec.Struct, gc=False):
    """The worst value of one KPI, and the limit that it passed. Both keep their sign."""

    kpi: str
    value: float
    limit: float
    speed: float
    text: str


class Event(msgspec.Struct, kw_only=True, tag_field="type", gc=False):
    schema: int = 1
    event_id: str
    vehicle: str
    t: float


class Flag(Event, kw_only=True, tag="flag"):
    """An episode of unusual motion has begun or ended."""

    episode_id: str
    state: State
    kind: str
    start: float
    reasons: list[Reason]


class Trip(Event, kw_only=True, tag="trip"):
    """A trip has ended. Counts are of seconds that had at least one message."""

    start: float
    end: float
    distance_m: float
    seconds: int
    judged_s: int
    abnormal_s: int


AnyEvent = Flag | Trip
to_json = msgspec.json.Encoder().encode
to_json_lines = msgspec.json.Encoder().encode_lines
from_json = msgspec.json.Decoder(AnyEvent).decode


def stable_id(vehicle: str, kind: str, start: float) -> str:
    """The same for the same happening, live, replayed or scanned, so receivers can drop repeats."""
    return hashlib.blake2b(f"{vehicle}\0{kind}\0{start:.6f}".encode(), digest_size=12).hexdigest()
