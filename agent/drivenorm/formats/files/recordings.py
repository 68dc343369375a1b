"""Files of messages, in JSON or J2735, as batches."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from drivenorm.bsm import Batch, Categorical
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import json_objects
from drivenorm.formats.ranges import screen_rows
from drivenorm.formats.tables.columns import ITS_EPOCH
from drivenorm.formats.wire import messages, native
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.minutes import Minutes
from drivenorm.formats.wire.senders import Origin, name_senders

_RECORD_DECODERS = {**messages.DECODERS, "json": native.decode_records}


def read_json(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    for lines, records in json_objects.split(blocks, faults, name):
        yield _decode(records, lines, faults, name)


def to_batches(parts: Iterator[Decoded], host: str, faults: Faults, name: str) -> Iterator[Batch]:
    """A file with no dates in it starts on 2004-01-01, whenever it is read."""
    minutes, origin = Minutes(), Origin("", host)
    for decoded in parts:
        minutes.complete(decoded, [""] * len(decoded), ITS_EPOCH + 30)
        senders = name_senders(decoded, [origin] * len(decoded))
        if decoded.senders:
            senders = [own or other for own, other in zip(decoded.senders, senders, strict=True)]
        drivers = _labels(decoded.drivers) if decoded.drivers and any(decoded.drivers) else None
        batch = Batch(decoded.values, _labels(senders), _labels(decoded.ids), drivers)
        yield screen_rows(batch, faults, lambda row, at=decoded.places: f"{name}:{at[row]}")  # type: ignore[misc]


def _decode(records: list[bytes], lines: list[int], faults: Faults, name: str) -> Decoded:
    decoded = messages.decode(records, faults, lambda row: f"{name}:{lines[row]}", _RECORD_DECODERS)
    return dataclasses.replace(decoded, places=np.array(lines, np.int64)[decoded.places])


def _labels(texts: list[str]) -> Categorical:
    codes: dict[str, int] = {}
    return Categorical(
        np.array([codes.setdefault(text, len(codes)) for text in texts], np.int32), list(codes)
    )
