"""What comes out of the engine: events and statuses."""

import enum
import hashlib
from typing import ClassVar, Literal, get_args

import msgspec

SCHEMA = 1
State = Literal["raised", "cleared"]
Severity = Literal["low", "medium", "high"]
Geometry = Literal["rear_end", "lane_change", "crossing", "head_on"]
Direction = Literal["front", "rear", "left", "right"]
Aftermath = Literal["stood", "drove_on", "silent"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Status(enum.StrEnum):
    NO_DATA = "no_data"
    LEARNING = "learning"
    NORMAL = "normal"
    ABNORMAL = "abnormal"
    SENSOR_FAULT = "sensor_fault"
    NOT_JUDGED = "not_judged"


HINDRANCES = {
    "low_rate": "Under 1.4 messages a second hide brief manoeuvres, and under 0.5 hide all. "
    "Have the unit forward every BSM, or the GPS receiver give more fixes.",
    "bad_times": "The messages' times stand still or go back. Check the unit's clock.",
    "no_values": "The messages hold no motion that has a limit. Check the unit's sensors. "
    "The paper preset also needs earlier days at that speed.",
    "two_senders": "Two senders share this name, or its position leaps about. "
    "Give each vehicle a name or topic of its own.",
    "no_position": "Conflicts are not watched. Have the unit send its position and heading.",
    "unplaced_neighbour": "A vehicle in radio range sends no usable position, so conflicts with "
    "it are not watched. If it is one of yours, have its unit send its position and heading.",
    "too_many_neighbours": "More vehicles are heard than can be followed, or over 65 share an id, "
    "so conflicts with some are not watched. Check the feed for faulty or false senders.",
}
"""Why a vehicle is judged in part or not at all, and what to do."""


class OpenTrip(msgspec.Struct, omit_defaults=True, gc=False):
    """The trip under way, so far. Its fields are those of the `Trip` that will end it."""

    start: float
    end: float
    distance_m: float = 0
    seconds: int = 0
    judged_s: int = 0
    learning_s: int = 0
    fault_s: int = 0
    driver: str = ""


class VehicleStatus(msgspec.Struct, omit_defaults=True):
    vehicle: str
    status: Status
    progress: float | None = None  # of learning, while that lasts
    sensor_fault: dict[str, str] = {}  # the condition of each channel that is not simply healthy
    reason: str | None = None  # a key of HINDRANCES
    unwatched: bool = False  # for conflicts, as `no_position` says unless there is another reason
    trip: OpenTrip | None = None  # only as a live feed reports it


class Reason(msgspec.Struct, gc=False):
    """The worst value of one KPI, and that KPI's limit at the time. Both keep their sign."""

    kpi: str
    value: float
    limit: float
    speed: float | None
    text: str


class Trace(msgspec.Struct, omit_defaults=True, gc=False):
    """Columns of equal length. Null where no healthy sensor gave the value."""

    offset_s: list[float]  # from the flag's start
    speed: list[float | None]
    ax: list[float | None]
    ay: list[float | None]
    limits: dict[str, list[float]]  # by KPI
    jx: list[float | None] | None = None  # these two only if a reason names them
    jy: list[float | None] | None = None


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    schema: int
    event_id: str
    vehicle: str
    driver: str | None = None
    t: float
    release: str = ""
    sensitivity: int | None = None
    clock_unsynchronised: bool = False


class Located(Event, kw_only=True):
    """Where the vehicle was when an episode began, if that is known and may be told."""

    lat: float | None = None
    lon: float | None = None
    heading: float | None = None

    def locate(self, lat: float, lon: float, heading: float) -> None:
        """NaN is unknown, and so is 0° 0°, which units send before their first fix."""
        if abs(lat) + abs(lon) > 0:
            self.lat, self.lon = round(lat, 6), round(lon, 6)
            self.heading = round(heading, 1) % 360 if heading >= 0 else None


class Flag(Located, kw_only=True, tag="flag"):
    """An episode of unusual motion has begun or ended."""

    episode_id: str
    state: State
    kind: str
    start: float
    severity: Severity | None = None
    score: float | None = None
    learning: bool | None = None
    reasons: list[Reason]
    trace: Trace | None = None
    delta_v: float | None = None  # these three are an impact's; this one is in m/s
    direction: Direction | None = None  # from which the blow came
    aftermath: Aftermath | None = None  # once it has cleared
    interrupted: bool = False  # a clear made in advance, because the episode itself was lost


class Escalation(Located, kw_only=True, tag="escalation"):
    """An open flag has reached a higher severity."""

    state: ClassVar[None] = None  # it neither raises nor clears
    episode_id: str
    kind: str
    start: float
    severity: Severity
    score: float
    reasons: list[Reason]
    trace: Trace | None = None
    delta_v: float | None = None
    direction: Direction | None = None


class Path(msgspec.Struct, gc=False):
    """An encounter as the host saw it. Columns of equal length, and no absolute position."""

    offset_s: list[float]  # from the conflict's start
    speed: list[float]
    other_speed: list[float]
    x: list[float]  # metres from the host's centre to the other's, ahead and to the right
    y: list[float]


class Conflict(Located, kw_only=True, tag="conflict"):
    """The vehicle and another are on course to collide, or no longer are."""

    episode_id: str
    state: State
    start: float
    other: str  # its temporary id
    ttc: float  # seconds to collision; when cleared, the least that it was
    drac: float  # the deceleration that would avoid it, in m/s²; when cleared, the most
    geometry: Geometry
    near_crash: bool  # at least one of the two is being driven abnormally
    severity: Severity | None = None  # when cleared, the worst that it was
    pair: str = ""  # the same in both vehicles' events, and too short to tell their ids from
    path: Path | None = None  # when cleared
    interrupted: bool = False


class Minutes(msgspec.Struct, gc=False):
    """Columns of equal length, with a row for each minute of the clock. Null where unknown."""

    start: float  # of the first
    speed: list[float | None]  # each of these is the minute's highest
    braking: list[float | None]
    braking_limit: list[float | None]  # at the time of that braking
    turning: list[float | None]


class Trip(Event, kw_only=True, tag="trip"):
    """A trip has ended. Counts are of seconds that had at least one message."""

    start: float
    end: float
    distance_m: float
    seconds: int
    judged_s: int
    abnormal_s: int
    learning_s: int | None = None
    fault_s: int | None = None
    minutes: Minutes | None = None


class Risk(Event, kw_only=True, tag="risk"):
    """A trained model's verdict on the window of driving from `start` to `t`."""

    start: float
    score: float  # from 0 to 1
    dangerous: bool  # whether the motion is like that which was labelled so in training
    mor3: float
    model: str


AnyEvent = Flag | Escalation | Conflict | Trip | Risk
to_json = msgspec.json.Encoder().encode
to_json_lines = msgspec.json.Encoder().encode_lines
from_json = msgspec.json.Decoder(AnyEvent).decode


def stable_id(vehicle: str, kind: str, start: float) -> str:
    """The same for the same happening, live, replayed or scanned, so receivers can drop repeats."""
    return hashlib.blake2b(f"{vehicle}\0{kind}\0{start:.6f}".encode(), digest_size=12).hexdigest()
