"""Takes J2735 messages, and their times, out of JSON, protobuf and text of any layout."""

import base64
import codecs
import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from drivenorm.formats.wire import protobuf
from drivenorm.formats.wire.decoded import MAX_PAYLOAD
from drivenorm.formats.wire.j2735 import frames
from drivenorm.formats.wire.j2735.uper import RECOGNISED, T
from drivenorm.formats.wire.times import unix_time
from drivenorm.kernels.structs import Records

Content = tuple[int, bytes | dict[str, Any], float]
"""The envelope's place, what may be a frame or a decoded BSM, and the envelope's time."""

_BASE64 = re.compile(r"[\w+/-]{40,}+={0,2}", re.ASCII)
_HAS_CONTENT = re.compile(rb'"(?:0[0-9A-Fa-fx ]{13}|[\w+/\\-]{40}|[0-9A-Fa-f ]{40}|coreData")')
_PAYLOAD_SETTING = re.compile(
    r'(?:\A|\bPayload *+[=:] *+)"?(?:0x)?((?: ?[0-9a-f]{2}){7,})(?![0-9a-z=])', re.IGNORECASE
)
_SHORTEST_HEX = 14  # digits
_SHORTEST_DAMAGED = 16  # bytes; a shorter string that does not parse is more likely an id
_ABOUT = ("metadata", "header")  # these describe the message, and may repeat it
_TIME_KEYS = (
    *("utctimestamp", "recordgeneratedat", "generatedat", "odereceivedat", "receivedat"),
    *("timestamp", "time", "ts", "t"),
)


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
    opened = parse_frames([found for place in unframed for found in _open(place, payloads[place])])
    if not len(opened):
        return messages
    messages = np.concatenate([np.delete(messages, opened["place"]), opened])
    return messages[np.argsort(messages["place"], kind="stable")]


def parse_frames(contents: Sequence[Content]) -> Records:
    """A Message for each of the contents that turns out to be a frame, even a damaged one."""
    found = [(place, frame, t) for place, frame, t in contents if isinstance(frame, bytes)]
    messages = frames.parse([frame for _, frame, _ in found])
    messages["place"], messages["enveloped"] = [place for place, _, _ in found], True
    times = np.array([t for _, _, t in found])
    np.copyto(messages["values"][:, T], times, where=~np.isnan(times))
    is_frame = np.isin(messages["verdict"], RECOGNISED)
    for row in np.flatnonzero(~is_frame).tolist():
        frame = found[row][1]
        is_frame[row] = len(frame) >= _SHORTEST_DAMAGED and frames.is_frame(frame)
    return messages if is_frame.all() else messages[is_frame]


def has_content(text: bytes) -> bool:
    """Whether JSON seems to hold a frame or a decoded BSM."""
    return bool(_HAS_CONTENT.search(text))


def in_json(place: int, text: bytes) -> list[Content]:
    """Each string in hex or base64 and each decoded BSM, with the nearest time around it."""
    found: list[Content] = []
    if has_content(text):
        _gather([msgspec.json.decode(text)], math.nan, place, found)
    return found


def _gather(values: list[Any], t: float, place: int, found: list[Content]) -> None:
    for value in values:
        if type(value) is str:
            if len(value) >= _SHORTEST_HEX and (frame := _to_bytes(value)):
                found.append((place, frame, t))
        elif type(value) is list:
            _gather(value, t, place, found)
        elif type(value) is dict:
            own = _time_of(value) or t
            if "coreData" in value:
                found.append((place, value, own))
            else:
                _gather([value[key] for key in value if key not in _ABOUT], own, place, found)


def _to_bytes(text: str) -> bytes | None:
    try:
        return bytes.fromhex(text.removeprefix("0x"))
    except ValueError:
        is_base64 = _BASE64.fullmatch(text) and len(text.rstrip("=")) % 4 != 1
        return base64.urlsafe_b64decode(text + "==") if is_base64 else None


def _time_of(record: dict[str, Any]) -> float | None:
    for key in _keys_to_time(tuple(record)):
        stamp = record[key]
        if key not in _ABOUT:
            if not math.isnan(t := unix_time(stamp)):
                return t
        elif type(stamp) is dict and (inner := _time_of(stamp)):
            return inner
    return None


@functools.lru_cache(64)
def _keys_to_time(keys: tuple[str, ...]) -> list[str]:
    """Those that may lead to the time, best first, in whatever style they are spelled."""
    plain = {key.replace("_", "").lower(): key for key in keys}
    return [key for key in _ABOUT if key in keys] + [plain[k] for k in _TIME_KEYS if k in plain]


def _open(place: int, payload: bytes) -> list[Content]:
    if len(payload) > MAX_PAYLOAD:
        return []
    text = payload.removeprefix(codecs.BOM_UTF8).lstrip().rstrip(b" \t\r\n\0")
    try:
        if text.startswith((b"{", b"[")) and text.endswith((b"}", b"]")):
            return in_json(place, text)
        if settings := _PAYLOAD_SETTING.findall(text.decode("latin-1")):
            return [(place, bytes.fromhex(digits), math.nan) for digits in settings]
        return _in_protobuf(place, payload)
    except (ValueError, RecursionError):
        return []


def _in_protobuf(place: int, payload: bytes) -> list[Content]:
    """jpo-mec-deposit's GeoRoutedMsg and GeoHashRoutedMsg: a frame, then a Timestamp."""
    fields = protobuf.fields_of(payload)
    frame, stamp = fields.get(1), fields.get(2)
    parts = protobuf.fields_of(stamp) if isinstance(stamp, bytes) else {}
    t = unix_time({"seconds": parts.get(1, 0), "nanos": parts.get(2, 0)})
    return [(place, frame, t)] if isinstance(frame, bytes) else []
