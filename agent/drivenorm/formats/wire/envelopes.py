"""Takes J2735 frames, and their times, out of JSON, protobuf and text."""

import base64
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from drivenorm.formats.wire import ode
from drivenorm.formats.wire.decoded import MAX_PAYLOAD
from drivenorm.formats.wire.j2735 import frames
from drivenorm.formats.wire.j2735.uper import RECOGNISED, T
from drivenorm.kernels.structs import Records

_HEX = r"(?:0x)?((?:[0-9a-f]{2} ?){7,}+)"
_HEX_TEXT = re.compile(_HEX, re.IGNORECASE)
_BASE64_TEXT = re.compile(r"(?:[A-Za-z0-9+/]{4}){10,}+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_ENCODED_STRING = re.compile(rb'"(?:[A-Za-z0-9+/\\]{40}|0[0-9A-Fa-fx ]{13}|[0-9A-Fa-f ]{40})')
_PAYLOAD_LINE = re.compile(rf'(?:\A|\bPayload *+= *+)"?{_HEX}"?[ \t\r\0]*+$', re.I | re.M)
_SHORTEST_DAMAGED = 16  # bytes; a shorter string that does not parse is more likely an id
_TIME_KEYS = ("utctimestamp", "recordgeneratedat", "odereceivedat", "timestamp", "time")
_EARLIEST, _LATEST = 1e9, 4.1e9  # 2001 to 2099, so the size of a number tells its unit
_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types
_MAX_FIELDS = 16


class _Content(NamedTuple):
    frame: bytes
    t: float = math.nan


def parse(payloads: Sequence[bytes]) -> Records:
    """Like `frames.parse`, but an envelope gives a Message for each of its frames.

    A payload with no sign of a frame is marked as `foreign`.
    """
    messages = frames.parse(payloads)
    searched = np.flatnonzero(messages["searched"]).tolist()
    if not searched:
        return messages
    unframed = [place for place in searched if not frames.is_frame(payloads[place])]
    messages["foreign"][unframed] = ~np.isin(messages["verdict"][unframed], RECOGNISED)
    found = [(place, content) for place in unframed for content in _contents(payloads[place])]
    if not found:
        return messages
    places, contents = zip(*found, strict=True)
    inner, times = zip(*contents, strict=True)
    opened = frames.parse(inner)
    opened["place"], opened["enveloped"] = places, True
    opened["values"][:, T] = np.where(np.isnan(times), opened["values"][:, T], times)
    like_frames = [len(frame) >= _SHORTEST_DAMAGED and frames.is_frame(frame) for frame in inner]
    opened = opened[np.isin(opened["verdict"], RECOGNISED) | like_frames]
    messages = np.concatenate([np.delete(messages, opened["place"]), opened])
    return messages[np.argsort(messages["place"], kind="stable")]


def _contents(payload: bytes) -> list[_Content]:
    """What may be frames. Only parsing them tells."""
    if len(payload) > MAX_PAYLOAD:
        return []
    try:
        if payload.lstrip().startswith((b"{", b"[")) and payload.rstrip().endswith((b"}", b"]")):
            is_encoded = _ENCODED_STRING.search(payload)
            return list(_in_json(msgspec.json.decode(payload), math.nan)) if is_encoded else []
        if lines := _PAYLOAD_LINE.findall(payload.decode("latin-1").strip()):
            return [_Content(bytes.fromhex(digits)) for digits in lines]
        return [_in_protobuf(payload)]
    except (ValueError, OverflowError, RecursionError):
        return []


def _in_json(value: Any, t: float) -> Iterator[_Content]:
    """Each string in hex or base64, with the time of the nearest object around it that has one."""
    if isinstance(value, str):
        if digits := _HEX_TEXT.fullmatch(value):
            yield _Content(bytes.fromhex(digits[1]), t)
        elif _BASE64_TEXT.fullmatch(value):
            yield _Content(base64.b64decode(value), t)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item, t)
    elif isinstance(value, dict):
        t = next((own for own in _times_in(value) if _EARLIEST < own < _LATEST), t)
        for item in value.values():
            yield from _in_json(item, t)


def _times_in(record: dict[str, Any]) -> Iterator[float]:
    for about in (record.get("metadata"), record.get("header"), record):
        if isinstance(about, dict):
            stamps = {key.lower(): stamp for key, stamp in about.items()}
            yield from (_seconds(stamps[key]) for key in _TIME_KEYS if key in stamps)


def _seconds(stamp: Any) -> float:
    if isinstance(stamp, str) and not stamp.replace(".", "", 1).isdecimal():
        return ode.unix_time(stamp)
    if isinstance(stamp, str | int | float):
        for per_second in (1, 10**3, 10**6, 10**9):
            if (t := float(str(stamp)) / per_second) < _LATEST:
                return t
    return math.nan


def _in_protobuf(payload: bytes) -> _Content:
    """jpo-mec-deposit's GeoRoutedMsg and GeoHashRoutedMsg: a frame, then a Timestamp."""
    fields = _fields(payload)
    frame, stamp = fields.get(1), fields.get(2)
    if not isinstance(frame, bytes):
        raise ValueError("no frame")
    parts = _fields(stamp) if isinstance(stamp, bytes) else {}
    t = int(parts.get(1, 0)) + int(parts.get(2, 0)) / 1e9
    return _Content(frame, t if _EARLIEST < t < _LATEST else math.nan)


def _fields(message: bytes) -> dict[int, bytes | int]:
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
