"""The native BSM: one msgpack or JSON map to a message."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from drivenorm.bsm import FIELDS, Batch
from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.decoded import Decoded


class _Message(msgspec.Struct, gc=False):
    t: float
    id: str | int | None = None
    speed: float | None = None
    heading: float | None = None
    ax: float | None = None
    ay: float | None = None
    yaw: float | None = None
    lat: float | None = None
    lon: float | None = None
    elev: float | None = None
    length: float | None = None
    width: float | None = None
    hard_braking: bool | None = None


class _Record(_Message, gc=False):
    """A message as a file holds it, with what its topics would have said."""

    sender: str | int | None = None
    driver: str | int | None = None


_from_json = msgspec.json.Decoder(_Message).decode
_record_from_json = msgspec.json.Decoder(_Record).decode
_from_msgpack = msgspec.msgpack.Decoder(_Message).decode
_numbers = operator.attrgetter(*FIELDS)


def decode(payloads: Sequence[bytes], faults: Faults, where: Callable[[int], str]) -> Decoded:
    return _decode(payloads, faults, where, _from_json)[0]


def decode_records(
    payloads: Sequence[bytes], faults: Faults, where: Callable[[int], str]
) -> Decoded:
    decoded, records = _decode(payloads, faults, where, _record_from_json)
    senders, drivers = (
        _texts(map(operator.attrgetter(key), records)) for key in ("sender", "driver")
    )
    return dataclasses.replace(decoded, senders=senders, drivers=drivers)


def _decode(
    payloads: Sequence[bytes],
    faults: Faults,
    where: Callable[[int], str],
    from_json: Callable[[bytes], _Message],
) -> tuple[Decoded, list[_Message]]:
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
        ids=_texts(message.id for message in messages),
        sec_marks=np.full(count, np.nan),
        marks=np.zeros(count, np.int8),
    )
    return decoded, messages


def _texts(labels: Iterable[str | int | None]) -> list[str]:
    return ["" if label is None else str(label) for label in labels]


def to_maps(batch: Batch) -> Iterator[dict[str, Any]]:
    """Each row as a native BSM, with null for what is unavailable."""
    values = batch.values.astype(object)
    values[np.isnan(batch.values)] = None
    values[:, -1] = np.where(batch.column("hard_braking") >= 0, values[:, -1] == 1, values[:, -1])
    ids = batch.id.tolist() if batch.id else [""] * len(batch)
    for id_, row in zip(ids, values.tolist(), strict=True):
        yield {"id": id_ or None, **dict(zip(FIELDS, row, strict=True))}
