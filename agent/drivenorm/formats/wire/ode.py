"""BSMs in the JSON of US DOT's Operational Data Environment (ODE), its pilots and its tools.

J2735's own JSON (JER) differs only in that an open type does not name the type that it holds.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import numpy as np

from drivenorm.bsm import FIELD_SPECS, FIELDS
from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.wire.decoded import Decoded, Role, usable_sec_marks
from drivenorm.formats.wire.j2735 import frames
from drivenorm.formats.wire.j2735.layout import (
    BSM_ID,
    EVENT_BITS,
    GEARS,
    HARD_BRAKING_BIT,
    REVERSE_GEAR,
)

Number = float | None

_ROLES: dict[str | None, Role] = {"EV": Role.HOST, "RV": Role.REMOTE}
_IS_REVERSE = {
    key: code == REVERSE_GEAR
    for code, name in enumerate(GEARS)
    for key in (name.lower(), str(code))
}


class _Position(msgspec.Struct, gc=False):
    latitude: Number = None
    longitude: Number = None
    elevation: Number = None


class _Size(msgspec.Struct, frozen=True, gc=False):
    length: Number = None
    width: Number = None


class _Accuracy(msgspec.Struct, gc=False, rename="camel"):
    semi_major: Number = None


class _Accelerations(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    long: Number = None
    lat: Number = None
    yaw: Number = None
    accel_long: Number = None
    accel_lat: Number = None
    accel_yaw: Number = None


class CoreData(msgspec.Struct, gc=False, rename="camel"):
    """Reads raw and scaled records, which use different keys for position and acceleration."""

    FIELDS: ClassVar = (
        "speed",
        "heading",
        "ax",
        "ay",
        "yaw",
        "lat",
        "lon",
        "elev",
        "length",
        "width",
        "accuracy",
        "reverse",
    )

    id: str | int | None = None
    sec_mark: Number = None
    speed: Number = None
    heading: Number = None
    accel_set: _Accelerations | None = None
    size: _Size | None = None
    position: _Position | None = None
    lat: Number = None
    long: Number = None
    elev: Number = None
    accuracy: _Accuracy | str | None = None  # an empty XML element becomes an empty string
    transmission: dict[str, Any] | str | int | None = None

    def place_at(self, longitude: Number, latitude: Number, elevation: Number) -> None:
        self.position = _Position(latitude, longitude, elevation)

    def numbers(self) -> tuple[bool, tuple[Number, ...]]:
        """Whether the values are raw, and the value of each of `FIELDS`, unconverted."""
        accel, size = self.accel_set or _Accelerations(), self.size or _Size()
        at = self.position or _Position()
        raw = (accel.long, accel.lat, accel.yaw, self.lat, self.long, self.elev)
        scaled = (accel.accel_long, accel.accel_lat, accel.accel_yaw, *msgspec.structs.astuple(at))
        is_raw = raw.count(None) < len(raw)
        is_scaled = self.position is not None or scaled.count(None) < len(scaled)
        if is_raw == is_scaled:
            raise ValueError("cannot tell raw from scaled values")
        given = raw if is_raw else scaled
        accuracy = self.accuracy.semi_major if isinstance(self.accuracy, _Accuracy) else None
        rest = (size.length, size.width, accuracy, self._is_in_reverse())
        return is_raw, (self.speed, self.heading, *given, *rest)

    def _is_in_reverse(self) -> bool | None:
        """The state is a name in any style, a code, or from XML the only key of an object."""
        state = self.transmission
        name = next(iter(state), "") if isinstance(state, dict) else str(state)
        return _IS_REVERSE.get(name.replace("_", "").lower())


class _Extension(msgspec.Struct, gc=False):
    events: dict[str, Any] | str | int | None = None


class _ExtensionChoice(_Extension, gc=False):
    # An empty XML element becomes an empty string.
    safety: _Extension | str | None = msgspec.field(default=None, name="VehicleSafetyExtensions")


class _Part(msgspec.Struct, gc=False):
    value: _Extension | None = None
    choice: _ExtensionChoice | None = msgspec.field(default=None, name="partII-Value")


class _PartsFromXml(msgspec.Struct, gc=False):
    """A list converted from XML: its key is the elements' tag, and a single element stands bare."""

    sequence: list[_Part] | _Part | None = msgspec.field(default=None, name="SEQUENCE")
    content: list[_Part] | _Part | None = msgspec.field(default=None, name="PartIIcontent")
    extension: list[_Part] | _Part | None = msgspec.field(default=None, name="BSMpartIIExtension")

    def parts(self) -> list[_Part] | _Part | None:
        return self.sequence or self.content or self.extension


class BasicSafetyMessage(msgspec.Struct, gc=False, rename="camel"):
    core_data: CoreData | None = None
    parts: list[_Part] | _PartsFromXml | None = msgspec.field(default=None, name="partII")

    def hard_braking(self) -> bool | None:
        """None if the message carries no event flags."""
        found = self.parts.parts() if isinstance(self.parts, _PartsFromXml) else self.parts
        for part in [found] if isinstance(found, _Part) else found or []:
            extension = (part.choice.safety or part.choice) if part.choice else part.value
            if isinstance(extension, _Extension) and extension.events is not None:
                return _hard_braking_in(extension.events)
        return None


def _hard_braking_in(events: dict[str, Any] | str | int) -> bool | None:
    match events:
        case {"eventHardBraking": bool(flag)}:
            return flag
        case int():  # a bit string that a converter took for a decimal number
            return _hard_braking_in(str(events).zfill(EVENT_BITS))
        case str() if len(events) >= EVENT_BITS:
            return events[HARD_BRAKING_BIT] == "1"
        case str(octets) | {"value": str(octets)} if octets:
            return bool(int(octets[:2], 16) & (0x80 >> HARD_BRAKING_BIT))
        case dict() if events and all(flag in (None, "") for flag in events.values()):
            return "eventHardBraking" in events  # XML may list the bits that are set
    return None


# The fields that a record holds, in the order of `_Row.numbers`.
_FIELDS = ("t", *CoreData.FIELDS, "hard_braking")
_COLUMNS = list(map(FIELDS.index, _FIELDS))
_RAW_DIVISORS = np.array([FIELD_SPECS[name].scale for name in _FIELDS])
# Even the dialects with scaled values leave the vehicle's size in centimetres.
_SCALED_DIVISORS = np.where(np.isin(_FIELDS, ("length", "width")), _RAW_DIVISORS, 1)


class _Reception(msgspec.Struct, gc=False, rename="camel"):
    rx_source: str | None = None


class _Metadata(msgspec.Struct, gc=False, rename="camel"):
    record_generated_at: str | None = None
    ode_received_at: str | None = None
    generated_at: str | None = None  # the names of those two in the first schemas
    received_at: str | None = None
    received_message_details: _Reception | str | None = None
    bsm_source: str | None = None
    source: str | None = None  # replaces bsmSource from schema 9 on
    payload_type: str | None = None
    data_type: str | None = None  # Tampa's name for payloadType

    def time(self) -> float:
        return _first_time(
            self.record_generated_at, self.generated_at, self.ode_received_at, self.received_at
        )

    def role(self) -> Role:
        """ODE marks all that a roadside unit forwards as `EV`, so there the mark says nothing."""
        role = _ROLES.get(self.bsm_source or self.source, Role.UNKNOWN)
        details = self.received_message_details
        is_forwarded = isinstance(details, _Reception) and details.rx_source == "RSU"
        return Role.UNKNOWN if role == Role.HOST and is_forwarded else role


class _MessageChoice(BasicSafetyMessage, gc=False):
    bsm: BasicSafetyMessage | None = msgspec.field(default=None, name="BasicSafetyMessage")


class _Message(_MessageChoice, gc=False, rename="camel"):
    """A BSM itself, or the MessageFrame around a message of any type."""

    message_id: int | None = None
    value: _MessageChoice | None = None


class _Data(_Message, gc=False):
    frame: _Message | None = msgspec.field(default=None, name="MessageFrame")
    hex: str | None = msgspec.field(default=None, name="bytes")  # before ODE has decoded it


class _Payload(msgspec.Struct, gc=False):
    data: _Data | None = None


class _Properties(CoreData, gc=False, rename="camel"):
    message_type: str | None = None
    time_stamp: str | None = None
    ode_received_at: str | None = None


class _Point(msgspec.Struct, gc=False):
    coordinates: list[Number] | None = None


class Record(_Data, gc=False, rename="camel"):
    """Every dialect's envelope at once, so that one pass over the text reads any of them."""

    metadata: _Metadata | None = None
    payload: _Payload | None = None
    properties: _Properties | None = None  # ProcessedBsm
    geometry: _Point | None = None
    message_type: str | None = None  # ProcessedSpat and other processed types


class _Row(NamedTuple):
    is_raw: bool
    numbers: tuple[Number, ...]
    id: str
    sec_mark: float
    role: Role


class _Encoded(NamedTuple):
    frame: bytes
    t: float
    role: Role


# Not strict, because records converted from XML have their numbers in quotes.
_parse = msgspec.json.Decoder(Record, strict=False).decode


def to_record(tree: object) -> Record:
    return msgspec.convert(tree, Record, strict=False)


def decode(
    payloads: Sequence[bytes],
    faults: Faults,
    where: Where,
    parse: Callable[[bytes], Record] = _parse,
) -> Decoded:
    """The BSMs among the payloads, each of which is one record. The others are counted."""
    places, rows, encoded = [], [], {}
    for place, payload in enumerate(payloads):
        try:
            row = _read(parse(payload))
        except (ValueError, RecursionError, ZoneInfoNotFoundError) as error:
            faults.add("malformed", f"{where(place)} ({error})")
            continue
        if row is None:
            faults.skipped += 1
        elif isinstance(row, _Encoded):
            encoded[place] = row
        else:
            places.append(place)
            rows.append(row)
    decoded = _in_native_units(places, rows) if rows else Decoded.empty()
    return Decoded.merged([decoded, _decode_frames(encoded, faults, where)]) if encoded else decoded


def _decode_frames(encoded: dict[int, _Encoded], faults: Faults, where: Where) -> Decoded:
    places = np.array(list(encoded))
    payloads, times, roles = zip(*encoded.values(), strict=True)
    decoded = frames.decode(payloads, faults, lambda row: where(int(places[row])))
    kept, t = decoded.places, decoded.values[:, 0]
    t[:] = np.where(np.isnan(t), np.array(times)[kept], t)
    return dataclasses.replace(decoded, places=places[kept], roles=np.array(roles, np.int8)[kept])


def _in_native_units(places: list[int], rows: list[_Row]) -> Decoded:
    is_raw, numbers, ids, sec_marks, roles = zip(*rows, strict=True)
    divisors = np.where(np.array(is_raw)[:, None], _RAW_DIVISORS, _SCALED_DIVISORS)
    values = np.full((len(rows), len(FIELDS)), math.nan)
    values[:, _COLUMNS] = np.array(numbers, np.float64) / divisors
    return Decoded(
        np.array(places, np.int64),
        values,
        list(ids),
        usable_sec_marks(np.array(sec_marks)),
        np.array(roles, np.int8),
    )


def _read(record: Record) -> _Row | _Encoded | None:
    """None for a message of another type."""
    metadata = record.metadata or _Metadata()
    data = (record.payload and record.payload.data) or record
    message = data.frame or data
    choice = message.value or message
    bsm = choice.bsm or choice
    if bsm.core_data:
        return _row(bsm.core_data, metadata.time(), bsm.hard_braking(), metadata.role())
    if data.hex:
        return _Encoded(bytes.fromhex(data.hex), metadata.time(), metadata.role())
    if record.properties and record.properties.message_type == "BSM":
        return _read_processed(record.properties, record.geometry)
    if _is_of_another_type(record, metadata, message):
        return None
    raise ValueError("no BSM core data")


def _read_processed(properties: _Properties, point: _Point | None) -> _Row:
    if point and point.coordinates:
        properties.place_at(*[*point.coordinates, None, None][:3])
    t = _first_time(properties.time_stamp, properties.ode_received_at)
    return _row(properties, t, None, Role.UNKNOWN)


def _row(core: CoreData, t: float, hard_braking: bool | None, role: Role) -> _Row:
    is_raw, numbers = core.numbers()
    temporary_id = "" if core.id is None else str(core.id).upper()
    sec_mark = math.nan if core.sec_mark is None else core.sec_mark / 1000
    return _Row(is_raw, (t, *numbers, hard_braking), temporary_id, sec_mark, role)


def _is_of_another_type(record: Record, metadata: _Metadata, message: _Message) -> bool:
    if message.message_id is not None:
        return message.message_id != BSM_ID
    kind = metadata.payload_type or metadata.data_type or (record.properties or record).message_type
    return kind is not None and not any(name in kind.lower() for name in ("bsm", "messageframe"))


def _first_time(*texts: str | None) -> float:
    """The first valid time, in Unix seconds. ODE writes the start of 1970 for "unknown"."""
    for text in texts:
        if text and (t := unix_time(text)) > 0:
            return t
    return math.nan


def unix_time(text: str) -> float:
    stamp, _, zone = text.partition("[")
    try:
        time = datetime.fromisoformat(stamp.strip())
    except ValueError:
        return math.nan
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo("America/New_York") if zone == "ET]" else UTC)
    return time.timestamp()
