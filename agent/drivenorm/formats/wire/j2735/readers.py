"""Tells from its first bytes which kind of J2735 file this is, if any."""

from collections.abc import Callable, Iterator

from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735 import captures, hex_lines, pcap, streams

Reader = Callable[[Iterator[bytes], Faults, str], Iterator[Decoded]]

HEAD_BYTES = 65_536
_FAIR_COVERAGE = 0.25


def reader_for(head: bytes) -> Reader | None:
    head = head[:HEAD_BYTES]
    if pcap.recognises(head):
        return captures.read
    if hex_lines.recognises(head):
        return hex_lines.read
    if b"\0" not in head:  # text
        return None
    # A log holds frames too, but they leave its headers unexplained.
    as_log, as_frames = streams.coverage(head, logged=True), streams.coverage(head, logged=False)
    if max(as_log, as_frames) < _FAIR_COVERAGE:
        return None
    return streams.read_log if as_log > as_frames else streams.read_frames
