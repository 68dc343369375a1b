"""The native BSM: one msgpack or JSON map to a message."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgpack
import msgspec
import numpy as np

from drivenorm.bsm import FIELDS, Batch, Labels
from drivenorm.formats.faults import Faults
from drivenorm.formats.ranges import screen

MAX_PAYLOAD = 65_536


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


_from_json = msgspec.json.Decoder(_Message).decode
_from_msgpack = msgspec.msgpack.Decoder(_Message).decode
_numbers = operator.attrgetter(*FIELDS)

ENCODERS: dict[str, Callable[[dict[str, Any]], bytes]] = {
    "msgpack": msgpack.Packer().pack,
    "json": msgspec.json.encode,
}


def decode(senders: Sequence[str], payloads: Sequence[bytes], faults: Faults) -> Batch:
    """The sound messages among the payloads. The others are counted, and leave no trace."""
    messages, kept = [], []
    for sender, payload in zip(senders, payloads, strict=True):
        if len(payload) > MAX_PAYLOAD:
            faults.add("oversized", sender)
            continue
        try:
            # A msgpack map starts with a byte from 0x80 up, and JSON never does.
            messages.append(_from_msgpack(payload) if payload >= b"\x80" else _from_json(payload))
            kept.append(sender)
        except (ValueError, RecursionError) as error:
            faults.add("malformed", f"{sender} ({error})")
    numbers = itertools.chain.from_iterable(map(_numbers, messages))
    values = np.fromiter(numbers, np.float64, len(messages) * len(FIELDS)).reshape(-1, len(FIELDS))
    ids = ["" if message.id is None else str(message.id) for message in messages]
    batch = Batch(values, Labels.of(kept), Labels.of(ids))
    sound = screen(values, faults, kept.__getitem__)
    return batch if sound is None else batch[sound]


def to_maps(batch: Batch) -> Iterator[dict[str, Any]]:
    """Each row as a native BSM, with null for what is unavailable."""
    values = batch.values.astype(object)
    values[np.isnan(batch.values)] = None
    values[:, -1] = np.where(batch.column("hard_braking") >= 0, values[:, -1] == 1, values[:, -1])
    ids = batch.id.tolist() if batch.id else [""] * len(batch)
    for id_, row in zip(ids, values.tolist(), strict=True):
        yield {"id": id_ or None, **dict(zip(FIELDS, row, strict=True))}
