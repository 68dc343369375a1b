"""Files of messages, in JSON or J2735: picks the reader, and turns its output into batches."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from drivenorm.bsm import Batch, Categorical
from drivenorm.errors import UserError
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import (
    frame_stream,
    hex_lines,
    json_objects,
    pcap,
    routed,
    tracks,
    xer_records,
)
from drivenorm.formats.ranges import screen_rows
from drivenorm.formats.tables import parquet
from drivenorm.formats.tables.dialect import NoBsmsError
from drivenorm.formats.units import ITS_EPOCH
from drivenorm.formats.wire import messages, native
from drivenorm.formats.wire.decoded import NO_SEC_MARK, Decoded, Origin, name_senders
from drivenorm.formats.wire.j2735 import frames
from drivenorm.formats.wire.minutes import Minutes
from drivenorm.names import normal_name

Reader = Callable[[Iterator[bytes], Faults, str], Iterator[Decoded]]

UNDATED = "secMark_unavailable"
_HEAD_BYTES = 65_536
_HOPELESS = 1000  # faults for each usable message; a small archive can hold millions
# The first line may be the end of a record, as `split` and log rotation leave it.
_JSON = re.compile(rb'(\xef\xbb\xbf|[^\0\n]*+\n)?\s*+(\[\s*+)?\{\s*+"')
_RECORD_DECODERS = {**messages.DECODERS, "json": native.decode_records}


def reader_for(head: bytes) -> Reader | None:
    """The reader for a file that starts with these bytes, or None if it holds no messages."""
    if head.startswith(parquet.MAGIC) or tracks.is_from_gpsd(head):
        return None
    if _JSON.match(head):
        return read_json
    head = head[:_HEAD_BYTES]
    if pcap.recognises(head):
        return pcap.read
    if xer_records.recognises(head):
        return xer_records.read
    if hex_lines.recognises(head):
        return hex_lines.read
    if b"\0" not in head:  # text
        return None
    if routed.recognises(head):
        return routed.read
    return frame_stream.reader_for(head) or (_refuse_cams if frames.is_cam(head) else None)


def read_json(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    for lines, records in json_objects.split(blocks, faults, name):
        yield _decode(records, lines, faults, name)


def _refuse_cams(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    faults.add(frames.CAM_FAULT, f"{name} at byte 0")
    yield from ()


def to_batches(parts: Iterator[Decoded], host: str, faults: Faults, name: str) -> Iterator[Batch]:
    """A file with no dates in it starts on 2004-01-01, so that its rows are reproducible."""
    minutes, origin = Minutes(), Origin("", host)
    usable = 0
    for decoded in parts:
        senders = name_senders(decoded, [origin] * len(decoded))
        if decoded.senders:
            senders = [own or other for own, other in zip(decoded.senders, senders, strict=True)]
        minutes.complete(decoded, senders, ITS_EPOCH + 30, trusted=False)
        drivers = _labels(decoded.drivers) if decoded.drivers and any(decoded.drivers) else None
        batch = Batch(decoded.values, _labels(senders), _labels(decoded.ids), drivers)
        batch = _screened(batch, decoded, faults, name)
        usable += len(batch)
        bad = faults.counts.total() - faults.counts[UNDATED]
        if bad > _HOPELESS * (usable + faults.skipped + 100):
            raise (UserError if usable else NoBsmsError)(
                f"gave up after {bad:,} faults and {usable:,} usable rows; "
                f"the first fault is at {faults.examples[0]}"
            )
        yield batch


def _screened(batch: Batch, decoded: Decoded, faults: Faults, name: str) -> Batch:
    places = decoded.places
    if (undated := (decoded.sec_marks == NO_SEC_MARK) & np.isnan(batch.t)).any():
        faults.add_all(UNDATED, places[undated].tolist(), lambda place: f"{name}:{place}")
        batch, places = batch[~undated], places[~undated]
    return screen_rows(batch, faults, lambda row: f"{name}:{places[row]}")


def _decode(records: list[bytes], lines: list[int], faults: Faults, name: str) -> Decoded:
    decoded = messages.decode(records, faults, lambda row: f"{name}:{lines[row]}", _RECORD_DECODERS)
    return decoded.at(lines)


def _labels(texts: list[str]) -> Categorical:
    column = Categorical.of(texts).unique()
    return Categorical(column.codes, list(map(normal_name, column.names))).unique()
