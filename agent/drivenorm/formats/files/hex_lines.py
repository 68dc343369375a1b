"""Reads text with one message to a line, in hex: alone, or as `name = "hex"`."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from drivenorm.formats.containers import BlockReader
from drivenorm.formats.faults import Faults
from drivenorm.formats.wire import envelopes
from drivenorm.formats.wire.decoded import MAX_PAYLOAD, Decoded
from drivenorm.formats.wire.j2735 import frames
from drivenorm.formats.wire.j2735.uper import RECOGNISED, collect

MAX_LINE = 4 * MAX_PAYLOAD  # room for a space between bytes
_CHUNK = 1 << 18
_SHORTEST = 26  # bytes in a message that does not start like a frame
# A short value after a name is a setting, such as the `PSID=0020` above a `Payload=` line.
_HEX = re.compile(r'(?:\w++=(?=.{14}))?"?(?:0x)?([0-9a-f]++)"?', re.IGNORECASE)
_HEADING = re.compile(r"#.*|(?!.*[0-9A-Fa-f]{16})[A-Za-z][ -~]*")
_NO_FRAME = b"\xff\xff"  # stands in for a line that is not hex, and is counted as malformed


def recognises(head: bytes) -> bool:
    """Whether at least a quarter of the lines, headings aside, are valid messages."""
    payloads = [_payload(line) for lines in _lines(iter([head])) for line in lines]
    present = [payload for payload in payloads if payload]
    if not any(frames.is_frame(payload) or len(payload) >= _SHORTEST for payload in present):
        return False
    return bool(np.isin(envelopes.parse(present)["verdict"], RECOGNISED).mean() >= 0.25)


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    numbers = itertools.count(1)
    for lines in _lines(blocks):
        numbered = zip(map(_payload, lines), numbers, strict=False)
        payloads = {number: payload for payload, number in numbered if payload}
        messages = envelopes.parse(list(payloads.values()))
        messages["place"] = np.fromiter(payloads, np.int64)[messages["place"]]
        if payloads:  # even if all are bad, so that the caller may give up
            yield collect(messages, faults, lambda line: f"{name}:{line}")


def _payload(line: str) -> bytes | None:
    """None for a blank line, a heading or a comment."""
    if len(line) > MAX_LINE:
        return _NO_FRAME
    packed = "".join(line.split()).lstrip("\ufeff")
    if (match := _HEX.fullmatch(packed)) and len(match[1]) % 2 == 0:
        return bytes.fromhex(match[1])
    return None if not packed or _HEADING.fullmatch(packed) else _NO_FRAME


def _lines(blocks: Iterator[bytes]) -> Iterator[list[str]]:
    """The lines, many at a time. An overlong line is cut to just over MAX_LINE."""
    reader = BlockReader(blocks)
    characters = codecs.getincrementaldecoder("utf-8")("replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    rest = ""
    while chunk := reader.peek(_CHUNK):
        reader.advance(len(chunk))
        *lines, rest = (rest[: MAX_LINE + 1] + decoder.decode(chunk)).split("\n")
        yield lines
    yield (rest + decoder.decode(b"", final=True)).split("\n")
