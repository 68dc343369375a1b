"""BSMs in the JSON of US DOT's Operational Data Environment (ODE), its pilots and its tools."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import numpy as np

from drivenorm.bsm import FIELDS
from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.decoded import MAX_PAYLOAD, Decoded, Mark
from drivenorm.formats.wire.ode_bsm import Bsm, CoreData, Number

_BSM_MESSAGE_ID = 20
_END_OF_LEAP_SECOND = 61_000
_MARKS: dict[str | None, Mark] = {"EV": Mark.HOST, "RV": Mark.REMOTE}

# What to divide a raw and a scaled value by, and the codes for "unavailable" after that.
# Some ODE versions leave raw codes among the scaled values, and none scales the size.
_UNITS: dict[str, tuple[float, float, list[float]]] = {
    "t": (1, 1, []),
    "speed": (50, 1, [163.82, 8191]),
    "heading": (80, 1, [360, 28800]),
    "ax": (100, 1, [20.01, 2001]),
    "ay": (100, 1, [20.01, 2001]),
    "yaw": (100, 1, [327.67, -327.67, 32767, -32767]),
    "lat": (1e7, 1, [90.0000001, 900_000_001]),
    "lon": (1e7, 1, [180.0000001, 1_800_000_001]),
    "elev": (10, 1, [-409.6, -4096]),
    "length": (100, 100, [0]),
    "width": (100, 100, [0]),
    "hard_braking": (1, 1, []),
}
_RAW_DIVISORS, _SCALED_DIVISORS = np.array([_UNITS[field][:2] for field in FIELDS]).T
_UNAVAILABLE = np.array([[*_UNITS[field][2], *[math.nan] * 4][:4] for field in FIELDS])


class _Metadata(msgspec.Struct, gc=False, rename="camel"):
    record_generated_at: str | None = None
    ode_received_at: str | None = None
    bsm_source: str | None = None
    source: str | None = None  # its name from schema 9 on
    payload_type: str | None = None
    data_type: str | None = None  # Tampa's name for it


class _MessageChoice(msgspec.Struct, gc=False):
    bsm: Bsm | None = msgspec.field(default=None, name="BasicSafetyMessage")


class _Message(Bsm, gc=False, rename="camel"):
    """A BSM itself, or the MessageFrame around a message of any type."""

    message_id: int | None = None
    value: _MessageChoice | None = None


class _Payload(msgspec.Struct, gc=False):
    data: _Message | None = None


class _Properties(CoreData, gc=False, rename="camel"):
    message_type: str | None = None
    time_stamp: str | None = None
    ode_received_at: str | None = None


class _Point(msgspec.Struct, gc=False):
    coordinates: list[Number] | None = None


class _Record(_Message, gc=False, rename="camel"):
    """Every dialect's envelope at once, so that one pass over the text reads any of them."""

    metadata: _Metadata | None = None
    payload: _Payload | None = None
    frame: _Message | None = msgspec.field(default=None, name="MessageFrame")  # j2735decode
    properties: _Properties | None = None  # ProcessedBsm
    geometry: _Point | None = None
    message_type: str | None = None  # ProcessedSpat and its like


class _Row(NamedTuple):
    is_raw: bool
    numbers: tuple[Number, ...]
    id: str
    sec_mark: float
    mark: Mark


# Not strict, because what was converted from XML has its numbers in quotes.
_parse = msgspec.json.Decoder(_Record, strict=False).decode


def decode(payloads: Sequence[bytes], faults: Faults, where: Callable[[int], str]) -> Decoded:
    """The BSMs among the payloads, each of which is one JSON object. The others are counted."""
    places, rows = [], []
    for place, payload in enumerate(payloads):
        if len(payload) > MAX_PAYLOAD:
            faults.add("oversized", where(place))
            continue
        try:
            row = _read(_parse(payload))
        except (ValueError, RecursionError, ZoneInfoNotFoundError) as error:
            faults.add("malformed", f"{where(place)} ({error})")
            continue
        if row is None:
            faults.skipped += 1
        else:
            places.append(place)
            rows.append(row)
    return _in_native_units(places, rows) if rows else Decoded.empty()


def _in_native_units(places: list[int], rows: list[_Row]) -> Decoded:
    is_raw, numbers, ids, sec_marks, marks = zip(*rows, strict=True)
    divisors = np.where(np.array(is_raw)[:, None], _RAW_DIVISORS, _SCALED_DIVISORS)
    values = np.array(numbers, np.float64) / divisors
    values[(values[:, :, None] == _UNAVAILABLE).any(axis=2)] = math.nan
    return Decoded(
        np.array(places, np.int64), values, list(ids), np.array(sec_marks), np.array(marks, np.int8)
    )


def _read(record: _Record) -> _Row | None:
    """None for a message of another type."""
    metadata = record.metadata or _Metadata()
    message = (record.payload and record.payload.data) or record.frame or record
    bsm = (message.value and message.value.bsm) or message
    if bsm.core_data:
        t = _first_time(metadata.record_generated_at, metadata.ode_received_at)
        mark = _MARKS.get(metadata.bsm_source or metadata.source, Mark.NONE)
        return _row(bsm.core_data, t, bsm.hard_braking(), mark)
    if record.properties and record.properties.message_type == "BSM":
        return _read_processed(record.properties, record.geometry)
    if _is_of_another_type(record, metadata, message):
        return None
    raise ValueError("no BSM core data")


def _read_processed(properties: _Properties, point: _Point | None) -> _Row:
    if point and point.coordinates:
        properties.place_at(*[*point.coordinates, None, None][:3])
    t = _first_time(properties.time_stamp, properties.ode_received_at)
    return _row(properties, t, None, Mark.NONE)


def _row(core: CoreData, t: float, hard_braking: bool | None, mark: Mark) -> _Row:
    is_raw, numbers = core.numbers()
    temporary_id = "" if core.id is None else str(core.id).upper()
    milliseconds = math.nan if core.sec_mark is None else core.sec_mark
    sec_mark = milliseconds / 1000 if 0 <= milliseconds < _END_OF_LEAP_SECOND else math.nan
    return _Row(is_raw, (t, *numbers, hard_braking), temporary_id, sec_mark, mark)


def _is_of_another_type(record: _Record, metadata: _Metadata, message: _Message) -> bool:
    if message.message_id is not None:
        return message.message_id != _BSM_MESSAGE_ID
    kind = metadata.payload_type or metadata.data_type or (record.properties or record).message_type
    return kind is not None and not any(name in kind.lower() for name in ("bsm", "messageframe"))


def _first_time(*texts: str | None) -> float:
    """The first that is a time, in Unix seconds. The start of 1970 stands for "unknown"."""
    for text in texts:
        if text and (t := _unix_time(text)) > 0:
            return t
    return math.nan


def _unix_time(text: str) -> float:
    stamp, _, zone = text.partition("[")
    try:
        time = datetime.fromisoformat(stamp.strip())
    except ValueError:
        return math.nan
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo("America/New_York") if zone == "ET]" else UTC)
    return time.timestamp()
