"""Reads protobuf GeoRoutedMsgs saved one after another, with or without lengths or line ends."""

import itertools
from collections.abc import Iterator

import numpy as np

from drivenorm.formats.containers import BlockReader
from drivenorm.formats.faults import Faults
from drivenorm.formats.wire import envelopes, protobuf
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735.uper import collect

_FRAME, _TIME, _PLACE = 0x0A, 0x12, 0x1A  # the keys of its three fields
_MAX_BETWEEN = 4  # bytes between messages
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
    """Where the first message lies, or zeros."""
    for start, byte in enumerate(data[: _MAX_BETWEEN + 1]):
        if byte == _FRAME and (end := _end(data, start)):
            return start, end
    return 0, 0


def _end(data: bytes, start: int) -> int:
    """Zero unless a whole message starts here. Protobuf marks no end, so the time must follow."""
    try:
        end = sum(protobuf.varint(data, start + 1))
    except ValueError:
        return 0
    if end + 1 >= len(data) or data[end] != _TIME:
        return 0
    for key in (_TIME, _PLACE):
        if end + 1 < len(data) and data[end] == key:
            end += 2 + data[end + 1]
    return end if end <= len(data) else 0
