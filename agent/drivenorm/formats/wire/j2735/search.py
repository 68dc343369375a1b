"""Finds a frame among a vendor's own bytes, whatever their layout.

A frame has no checksum, and its first bytes also occur in headers and data. So one that is found
by searching must pass more checks than one that stands where it should.
"""

from drivenorm.formats.wire.decoded import END_OF_LEAP_SECOND
from drivenorm.formats.wire.j2735.bits import Cursor, aim, skip, take
from drivenorm.formats.wire.j2735.layout import COLUMNS, REVERSE_GEAR
from drivenorm.formats.wire.j2735.uper import FIRST_MESSAGE_ID, GEAR, SEC_MARK, Message, Verdict
from drivenorm.formats.wire.j2735.wrappers import SIGNED, UNSECURED, read_message
from drivenorm.kernels.jit import helper, rare_helper

MAX_PREFIX = 512

_LAST_USUAL_ID = 63  # those above are unassigned, or for tests
_LAT, _ELEV, _SPEED, _WIDTH, _LENGTH = map(
    COLUMNS.index, ("lat", "elev", "speed", "width", "length")
)
_CAM_LEADS = (0x0102, 0x0202)  # the protocol's version, and the type of message
_CAM_PORT = 2001 << 16  # the BTP header that GeoNetworking puts before a CAM
_SHORTEST_CAM = 26


@helper
def find_message(data: bytes, start: int, end: int, cursor: Cursor, message: Message) -> Verdict:
    """Parse the message at `start`, or else the first BSM within MAX_PREFIX bytes of it."""
    verdict = _read_at(data, start, end, cursor, message)
    if verdict <= Verdict.OTHER_TYPE and message.filled:
        return verdict
    message.searched, starts_with_bsm = True, verdict == Verdict.BSM
    if _is_cam(data, start, end, cursor):
        verdict = Verdict.UNSUPPORTED_ETSI_CAM
    for at in range(start, min(start + MAX_PREFIX + 1, end - 1)):
        lead = data[at] << 8 | data[at + 1]
        if lead in (SIGNED, UNSECURED) or FIRST_MESSAGE_ID <= lead <= _LAST_USUAL_ID:
            found = _read_at(data, at, end, cursor, message)
            if found == Verdict.BSM and _is_credible(message):
                return found
            if found == Verdict.TRUNCATED and lead == SIGNED:
                verdict = found  # its frame may be whole, but the message is not
                break
            if found == Verdict.OTHER_TYPE and message.filled:
                verdict = found
        elif lead == _CAM_PORT >> 16 and _is_cam_packet(data, at, end, cursor):
            verdict = Verdict.UNSUPPORTED_ETSI_CAM
            break
    return _read_at(data, start, end, cursor, message) if starts_with_bsm else verdict


@rare_helper
def _read_at(data: bytes, start: int, end: int, cursor: Cursor, message: Message) -> Verdict:
    return read_message(data, start, end, cursor, message)


@helper
def _is_credible(message: Message) -> bool:
    """Where no length or end confirms the frame, it must describe a road vehicle.

    Nothing is asked of its accelerations or yaw rate, so that a crash still passes.
    """
    values = message.values
    is_odd = (  # comparisons with NaN are false, so any field may be unavailable
        values[SEC_MARK] >= END_OF_LEAP_SECOND
        or values[GEAR] > REVERSE_GEAR
        or abs(values[_LAT]) > 80
        or values[_ELEV] > 5000
        or values[_SPEED] > 70
        or values[_WIDTH] > 4
        or values[_LENGTH] > 30
    )
    return message.regular and (message.filled or not is_odd)


@helper
def _is_cam_packet(data: bytes, start: int, end: int, cursor: Cursor) -> bool:
    aim(cursor, start, end)
    return take(data, cursor, 32) == _CAM_PORT and _is_cam(data, start + 4, end, cursor)


@helper
def _is_cam(data: bytes, start: int, end: int, cursor: Cursor) -> bool:
    aim(cursor, start, end)
    if end - start < _SHORTEST_CAM or take(data, cursor, 16) not in _CAM_LEADS:
        return False
    skip(cursor, 6)  # the station and the time
    return take(data, cursor, 8) & 0x9F == 0  # no extensions, and a station type below 16
