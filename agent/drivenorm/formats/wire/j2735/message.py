"""The result of parsing one message, and its conversion to rows and faults."""

import enum
from typing import Annotated

import numpy as np

from drivenorm.bsm import FIELDS
from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735.layout import COLUMNS
from drivenorm.kernels.structs import Array, Records, Struct

T, HARD_BRAKING, SEC_MARK, ID = map(COLUMNS.index, ("t", "hard_braking", "sec_mark", "id"))


class Verdict(enum.IntEnum):
    """What a message turned out to be. All but the first two are faults, counted by this name."""

    BSM = 0
    OTHER_TYPE = 1
    TRUNCATED = 2
    MALFORMED = 3
    ENCRYPTED = 4
    OVERSIZED = 5


class Message(Struct):
    place: int  # in the input: an index, a line number or a byte offset
    verdict: int
    frame: int  # the offset of the frame inside its wrappers
    filled: bool  # the frame ends just where its innermost wrapper says
    end: int  # the offset after the message
    open_ended: bool  # a signature of unknown length goes on after `end`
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
        sec_marks=values[:, SEC_MARK].copy(),
        roles=roles.astype(np.int8),
    )
