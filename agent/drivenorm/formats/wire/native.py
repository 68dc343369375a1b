"""The native BSM: one msgpack or JSON map to a message."""

from collections.abc import Iterator, Sequence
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
        *((name, (bool if name in BOOLEAN_FIELDS else float) | None, None) for name in FIELDS[1:]),
        ("id", _Label, None),
    ],
    gc=False,
)
# In a file, a message also names the sender and the driver, which MQTT carries in topics.
_Record = msgspec.defstruct(
    "_Record", [("sender", _Label, None), ("driver", _Label, None)], bases=(_Message,), gc=False
)
_FROM_MSGPACK, _FROM_JSON = msgspec.msgpack.Decoder(_Message), msgspec.json.Decoder(_Message)
_RECORD_FROM_JSON = msgspec.json.Decoder(_Record)


def decode_msgpack(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    return _decode(_FROM_MSGPACK, payloads, faults, where)


def decode_json(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    return _decode(_FROM_JSON, payloads, faults, where)


def decode_records(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    return _decode(_RECORD_FROM_JSON, payloads, faults, where)


def _decode(
    decoder: msgspec.json.Decoder[Any] | msgspec.msgpack.Decoder[Any],
    payloads: Sequence[bytes],
    faults: Faults,
    where: Where,
) -> Decoded:
    cells: list[Any] = []  # each message's fields in turn
    failed, decode, astuple = [], decoder.decode, msgspec.structs.astuple
    for place, payload in enumerate(payloads):
        try:
            cells += astuple(decode(payload))
        except (ValueError, RecursionError) as error:
            faults.add("malformed", f"{where(place)} ({error})")
            failed.append(place)
    labels = []  # the ids, and a record's senders and drivers
    for width in range(len(decoder.type.__struct_fields__), len(FIELDS), -1):
        column = slice(len(FIELDS), None, width)
        labels.append(["" if label is None else str(label) for label in cells[column]])
        del cells[column]
    places = np.delete(np.arange(len(payloads)), failed) if failed else np.arange(len(payloads))
    values = np.fromiter(cells, np.float64, len(cells)).reshape(-1, len(FIELDS))
    count, (ids, *names) = len(places), labels
    return Decoded(places, values, ids, np.full(count, np.nan), np.zeros(count, np.int8), *names)


def to_maps(batch: Batch) -> Iterator[dict[str, Any]]:
    """Each row as a native BSM, with null for what is unavailable."""
    values = batch.values.astype(object)
    for column in map(FIELDS.index, BOOLEAN_FIELDS):
        values[:, column] = batch.values[:, column] == 1
    values[np.isnan(batch.values)] = None
    ids = batch.id.tolist() if batch.id else [""] * len(batch)
    for id_, row in zip(ids, values.tolist(), strict=True):
        yield {"id": id_ or None, **dict(zip(FIELDS, row, strict=True))}
