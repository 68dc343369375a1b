"""Parses a bare MessageFrame into a `Message`, and turns those into rows and faults."""

import enum
import math
from typing import Annotated

import numpy as np

from drivenorm.bsm import FIELDS
from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.wire.decoded import Decoded, usable_sec_marks
from drivenorm.formats.wire.j2735.bits import Cursor, overran, skip, take, take_length
from drivenorm.formats.wire.j2735.layout import (
    BSM_ID,
    COLUMNS,
    CORE,
    EVENT_BITS,
    HARD_BRAKING_BIT,
    LAST_PART_TWO_ID,
    REVERSE_GEAR,
    SAFETY_EXTENSIONS_ID,
    UNUSED,
)
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Records, Struct

FIRST_MESSAGE_ID = 18  # lower ones belonged to the editions before UPER
LAST_MESSAGE_ID = 255
_FIELD_COUNT = len(FIELDS)
T, HARD_BRAKING, SEC_MARK, ID = map(COLUMNS.index, ("t", "hard_braking", "sec_mark", "id"))
REVERSE, GEAR = map(COLUMNS.index, ("reverse", "gear"))


class Verdict(enum.IntEnum):
    """What a message turned out to be. All but the first two are faults, counted by this name."""

    BSM = 0
    OTHER_TYPE = 1
    TRUNCATED = 2
    MALFORMED = 3
    ENCRYPTED = 4
    OVERSIZED = 5
    UNSUPPORTED_ETSI_CAM = 6


RECOGNISED = (Verdict.BSM, Verdict.OTHER_TYPE, Verdict.UNSUPPORTED_ETSI_CAM)


class Message(Struct):
    place: int  # in the input: an index, a line number or a byte offset
    verdict: int
    frame: int  # the offset of the frame inside its wrappers
    filled: bool  # the frame ends just where its innermost wrapper says
    end: int  # the offset after the message
    open_ended: bool  # a signature of unknown length goes on after `end`
    regular: bool  # the BSM is padded with zeros, and has only parts that J2735 defines today
    searched: bool  # the payload did not simply start with a message
    foreign: bool  # nor does it show any sign of one
    enveloped: bool  # it was taken out of JSON, protobuf or text
    role: int
    values: Annotated[Array[float], len(COLUMNS)]


def collect(messages: Records, faults: Faults, where: Where) -> Decoded:
    """The BSMs among the messages. The others are counted."""
    verdicts, places, values, roles = (messages[n] for n in ("verdict", "place", "values", "role"))
    if verdicts.any():
        for verdict in map(Verdict, np.unique(verdicts[verdicts != Verdict.BSM])):
            found = places[verdicts == verdict].tolist()
            if verdict == Verdict.OTHER_TYPE:
                faults.skipped += len(found)
            else:
                faults.add_all(verdict.name.lower(), found, where)
        bsms = verdicts == Verdict.BSM
        places, values, roles = places[bsms], values[bsms], roles[bsms]
    return Decoded(
        places=places.copy(),
        values=values[:, : len(FIELDS)].copy(),
        ids=values[:, ID].astype(">u4").tobytes().hex(" ", 4).upper().split(),
        sec_marks=usable_sec_marks(values[:, SEC_MARK]),
        roles=roles.astype(np.int8),
    )


@helper
def read_frame(data: bytes, cursor: Cursor, message: Message) -> Verdict:
    """Parse one frame. If it is valid, the cursor is left at its end."""
    message.frame = cursor.at >> 3
    message_id = take(data, cursor, 16)
    if not overran(cursor) and not FIRST_MESSAGE_ID <= message_id <= LAST_MESSAGE_ID:
        return Verdict.MALFORMED
    length = take_length(data, cursor)
    end = cursor.at + 8 * length
    if end > cursor.end:
        return Verdict.TRUNCATED
    if not length or (message_id == BSM_ID and not _read_bsm(data, cursor, end, message)):
        return Verdict.MALFORMED
    cursor.at, message.filled = end, end == cursor.end
    return Verdict.BSM if message_id == BSM_ID else Verdict.OTHER_TYPE


@helper
def _read_bsm(data: bytes, cursor: Cursor, end: int, message: Message) -> bool:
    """A frame has no checksum. It is valid if its codes are legal and its parts fill it exactly."""
    extended = take(data, cursor, 1)
    has_part_two = take(data, cursor, 1)
    has_regional = take(data, cursor, 1)
    for column in range(T + 1, _FIELD_COUNT):  # a field that the frame lacks is unavailable
        message.values[column] = math.nan
    if not _read_core(data, cursor, message):
        return False
    if message.values[GEAR] <= REVERSE_GEAR:
        message.values[REVERSE] = 1.0 if message.values[GEAR] == REVERSE_GEAR else 0.0
    message.regular = not extended
    if has_part_two:
        _read_part_two(data, cursor, message)
    if has_regional:
        for _ in range(take(data, cursor, 2) + 1):
            skip(cursor, 1)  # the region
            skip(cursor, take_length(data, cursor))
    if extended:
        _skip_additions(data, cursor)
    if not end - 8 < cursor.at <= end:
        return False
    if take(data, cursor, end - cursor.at):
        message.regular = False
    return True


@helper
def _read_core(data: bytes, cursor: Cursor, message: Message) -> bool:
    for index in range(len(CORE)):
        field = CORE[index]
        code = take(data, cursor, int(field["bits"])) + field["low"]
        if code > field["high"]:
            return False
        if field["column"] != UNUSED:
            value = math.nan if code == field["unavailable"] else code / field["scale"]
            message.values[field["column"]] = value
    return True


@helper
def _read_part_two(data: bytes, cursor: Cursor, message: Message) -> None:
    for _ in range(take(data, cursor, 3) + 1):
        kind = take(data, cursor, 6)
        length = take_length(data, cursor)
        end = cursor.at + 8 * length
        if kind > LAST_PART_TWO_ID:
            message.regular = False
        elif kind == SAFETY_EXTENSIONS_ID:
            hard_braking = _read_hard_braking(data, cursor)
            if cursor.at <= end:
                message.values[HARD_BRAKING] = hard_braking
        cursor.at = end


@helper
def _read_hard_braking(data: bytes, cursor: Cursor) -> float:
    has_events = take(data, cursor, 5) & 0b01000  # an extension bit, then four presence bits
    if not has_events:
        return math.nan
    resized = take(data, cursor, 1)
    events = take_length(data, cursor) if resized else EVENT_BITS
    cursor.at += HARD_BRAKING_BIT
    return float(take(data, cursor, 1)) if events > HARD_BRAKING_BIT else 0.0


@helper
def _skip_additions(data: bytes, cursor: Cursor) -> None:
    """Skip the extensions of later editions: presence bits, then a length and content for each."""
    present = 0
    for _ in range(take(data, cursor, 7) + 1):
        present += take(data, cursor, 1)
    for _ in range(present):
        skip(cursor, take_length(data, cursor))
