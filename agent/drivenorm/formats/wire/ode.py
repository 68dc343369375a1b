"""BSMs in the JSON of US DOT's Operational Data Environment (ODE), its pilots and its tools.

J2735's own JSON (JER) differs only in that an open type does not name the type that it holds.
These layouts are read in one pass. JSON of any other layout is searched by `envelopes`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from drivenorm.bsm import FIELD_SPECS, FIELDS
from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.wire import envelopes
from drivenorm.formats.wire.core_data import BasicSafetyMessage, CoreData, Number
from drivenorm.formats.wire.decoded import Decoded, Role, usable_sec_marks
from drivenorm.formats.wire.j2735.frames import CAM_FAULT
from drivenorm.formats.wire.j2735.layout import BSM_ID
from drivenorm.formats.wire.j2735.uper import collect
from drivenorm.formats.wire.times import first_time

_ROLES: dict[str | None, Role] = {"EV": Role.HOST, "RV": Role.REMOTE}
_MAY_BE_BSM = ("bsm", "messageframe", "asn1")  # in the name of a record's type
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
        return first_time(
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


class _Payload(msgspec.Struct, gc=False):
    data: _Data | None = None


class _Properties(CoreData, gc=False, rename="camel"):
    message_type: str | None = None
    time_stamp: str | None = None
    ode_received_at: str | None = None


class _Point(msgspec.Struct, gc=False):
    coordinates: list[Number] | None = None


class _Record(_Data, gc=False, rename="camel"):
    """Every dialect's envelope at once, so that one pass over the text reads any of them."""

    metadata: _Metadata | None = None
    payload: _Payload | None = None
    properties: _Properties | None = None  # ProcessedBsm
    geometry: _Point | None = None
    message_type: str | None = None  # ProcessedSpat and other processed types
    timestamp: Any = None  # a logger may add either of these to a bare message
    time: Any = None


class _Row(NamedTuple):
    place: int
    is_raw: bool
    numbers: tuple[Number, ...]
    id: str
    sec_mark: float
    role: Role


# Not strict, because records converted from XML have their numbers in quotes.
_parse = msgspec.json.Decoder(_Record, strict=False).decode
_NO_METADATA, _NO_RECORD = _Metadata(), _Record()


def decode(
    payloads: Sequence[bytes],
    faults: Faults,
    where: Where,
    to_json: Callable[[bytes], bytes] = bytes,
) -> Decoded:
    """The BSMs among the payloads, each of which is one record. The others are counted."""
    rows: list[_Row] = []
    frames: list[envelopes.Content] = []
    unread: dict[int, tuple[_Record, str]] = {}  # each with the cause, in case it holds no frame
    for place, payload in enumerate(payloads):
        record, cause = _NO_RECORD, "no BSM core data"
        try:
            text = to_json(payload)
            try:
                record = _parse(text)
            except msgspec.ValidationError as error:
                cause = str(error)
            if row := _read(place, record):
                rows.append(row)
            elif (record.metadata or record.value) and _is_of_another_type(record):
                faults.skipped += 1  # its type is stated beyond doubt, so it is not searched
            elif (contents := envelopes.in_json(place, text)) and (nested := _nested(contents)):
                rows += nested
            else:
                frames += contents
                unread[place] = record, cause
        except (ValueError, RecursionError) as error:
            unread[place] = _NO_RECORD, str(error)
    decoded = _in_native_units(rows) if rows else Decoded.empty()
    if not unread:
        return decoded
    messages = envelopes.parse_frames(frames)
    places = messages["place"].tolist()
    messages["role"] = [_role_of(unread[place][0]) for place in places]
    for place in sorted(unread.keys() - set(places)):
        record, cause = unread[place]
        if b"camParameters" in payloads[place]:
            faults.add(CAM_FAULT, where(place))
        elif _is_of_another_type(record):
            faults.skipped += 1
        else:
            faults.add("malformed", f"{where(place)} ({cause})")
    return Decoded.merged([part for part in (decoded, collect(messages, faults, where)) if part])


def _in_native_units(rows: list[_Row]) -> Decoded:
    places, is_raw, numbers, ids, sec_marks, roles = zip(*rows, strict=True)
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


def _read(place: int, record: _Record) -> _Row | None:
    """None unless the record has core data where a known layout puts it."""
    message = _message_of(record)
    choice = message.value or message
    bsm = choice.bsm or choice
    if bsm.core_data:
        t = record.metadata.time() if record.metadata else first_time(record.timestamp, record.time)
        return _row(place, bsm.core_data, t, bsm.hard_braking(), _role_of(record))
    if (processed := record.properties) and processed.message_type == "BSM":
        if record.geometry and record.geometry.coordinates:
            processed.place_at(*[*record.geometry.coordinates, None, None][:3])
        t = first_time(processed.time_stamp, processed.ode_received_at)
        return _row(place, processed, t, None, Role.UNKNOWN)
    return None


def _nested(contents: list[envelopes.Content]) -> list[_Row]:
    """The BSMs that an envelope holds already decoded."""
    rows = []
    for place, content, t in contents:
        if isinstance(content, dict):
            bsm = msgspec.convert(content, BasicSafetyMessage, strict=False)
            if bsm.core_data:
                rows.append(_row(place, bsm.core_data, t, bsm.hard_braking(), Role.UNKNOWN))
    return rows


def _row(place: int, core: CoreData, t: float, hard_braking: bool | None, role: Role) -> _Row:
    is_raw, numbers = core.numbers()
    temporary_id = "" if core.id is None else str(core.id).upper()
    sec_mark = math.nan if core.sec_mark is None else core.sec_mark / 1000
    return _Row(place, is_raw, (t, *numbers, hard_braking), temporary_id, sec_mark, role)


def _message_of(record: _Record) -> _Message:
    data = (record.payload and record.payload.data) or record
    return data.frame or data


def _role_of(record: _Record) -> Role:
    return record.metadata.role() if record.metadata else Role.UNKNOWN


def _is_of_another_type(record: _Record) -> bool:
    if (message_id := _message_of(record).message_id) is not None:
        return message_id != BSM_ID
    metadata = record.metadata or _NO_METADATA
    kind = metadata.payload_type or metadata.data_type or (record.properties or record).message_type
    return kind is not None and not any(name in kind.lower() for name in _MAY_BE_BSM)
