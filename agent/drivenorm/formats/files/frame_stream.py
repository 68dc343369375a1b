"""Reads binary files of J2735 messages, back to back or in an OBU log.

After damage it resynchronises: it searches byte by byte for the next message that is valid.
"""

from collections.abc import Callable, Iterator

import numpy as np

from drivenorm.formats.containers import BlockReader
from drivenorm.formats.faults import Faults
from drivenorm.formats.files.obu_log import is_rx_log, read_record
from drivenorm.formats.wire.decoded import Decoded, Role
from drivenorm.formats.wire.j2735.bits import Cursor, aim, take
from drivenorm.formats.wire.j2735.layout import BSM_ID
from drivenorm.formats.wire.j2735.uper import Message, Verdict, collect
from drivenorm.formats.wire.j2735.wrappers import read_message
from drivenorm.kernels.jit import helper, kernel, rare_helper
from drivenorm.kernels.structs import Array, Records, Struct

MAX_MESSAGE = 16_384
MAX_CERTIFICATE = 1024
# Checking a message may parse one that starts inside it, and the one after that.
_LOOKAHEAD = 4 * MAX_MESSAGE
_CHUNK = 8 * _LOOKAHEAD
_BATCH = 8192
_FEWEST_HEADERS = 3
# Shares of a file. Other types can parse by chance; BSMs may stand between long headers.
_MIN_VALID, _MIN_BSMS = 0.25, 0.06


class Walk(Struct):
    """The state of the pass over a file."""

    logged: bool  # each message stands behind an OBU log's header
    in_damage: bool  # the damage has been counted, and the next valid message is being sought
    at: int
    cursor: Cursor
    probe: Message  # scratch space for trial parses


def read_frames(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    return _read(blocks, faults, name, logged=False)


def read_log(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    return _read(blocks, faults, name, logged=True)


def reader_for(head: bytes) -> Callable[[Iterator[bytes], Faults, str], Iterator[Decoded]] | None:
    """An OBU log also parses as plain frames, but less of it does, because of its headers."""
    as_frames, as_log = (_coverage(head, logged=logged) for logged in (False, True))
    valid, bsms = max(as_frames, as_log)
    if valid < _MIN_VALID and bsms < _MIN_BSMS:
        return None
    return read_log if as_log > as_frames else read_frames


def _coverage(head: bytes, *, logged: bool) -> tuple[float, float]:
    """The shares of these bytes that read as valid messages, and as BSMs."""
    messages = _step(head, len(head), Walk.new(logged=logged))
    shares, verdicts = (messages["end"] - messages["place"]) / len(head), messages["verdict"]
    return shares[verdicts <= Verdict.OTHER_TYPE].sum(), shares[verdicts == Verdict.BSM].sum()


def _read(blocks: Iterator[bytes], faults: Faults, name: str, *, logged: bool) -> Iterator[Decoded]:
    reader, walk = BlockReader(blocks), Walk.new(logged=logged)
    all_received = False
    while data := reader.peek(_CHUNK):
        stop = len(data) - _LOOKAHEAD if len(data) == _CHUNK else len(data)
        messages = _without_headers(_step(data, stop, walk), int(walk.at))
        if all_received := all_received or (logged and is_rx_log(name, data, messages)):
            messages["role"] = Role.REMOTE
        messages["place"] += reader.offset
        reader.advance(int(walk.at))
        if decoded := collect(messages, faults, lambda offset: f"{name} at byte {offset}"):
            yield decoded


def _without_headers(messages: Records, end: int) -> Records:
    """A gap of one size before nearly every message is a vendor's header, and not damage."""
    is_gap = messages["verdict"] > Verdict.OTHER_TYPE
    if is_gap.sum() < _FEWEST_HEADERS:
        return messages
    sizes = np.diff(messages["place"], append=end)
    is_header = is_gap & (sizes == np.bincount(sizes[is_gap]).argmax())
    is_regular = is_header.sum() >= max(_FEWEST_HEADERS, 0.9 * (~is_gap).sum())
    return messages[~is_header] if is_regular else messages


def _step(data: bytes, stop: int, walk: Walk) -> Records:
    messages = Message.zeros(_BATCH)
    walk.at = 0
    return messages[: _walk(data, stop, walk, messages)]


@kernel
def _walk(data: bytes, stop: int, walk: Walk, messages: Array[Message]) -> int:
    """Note the messages that start before `stop`, and one fault for each stretch of damage."""
    count = 0
    while count < len(messages):
        if walk.in_damage:
            walk.at = _find_sync_point(data, int(walk.at), stop, walk)
        if walk.at >= stop:
            break
        message = messages[count]
        count += 1
        message.place, message.searched = walk.at, walk.in_damage
        message.verdict = _parse(data, int(walk.at), walk, message)
        walk.in_damage = message.verdict > Verdict.OTHER_TYPE
        if walk.in_damage:
            walk.at += 1
        else:
            _find_end(data, walk, message)
            walk.at = message.end
    return count


@helper
def _find_end(data: bytes, walk: Walk, message: Message) -> None:
    """Find where a message really ends.

    A truncated message can still parse, by taking the start of the next one as its own end.
    """
    # With nothing to confirm its length, the cut may even lie in the message's wrappers.
    is_vague = message.verdict == Verdict.OTHER_TYPE and not message.filled
    inside, end = int(message.place if is_vague else message.frame) + 1, int(message.end)
    if message.open_ended:
        message.end = _find_sync_point(data, inside, min(end + MAX_CERTIFICATE, len(data)), walk)
    elif end < len(data) and not _next_is_intact(data, walk, message):
        message.end = _find_sync_point(data, inside, end, walk)
        # After one gap another is likely, as between a vendor's headers, so weak signs don't count.
        is_bare = message.frame == message.place and not message.searched
        if is_bare and message.end == end and not _has_bsm_id(data, end, walk):
            message.end = _find_other_type(data, inside, end, walk)
    if message.end < end:
        message.verdict = Verdict.TRUNCATED


@helper
def _next_is_intact(data: bytes, walk: Walk, message: Message) -> bool:
    """Whether a message follows whose wrappers are no shorter, and so were not cut into."""
    end, wrapping = int(message.end), message.frame - message.place
    return _is_sync_point(data, end, walk) and walk.probe.frame - end >= wrapping


@helper
def _find_sync_point(data: bytes, start: int, stop: int, walk: Walk) -> int:
    for at in range(start, stop):
        if _is_sync_point(data, at, walk):
            return at
    return max(start, stop)


@helper
def _is_sync_point(data: bytes, at: int, walk: Walk) -> bool:
    """Whether a message starts here that is unlikely to be random bytes.

    In types other than the BSM only the length can be checked, so a wrapper must confirm it.
    """
    verdict = _parse(data, at, walk, walk.probe)
    if verdict == Verdict.OTHER_TYPE:
        return walk.probe.frame > at and walk.probe.filled
    return verdict == Verdict.BSM


@helper
def _find_other_type(data: bytes, start: int, stop: int, walk: Walk) -> int:
    """Find a weaker sign of truncation: a bare non-BSM frame that ends at a sync point."""
    for at in range(start, stop):
        is_other = _parse(data, at, walk, walk.probe) == Verdict.OTHER_TYPE
        if is_other and _is_sync_point(data, int(walk.probe.end), walk):
            return at
    return stop


@helper
def _has_bsm_id(data: bytes, at: int, walk: Walk) -> bool:
    aim(walk.cursor, at, len(data))
    return take(data, walk.cursor, 16) == BSM_ID


@rare_helper
def _parse(data: bytes, at: int, walk: Walk, message: Message) -> Verdict:
    end = min(at + MAX_MESSAGE, len(data))
    if walk.logged:
        return read_record(data, at, end, walk.cursor, message)
    return read_message(data, at, end, walk.cursor, message)
