"""Reads protobuf GeoRoutedMsgs saved one after another, with or without lengths or line ends."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from drivenorm.formats.containers import BlockReader
from drivenorm.formats.faults import Faults
from drivenorm.formats.wire import envelopes
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735.uper import collect

# Up to two bytes between messages, then field 1: its key, its length and a frame's first byte.
_START = re.compile(rb".{0,2}?(\n([\x80-\xff]?[\x01-\x7f]))(?=[\x00\x03\x0b])", re.DOTALL)
_TIME, _PLACE = 0x12, 0x1A  # the keys of the fields that follow
_LONGEST = 2**14 + 512
_BATCH = 1024


def recognises(head: bytes) -> bool:
    start, end = _span(head)
    return bool(end) and bool(envelopes.parse([head[start:end]])["enveloped"][0])


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    found = _messages(BlockReader(blocks), faults, name)
    while batch := list(itertools.islice(found, _BATCH)):
        offsets, payloads = zip(*batch, strict=True)
        messages = envelopes.parse(payloads)
        messages["place"] = np.array(offsets)[messages["place"]]
        yield collect(messages, faults, lambda offset: f"{name} at byte {offset}")


def _messages(reader: BlockReader, faults: Faults, name: str) -> Iterator[tuple[int, bytes]]:
    in_damage = False
    while (data := reader.peek(_LONGEST)) not in (b"", b"\n"):
        start, end = _span(data)
        if end:
            yield reader.offset + start, data[start:end]
        elif not in_damage:
            faults.add("malformed", f"{name} at byte {reader.offset}")
        in_damage = not end
        reader.advance(end or 1 + len(data[1:].partition(b"\n")[0]))


def _span(data: bytes) -> tuple[int, int]:
    """Where the first message lies, or zeros. Protobuf marks no end, so the time must follow."""
    if not (match := _START.match(data)):
        return 0, 0
    end = match.end() + envelopes.varint(match[2], 0)[0]
    if end + 1 >= len(data) or data[end] != _TIME:
        return 0, 0
    for key in (_TIME, _PLACE):
        if end + 1 < len(data) and data[end] == key:
            end += 2 + data[end + 1]
    return (match.start(1), end) if end <= len(data) else (0, 0)
