"""Events as they are read from the store.

These types are more lenient than those in `drivenorm.events`: only the documented core fields are
required, so that events from any release can be read. Values are bounded, since any vehicle can
send them.
"""

import itertools
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from drivenorm.events import SEVERITIES, Severity, State
from drivenorm.names import MAX_NAME_LENGTH, normal_name

MAX_BYTES = 65_536
Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Time = Annotated[float, Meta(ge=0, le=4.2e9)]
Amount = Annotated[float, Meta(ge=0, le=1e10)]
Value = Annotated[float, Meta(ge=-1e9, le=1e9)]
Column = Annotated[list[Value | None], Meta(max_length=2048)]
IMPACT_WEIGHT = len(SEVERITIES)  # every other episode weighs less
_MAX_DEPTH = 64
_STRING = re.compile(r'"(?:[^"\\]|\\.?)*+"?', re.DOTALL)
_CLOSE_S = 1.5  # a time to collision below this raises an ungraded conflict by one step


class StoredReason(msgspec.Struct):
    kpi: Name
    value: Value
    limit: Value
    text: Annotated[str, Meta(max_length=500)] = ""
    speed: Value | None = None

    @property
    def excess(self) -> float:
        return abs(self.value) / max(abs(self.limit), 0.01)

    def __str__(self) -> str:
        return self.text or f"{self.kpi} {self.value:g}, limit {self.limit:g}"


class StoredTrace(msgspec.Struct):
    offset_s: Column
    speed: Column
    ax: Column
    ay: Column
    limits: dict[Name, Column] = {}
    jx: Column | None = None
    jy: Column | None = None

    def __post_init__(self) -> None:
        columns = self.speed, self.ax, self.ay, self.jx, self.jy, *self.limits.values()
        if any(column is not None and len(column) != len(self.offset_s) for column in columns):
            raise ValueError("the trace's columns differ in length")


class StoredPath(msgspec.Struct):
    offset_s: Column
    speed: Column
    other_speed: Column
    x: Column
    y: Column

    def __post_init__(self) -> None:
        if len(set(map(len, msgspec.structs.astuple(self)))) > 1:
            raise ValueError("the path's columns differ in length")


class StoredEvent(msgspec.Struct, kw_only=True):
    type: Literal["flag", "escalation", "conflict", "trip", "risk"]
    event_id: Id
    vehicle: Id
    t: Time
    driver: Name | None = None
    release: Name = ""
    clock_unsynchronised: bool = False
    start: Time | None = None
    # Of flags, escalations and conflicts:
    episode_id: Id | None = None
    state: State | None = None
    interrupted: bool = False
    kind: Name = ""
    severity: Severity | None = None
    score: Value | None = None
    sensitivity: Any = None  # from 1 to 5, or None. Any value is read, as for a position.
    learning: bool | None = None
    reasons: Annotated[list[StoredReason], Meta(max_length=32)] = []
    trace: StoredTrace | None = None
    delta_v: Value | None = None
    direction: Name | None = None
    aftermath: Name | None = None
    geometry: Name = ""
    ttc: Value | None = None
    drac: Value | None = None
    near_crash: bool = False
    pair: Name | None = None
    path: StoredPath | None = None
    # In degrees, or None. Any value is read, so that a bad position does not cost us the event.
    lat: Any = None
    lon: Any = None
    heading: Any = None
    # Of trips:
    end: Time | None = None
    distance_m: Amount = 0
    seconds: Amount | None = None
    judged_s: Amount | None = None
    learning_s: Amount | None = None
    fault_s: Amount | None = None

    def __post_init__(self) -> None:
        self.vehicle = normal_name(self.vehicle)
        self.driver = self.driver and normal_name(self.driver)
        if type(self.sensitivity) is not int or not 1 <= self.sensitivity <= 5:
            self.sensitivity = None
        self.lat, self.lon = _within(self.lat, -90, 90), _within(self.lon, -180, 180)
        self.heading = _within(self.heading, 0, 360)
        if None in (self.lat, self.lon) or self.lat == self.lon == 0:  # a unit without a fix
            self.lat = self.lon = self.heading = None
        if self.type in ("flag", "conflict") and not (self.episode_id and self.state):
            raise ValueError("a flag or conflict needs episode_id and state")
        if self.type == "escalation" and (self.state or not (self.episode_id and self.severity)):
            raise ValueError("an escalation needs episode_id and severity, and has no state")
        if self.type == "trip" and (
            self.start is None or self.end is None or self.end < self.start
        ):
            raise ValueError("a trip needs a start, and an end that is not before it")

    @property
    def began(self) -> float:
        return self.t if self.start is None else self.start

    @property
    def episode_type(self) -> str:
        return "flag" if self.type == "escalation" else self.type

    @property
    def is_impact(self) -> bool:
        return self.episode_type == "flag" and self.kind == "impact"

    @property
    def level(self) -> Severity:
        if self.severity or self.episode_type == "flag":
            return self.severity or "low"
        # Older releases did not grade their conflicts.
        is_close = self.ttc is not None and self.ttc < _CLOSE_S
        return SEVERITIES[self.near_crash + is_close]

    @property
    def weight(self) -> float:
        """The sort key for "worst first": impacts, then the severity, then the score as 0..1."""
        size = self.score or self.drac or max((reason.excess for reason in self.reasons), default=0)
        rank = IMPACT_WEIGHT * self.is_impact + SEVERITIES.index(self.level)
        return rank + abs(size) / (1 + abs(size))

    @property
    def precedence(self) -> tuple[float, ...]:
        """Of an episode's events, the one with the highest describes it.

        A true clear covers the whole episode. An interrupted one was made in advance, so it may
        know less than an escalation.
        """
        is_clear = self.state == "cleared"
        has_chart = bool(self.trace or self.path)
        return is_clear and not self.interrupted, self.weight, has_chart, is_clear, self.t

    @property
    def title(self) -> str:
        if self.type == "conflict":
            return "Near-crash" if self.near_crash else "Conflict"
        return _TITLES.get(self.kind, "Unusual motion")

    @property
    def explanations(self) -> list[str]:
        """Why the event was raised, as lines of text with the worst reason first."""
        if self.type == "conflict":
            soon = "" if self.ttc is None else f", {self.ttc:.1f} s from a collision"
            return [
                f"{self.geometry.replace('_', '-') or 'unknown'} course with another vehicle{soon}"
            ]
        if self.severity:  # the default detector has ordered them, and leads with the manoeuvre
            return list(map(str, self.reasons))
        return list(map(str, sorted(self.reasons, key=lambda reason: -reason.excess)))


def _within(value: Any, low: float, high: float) -> float | None:
    return float(value) if type(value) in (int, float) and low <= value <= high else None


class _Named(msgspec.Struct):
    event_id: str


def event_id_of(payload: bytes) -> str | None:
    """The id of an event that may be invalid in any other way."""
    try:
        return msgspec.json.decode(payload, type=_Named).event_id
    except (ValueError, RecursionError):
        return None


def check_utf8_and_depth(payload: bytes) -> None:
    """Raise ValueError for invalid UTF-8 or very deep nesting.

    The decoder does not validate unknown fields, but an export reads them and would fail.
    """
    text = payload.decode()
    if text.count("[") + text.count("{") > _MAX_DEPTH:
        steps = ((mark in "[{") - (mark in "]}") for mark in _STRING.sub("", text))
        if max(itertools.accumulate(steps), default=0) > _MAX_DEPTH:
            raise ValueError("the JSON is nested too deeply")


_TITLES = {
    "impact": "Impact",
    "acute": "Sudden manoeuvre",
    "sustained": "Harsh stretch of driving",
    "simultaneous": "Several limits passed at once",
    "successive": "Limits passed for seconds on end",
}
decode_event = msgspec.json.Decoder(StoredEvent).decode
