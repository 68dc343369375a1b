"""Decodes binary messages that arrive one to a payload, with or without a vendor's bytes."""

from collections.abc import Sequence

import numpy as np

from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.wire.decoded import MAX_PAYLOAD, Decoded
from drivenorm.formats.wire.j2735 import wrappers
from drivenorm.formats.wire.j2735.bits import Cursor
from drivenorm.formats.wire.j2735.search import find_message
from drivenorm.formats.wire.j2735.uper import (
    FIRST_MESSAGE_ID,
    LAST_MESSAGE_ID,
    Message,
    Verdict,
    collect,
)
from drivenorm.kernels.jit import kernel
from drivenorm.kernels.structs import Array, Records

CAM_FAULT = Verdict.UNSUPPORTED_ETSI_CAM.name.lower()
_LEADS = frozenset(
    lead.to_bytes(2)
    for lead in (
        *range(FIRST_MESSAGE_ID, LAST_MESSAGE_ID + 1),
        *(wrappers.UNSECURED, wrappers.SIGNED, wrappers.ENCRYPTED),
        *(wrappers.WSMP, wrappers.WSMP_WITH_TRANSPORT_OPTIONS),
        *(wrappers.WSMP_WITH_OPTIONS << 8 | options for options in range(32)),
    )
)


def is_frame(head: bytes) -> bool:
    """Whether these bytes can start a frame or a wrapper. No msgpack map or JSON text does."""
    return head[:2] in _LEADS


def is_cam(head: bytes) -> bool:
    """Whether these bytes start with ETSI's counterpart of the BSM, which is not decoded."""
    return bool(parse([head])["verdict"][0] == Verdict.UNSUPPORTED_ETSI_CAM)


def decode(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    """The BSMs among the payloads, with a time only if signed. The others are counted."""
    return collect(parse(payloads), faults, where)


def parse(payloads: Sequence[bytes]) -> Records:
    """A Message for each payload, with the time of signing if it has one."""
    messages = Message.zeros(len(payloads))
    lengths = np.fromiter(map(len, payloads), np.int64, len(payloads))
    _parse(b"".join(payloads), lengths, Cursor.new(), messages)
    return messages


@kernel
def _parse(data: bytes, lengths: Array[int], cursor: Cursor, messages: Array[Message]) -> None:
    start = 0
    for index in range(len(lengths)):
        message, end = messages[index], start + int(lengths[index])
        message.place = index
        if end - start > MAX_PAYLOAD:
            message.verdict = Verdict.OVERSIZED
        else:
            message.verdict = find_message(data, start, end, cursor, message)
        start = end
