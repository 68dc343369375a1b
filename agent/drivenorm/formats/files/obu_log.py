"""Parses a record of the log that Wyoming's and Commsignia's on-board units keep.

Its header is little-endian: direction (1 byte), the host's position and motion (16),
Unix seconds (4), milliseconds (2), the result of verifying (1), the payload's length (2).
In an rxMsg log the first byte is the source: a roadside unit, a satellite, a vehicle, SNMP or none.
"""

from pathlib import PurePath

import numpy as np

from drivenorm.formats.wire.decoded import Role
from drivenorm.formats.wire.j2735.bits import Cursor, aim, overran, skip, take
from drivenorm.formats.wire.j2735.layout import COLUMNS
from drivenorm.formats.wire.j2735.uper import Message, T, Verdict
from drivenorm.formats.wire.j2735.wrappers import read_message
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Records
from drivenorm.physics import METRES_PER_DEGREE

_HEADER_BYTES = 26
_SENT, _RECEIVED, _LAST_SOURCE = 0, 1, 4
_LINE_FEED = 0x0A
_START = np.dtype([("direction", "u1"), ("position", "<i4", 2)])  # of a header
_POSITION = [COLUMNS.index("lat"), COLUMNS.index("lon")]
_SPEED = COLUMNS.index("speed")
_OWN_POSITION_M, _FIX_AGE_S = 10.0, 0.5  # the header's fix may be older than the BSM's


def is_rx_log(name: str, data: bytes, messages: Records) -> bool:
    """Whether these are all received messages, so that a first byte of 0 does not mean "sent".

    ODE goes by the file's name. Under another name, a later source shows it, or else "sent" BSMs
    that are not where their headers put the host.
    """
    messages = messages[messages["verdict"] <= Verdict.OTHER_TYPE]
    offsets = messages["place"][:, np.newaxis] + np.arange(_START.itemsize)
    headers = np.frombuffer(data, np.uint8)[offsets].view(_START)[:, 0]
    if PurePath(name).name.startswith("rxMsg") or (headers["direction"] > _RECEIVED).any():
        return True
    host = headers["position"] / 1e7
    is_sent = (headers["direction"] == _SENT) & (messages["verdict"] == Verdict.BSM)
    is_placed = host.any(axis=1) & (np.abs(host[:, 0]) < 90)
    judged = is_sent & is_placed
    north, east = (messages["values"][:, _POSITION] - host)[judged].T * METRES_PER_DEGREE
    apart = np.hypot(north, east * np.cos(np.radians(host[judged, 0])))
    reach = _OWN_POSITION_M + _FIX_AGE_S * np.nan_to_num(messages["values"][judged, _SPEED])
    return bool((apart > reach).sum() > len(apart) / 2)


@helper
def read_record(data: bytes, start: int, end: int, cursor: Cursor, message: Message) -> Verdict:
    aim(cursor, start, end)
    direction = take(data, cursor, 8)
    if direction > _LAST_SOURCE:
        return Verdict.MALFORMED
    skip(cursor, 16)
    seconds = _take_little_endian(data, cursor, 4)
    milliseconds = _take_little_endian(data, cursor, 2)
    skip(cursor, 1)
    length = _take_little_endian(data, cursor, 2)
    skip(cursor, length)
    if overran(cursor):
        return Verdict.TRUNCATED
    payload = start + _HEADER_BYTES
    verdict = read_message(data, payload, payload + length, cursor, message)
    message.values[T] = (1000 * seconds + milliseconds) / 1000
    message.role = Role.HOST if direction == _SENT else Role.REMOTE
    message.end, message.open_ended = payload + length, False
    aim(cursor, message.end, end)
    if take(data, cursor, 8) == _LINE_FEED:  # Commsignia's; no header begins with one
        message.end += 1
    return verdict


@helper
def _take_little_endian(data: bytes, cursor: Cursor, octets: int) -> int:
    number = 0
    for index in range(octets):
        number |= take(data, cursor, 8) << 8 * index
    return number
