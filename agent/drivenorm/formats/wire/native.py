"""The native BSM: one msgpack or JSON map to a message."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from drivenorm.bsm import BOOLEAN_FIELDS, FIELDS, Batch
from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.wire.decoded import Decoded

_Label = str | int | None
_Message = msgspec.defstruct(
    "_Message",
    [
        ("t", float),
        ("id", _Label, None),
        *((name, (bool if name in BOOLEAN_FIELDS else float) | None, None) for name in FIELDS[1:]),
    ],
    gc=False,
)
# In a file, a message also names the sender and the driver, which MQTT carries in topics.
_Record = msgspec.defstruct(
    "_Record", [("sender", _Label, None), ("driver", _Label, None)], bases=(_Message,), gc=False
)

_from_json = msgspec.json.Decoder(_Message).decode
_record_from_json = msgspec.json.Decoder(_Record).decode
_from_msgpack = msgspec.msgpack.Decoder(_Message).decode
_numbers = operator.attrgetter(*FIELDS)


def decode(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    return _decode(payloads, faults, where, _from_json)[0]


def decode_records(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    decoded, records = _decode(payloads, faults, where, _record_from_json)
    senders, drivers = (
        _texts(map(operator.attrgetter(key), records)) for key in ("sender", "driver")
    )
    return dataclasses.replace(decoded, senders=senders, drivers=drivers)


def _decode(
    payloads: Sequence[bytes],
    faults: Faults,
    where: Where,
    from_json: Callable[[bytes], Any],
) -> tuple[Decoded, list[Any]]:
    messages, failed = [], []
    for place, payload in enumerate(payloads):
        try:
            # A msgpack map starts with a byte from 0x80 up, and JSON never does.
            messages.append(_from_msgpack(payload) if payload >= b"\x80" else from_json(payload))
        except (ValueError, RecursionError) as error:
            faults.add("malformed", f"{where(place)} ({error})")
            failed.append(place)
    count = len(messages)
    numbers = itertools.chain.from_iterable(map(_numbers, messages))
    decoded = Decoded(
        places=np.delete(np.arange(len(payloads)), failed) if failed else np.arange(count),
        values=np.fromiter(numbers, np.float64, count * len(FIELDS)).reshape(-1, len(FIELDS)),
        ids=_texts(map(operator.attrgetter("id"), messages)),
        sec_marks=np.full(count, np.nan),
        roles=np.zeros(count, np.int8),
    )
    return decoded, messages


def _texts(labels: Iterable[_Label]) -> list[str]:
    return ["" if label is None else str(label) for label in labels]


def to_maps(batch: Batch) -> Iterator[dict[str, Any]]:
    """Each row as a native BSM, with null for what is unavailable."""
    values = batch.values.astype(object)
    for column in map(FIELDS.index, BOOLEAN_FIELDS):
        values[:, column] = batch.values[:, column] == 1
    values[np.isnan(batch.values)] = None
    ids = batch.id.tolist() if batch.id else [""] * len(batch)
    for id_, row in zip(ids, values.tolist(), strict=True):
        yield {"id": id_ or None, **dict(zip(FIELDS, row, strict=True))}
