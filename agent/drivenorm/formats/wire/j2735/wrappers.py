"""Parses the WSMP (IEEE 1609.3) and security (IEEE 1609.2) layers around a frame."""

import math

from drivenorm.formats.units import ITS_EPOCH
from drivenorm.formats.wire.j2735.bits import Cursor, aim, overran, skip, take, take_length
from drivenorm.formats.wire.j2735.layout import BSM_ID
from drivenorm.formats.wire.j2735.uper import Message, T, Verdict, read_frame
from drivenorm.kernels.jit import helper

# The first two bytes of each layer. Both begin with their version, which is 3.
UNSECURED, SIGNED, ENCRYPTED = 0x0380, 0x0381, 0x0382
WSMP, WSMP_WITH_TRANSPORT_OPTIONS = 0x0300, 0x0301
WSMP_WITH_OPTIONS = 0x0B  # one byte: the number of options follows

_BSM_SERVICE, _ADVERTISING_SERVICE = 0x20, 0x8007  # PSIDs, as WSMP writes them
_ADVERTISEMENT_VERSION = 3  # the first four bits of a WSA
_SIGNS_ITS_DATA = 0x40
_HAS_TIME = 0x40  # the only option in the header of a BSM
_DIGEST = 0x80
_DIGEST_BYTES, _SHORTEST_SIGNATURE_BYTES = 8, 66
_P256_SIGNATURES = (0x8080, 0x8082, 0x8083)  # those whose point takes 32 bytes
# 1609.2 counts atomic time from 2004. UTC has had five leap seconds since, the last in 2016.
_EPOCH = ITS_EPOCH - 5


@helper
def read_message(data: bytes, start: int, end: int, cursor: Cursor, message: Message) -> Verdict:
    """Parse the message at `start`, in whatever wrappers. It may stop short of `end`."""
    aim(cursor, start, end)
    message.values[T] = math.nan
    message.open_ended = message.filled = False
    lead = _peek(data, cursor)
    in_wsmp = lead in (WSMP, WSMP_WITH_TRANSPORT_OPTIONS) or lead >> 8 == WSMP_WITH_OPTIONS
    service = _read_wsmp_header(data, cursor) if in_wsmp else 0
    if in_wsmp and not _narrow(cursor, take_length(data, cursor)):
        return Verdict.TRUNCATED
    verdict = _read_secured(data, cursor, message, service)
    if in_wsmp:
        cursor.at, message.open_ended = cursor.end, False
    message.end = cursor.at >> 3
    return verdict


@helper
def _read_wsmp_header(data: bytes, cursor: Cursor) -> int:
    """Returns the PSID, which names the service. The content's length follows."""
    if take(data, cursor, 8) == WSMP_WITH_OPTIONS:
        _skip_options(data, cursor)
    has_transport_options = take(data, cursor, 8) & 1
    service = take(data, cursor, 8)  # each leading one of a PSID adds a byte
    more_bits = 8 * (int(service >= 0x80) + int(service >= 0xC0) + int(service >= 0xE0))
    service = service << more_bits | take(data, cursor, more_bits)
    if has_transport_options:
        _skip_options(data, cursor)
    return service


@helper
def _skip_options(data: bytes, cursor: Cursor) -> None:
    for _ in range(take(data, cursor, 8) & 0x1F):  # the mask bounds the loop on damaged input
        skip(cursor, 1)
        skip(cursor, take_length(data, cursor))


@helper
def _read_secured(data: bytes, cursor: Cursor, message: Message, service: int) -> Verdict:
    """Parse a frame with or without the 1609.2 layer."""
    lead = _peek(data, cursor)
    if lead == ENCRYPTED:
        return Verdict.ENCRYPTED
    if lead == SIGNED:
        skip(cursor, 3)  # the lead and the hash algorithm
        if take(data, cursor, 24) != _SIGNS_ITS_DATA << 16 | UNSECURED:
            return Verdict.TRUNCATED if overran(cursor) else Verdict.MALFORMED
    elif lead == UNSECURED:
        skip(cursor, 2)
    is_secured, outer_end = lead in (SIGNED, UNSECURED), cursor.end
    if is_secured and not _narrow(cursor, _take_oer_length(data, cursor)):
        return Verdict.TRUNCATED
    content = _peek(data, cursor)
    verdict = read_frame(data, cursor, message)
    if verdict == Verdict.MALFORMED and _is_no_frame(content, service, is_secured):
        verdict, message.filled = Verdict.OTHER_TYPE, service == _ADVERTISING_SERVICE
    if not is_secured:
        return verdict
    cursor.at, cursor.end = cursor.end, outer_end
    if lead == SIGNED:
        _read_signing(data, cursor, message)
    return Verdict.TRUNCATED if overran(cursor) else verdict


@helper
def _is_no_frame(lead: int, service: int, is_secured: bool) -> bool:
    """Wrappers also carry other things than J2735, such as service advertisements (WSAs)."""
    if service:
        return service != _BSM_SERVICE and lead != BSM_ID
    return is_secured and lead >> 12 == _ADVERTISEMENT_VERSION


@helper
def _read_signing(data: bytes, cursor: Cursor, message: Message) -> None:
    """Read the time, and skip the signature. Certificates and rarer headers are left unparsed."""
    header = take(data, cursor, 8)
    skip(cursor, take(data, cursor, 8))  # the PSID
    if header & _HAS_TIME:
        skip(cursor, 1)  # the time's top byte, which is zero for the next two thousand years
        message.values[T] = _EPOCH + take(data, cursor, 56) / 1e6
    message.open_ended = True
    if header == _HAS_TIME and take(data, cursor, 8) == _DIGEST:
        skip(cursor, _DIGEST_BYTES)
        message.open_ended = _peek(data, cursor) not in _P256_SIGNATURES
    skip(cursor, _SHORTEST_SIGNATURE_BYTES)


@helper
def _take_oer_length(data: bytes, cursor: Cursor) -> int:
    first = take(data, cursor, 8)
    return first if first < 0x80 else take(data, cursor, 8 * min(first & 0x7F, 4))


@helper
def _narrow(cursor: Cursor, length: int) -> bool:
    """Confine the cursor to the next `length` bytes, if there are as many."""
    end = cursor.at + 8 * length
    if end > cursor.end:
        return False
    cursor.end = end
    return True


@helper
def _peek(data: bytes, cursor: Cursor) -> int:
    lead = take(data, cursor, 16)
    cursor.at -= 16
    return lead
