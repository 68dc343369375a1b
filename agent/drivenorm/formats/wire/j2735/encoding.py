"""Encodes BSMs as bare frames."""

import math
import re
import zlib

import numpy as np
from numpy.typing import NDArray

from drivenorm.bsm import FIELD_SPECS, MAX_ACCELERATION, Batch
from drivenorm.formats.wire.j2735.layout import (
    BSM_ID,
    COLUMNS,
    CORE,
    EVENT_BITS,
    FORWARD_GEAR,
    HARD_BRAKING_BIT,
    REVERSE_GEAR,
    SAFETY_EXTENSIONS_ID,
    UNUSED,
)
from drivenorm.kernels.structs import Floats

Codes = NDArray[np.int64]
BitField = tuple[int, Codes | int]  # a number of bits, and what they hold in each row

_TEMPORARY_ID = re.compile("[0-9A-Fa-f]{8}")
# J2735 gives the ends of these ranges to whatever lies beyond them.
_SATURATING = {
    "ax": (-MAX_ACCELERATION, MAX_ACCELERATION),
    "ay": (-MAX_ACCELERATION, MAX_ACCELERATION),
    "accuracy": (0.05, 12.7),
}


def encode(batch: Batch) -> list[bytes]:
    """A frame for each row. A value that is NaN, or does not fit, is sent as unavailable."""
    table = _table(batch)
    core = _core(table)
    braking = table[:, COLUMNS.index("hard_braking")]
    plain = _frames([(3, 0b000), *core], len(batch))
    if np.isnan(braking).all():
        return plain
    flagged = _frames([(3, 0b010), *core, *_part_two(braking > 0)], len(batch))
    choices = zip(np.isnan(braking).tolist(), plain, flagged, strict=True)
    return [without if unknown else with_events for unknown, without, with_events in choices]


def _table(batch: Batch) -> Floats:
    table = np.full((len(batch), len(COLUMNS)), math.nan)
    table[:, : batch.values.shape[1]] = batch.values
    column = dict(zip(COLUMNS, table.T, strict=True))
    ids = batch.id.tolist() if batch.id else [""] * len(batch)
    column["id"][:] = list(map(_temporary_id, ids, batch.sender.tolist()))
    column["sec_mark"][:] = np.rint(batch.t * 1000) % 60_000 / 1000
    column["count"][:] = np.nan_to_num(np.rint(batch.t * 10)) % 128  # msgCnt, at 10 Hz
    # Just short of north rounds to 360, which is the code for unavailable.
    column["heading"][(column["heading"] >= 359.99375) & (column["heading"] < 360)] = 0
    for name, ends in _SATURATING.items():
        values, spec = column[name], FIELD_SPECS[name]
        for code in spec.unavailable:  # clipping would turn it into a measurement
            values[(values == code) | (values == code / spec.scale)] = math.nan
        np.clip(values, *ends, out=values)
    column["gear"][column["reverse"] == 0] = FORWARD_GEAR
    column["gear"][column["reverse"] == 1] = REVERSE_GEAR
    return table


def _temporary_id(id_: str, sender: str) -> int:
    return int(id_, 16) if _TEMPORARY_ID.fullmatch(id_) else zlib.crc32((id_ or sender).encode())


def _core(table: Floats) -> list[BitField]:
    fields: list[BitField] = []
    for column, bits, low, high, scale, unavailable in CORE.tolist():
        if column == UNUSED:
            fields.append((bits, unavailable))
        else:
            codes = np.rint(table[:, column] * scale)
            codes = np.where((low <= codes) & (codes <= high), codes, unavailable)
            fields.append((bits, codes.astype(np.int64) - low))
    return fields


def _part_two(braking: NDArray[np.bool_]) -> list[BitField]:
    return [
        (3, 0),  # one item
        (6, SAFETY_EXTENSIONS_ID),
        (8, 3),  # its length
        (6, 0b0_1000_0),  # event flags alone, of the usual size
        (EVENT_BITS, braking.astype(np.int64) << (EVENT_BITS - 1 - HARD_BRAKING_BIT)),
        (5, 0),  # fills the item's last byte
    ]


def _frames(body: list[BitField], count: int) -> list[bytes]:
    length = math.ceil(sum(bits for bits, _ in body) / 8)
    fields = [(16, BSM_ID), (8, length), *body]
    columns = [_bits(codes, bits, count) for bits, codes in fields]
    return [frame.tobytes() for frame in np.packbits(np.hstack(columns), axis=1)]


def _bits(codes: Codes | int, bits: int, count: int) -> NDArray[np.uint8]:
    octets = np.full(count, codes, ">u4").view(np.uint8).reshape(count, 4)
    return np.unpackbits(octets, axis=1)[:, -bits:]
