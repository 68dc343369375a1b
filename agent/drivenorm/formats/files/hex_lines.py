"""Reads text with one message to a line, in hex: alone, or among a log's other columns."""

import codecs
import io
import itertools
import math
import re
from collections.abc import Iterator

import numpy as np

from drivenorm.formats.containers import BlockReader
from drivenorm.formats.faults import Faults
from drivenorm.formats.wire import envelopes
from drivenorm.formats.wire.decoded import MAX_PAYLOAD, Decoded
from drivenorm.formats.wire.j2735 import frames
from drivenorm.formats.wire.j2735.uper import RECOGNISED, T, collect
from drivenorm.formats.wire.times import logged_time

MAX_LINE = 4 * MAX_PAYLOAD  # room for a space between bytes
_CHUNK = 1 << 18
_MAX_TITLE_LINES = 100
_SHORTEST = 26  # bytes in a message that does not start like a frame
# A short value after a name is a setting, such as the `PSID=0020` above a `Payload=` line.
_HEX = re.compile(r'(?:\w++=(?=.{14}))?"?(?:0x)?([0-9a-f]++)"?', re.IGNORECASE)
_HEX_CELL = re.compile(r"(?<![0-9a-z])(?:0x)?((?:[0-9a-f]{2}){20,}+)(?![0-9a-z])", re.IGNORECASE)
_MOTION_COLUMN = re.compile(r"(?<![a-z])(speed|ax|lat|latitude)(?![a-z])", re.IGNORECASE)
_HEADING = re.compile(r"#.*|(?!.*[0-9A-Fa-f]{16})[A-Za-z][ -~]*")
_NO_FRAME = b"\xff\xff"  # stands in for a line that is not hex, and is counted as malformed


def recognises(head: bytes) -> bool:
    """Whether at least a quarter of the lines, headings aside, are valid messages."""
    lines = list(itertools.chain.from_iterable(_lines(iter([head]))))
    if any(map(_is_header_of_table, lines[:_MAX_TITLE_LINES])):
        return False
    payloads = [payload for payload, _ in map(_split, lines) if payload]
    if not any(frames.is_frame(payload) or len(payload) >= _SHORTEST for payload in payloads):
        return False
    return bool(np.isin(envelopes.parse(payloads)["verdict"], RECOGNISED).mean() >= 0.25)


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    first_line = 1
    for lines in _lines(blocks):
        parts = list(map(_split, lines))
        if rows := [row for row, (payload, _) in enumerate(parts) if payload]:
            messages = envelopes.parse([parts[row][0] for row in rows])
            found = np.array(rows)[messages["place"]]
            logged = np.array([t for _, t in parts])[found]
            np.copyto(messages["values"][:, T], logged, where=np.isnan(messages["values"][:, T]))
            messages["place"] = first_line + found
            # Even if all are bad, so that the caller may give up.
            yield collect(messages, faults, lambda line: f"{name}:{line}")
        first_line += len(lines)


def _is_header_of_table(line: str) -> bool:
    """A table may keep each frame beside its decoded values. It is read as a table."""
    is_names = "=" not in line and not line.startswith("#") and not _HEX_CELL.search(line)
    return is_names and len(re.findall("[,;|\t]", line)) > 1 and bool(_MOTION_COLUMN.search(line))


def _split(line: str) -> tuple[bytes, float]:
    """The line's message and time. A blank line, a heading or a comment has no bytes."""
    if len(line) > MAX_LINE:
        return _NO_FRAME, math.nan
    if not line.startswith("1"):  # a Unix time would pass for hex
        try:
            return bytes.fromhex(line), math.nan
        except ValueError:
            pass
    packed = "".join(line.split()).lstrip("\ufeff")
    cell = None if packed.startswith("#") else _HEX_CELL.search(line)
    t = logged_time(f"{line[: cell.start()]},{line[cell.end() :]}") if cell else math.nan
    if math.isnan(t) and (whole := _HEX.fullmatch(packed)) and len(whole[1]) % 2 == 0:
        return bytes.fromhex(whole[1]), t
    if cell:
        return bytes.fromhex(cell[1]), t
    return b"" if not packed or _HEADING.fullmatch(packed) else _NO_FRAME, t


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
