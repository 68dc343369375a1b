"""Reads binary files of messages back to back, and finds its feet again after damage."""

from collections.abc import Iterator

from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735.bits import Cursor, aim, take
from drivenorm.formats.wire.j2735.layout import BSM_ID
from drivenorm.formats.wire.j2735.message import Message, Verdict, collect
from drivenorm.formats.wire.j2735.obu_log import read_record
from drivenorm.formats.wire.j2735.window import Window
from drivenorm.formats.wire.j2735.wrappers import read_message
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Records, Struct

MAX_MESSAGE = 16_384
MAX_CERTIFICATE = 1024
# Judging a message may look at one that starts inside it, and at the one after that.
_LOOKAHEAD = 4 * MAX_MESSAGE
_WINDOW = 8 * _LOOKAHEAD
_BATCH = 8192


class Walk(Struct):
    logged: bool  # each message stands behind an OBU log's header
    lost: bool  # in damage that has been counted
    at: int
    cursor: Cursor
    probe: Message


def read_frames(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    return _read(blocks, faults, name, logged=False)


def read_log(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    return _read(blocks, faults, name, logged=True)


def coverage(head: bytes, *, logged: bool) -> float:
    """The share of these bytes that reads as sound messages."""
    messages = _step(head, len(head), Walk.new(logged=logged))
    sound = messages[messages["verdict"] <= Verdict.OTHER_TYPE]
    return float((sound["end"] - sound["place"]).sum() / max(len(head), 1))


def _read(blocks: Iterator[bytes], faults: Faults, name: str, *, logged: bool) -> Iterator[Decoded]:
    window, walk = Window(blocks), Walk.new(logged=logged)
    while data := window.peek(_WINDOW):
        stop = len(data) - _LOOKAHEAD if len(data) == _WINDOW else len(data)
        messages = _step(data, stop, walk)
        messages["place"] += window.offset
        window.advance(int(walk.at))
        if decoded := collect(messages, faults, lambda offset: f"{name} at byte {offset}"):
            yield decoded


def _step(data: bytes, stop: int, walk: Walk) -> Records:
    messages = Message.zeros(_BATCH)
    walk.at = 0
    return messages[: _walk(data, stop, walk, messages)]


@kernel
def _walk(data: bytes, stop: int, walk: Walk, messages: Array[Message]) -> int:
    """Note the messages that start before `stop`, and one fault for each stretch of damage."""
    count = 0
    while count < len(messages):
        if walk.lost:
            walk.at = _find_foothold(data, int(walk.at), stop, walk)
        if walk.at >= stop:
            break
        message = messages[count]
        count += 1
        message.place = walk.at
        message.verdict = _parse(data, int(walk.at), walk, message)
        walk.lost = message.verdict > Verdict.OTHER_TYPE
        if walk.lost:
            walk.at += 1
        else:
            _settle_end(data, walk, message)
            walk.at = message.end
    return count


@helper
def _settle_end(data: bytes, walk: Walk, message: Message) -> None:
    """Find where a message that looks sound really ends. A cut one swallows what follows it."""
    inside, end = int(message.frame) + 1, int(message.end)
    if message.open_ended:
        message.end = _find_foothold(data, inside, min(end + MAX_CERTIFICATE, len(data)), walk)
    elif end < len(data) and not _is_followed_by_its_like(data, walk, message):
        message.end = _find_foothold(data, inside, end, walk)
        is_bare = message.frame == message.place
        if is_bare and message.end == end and not _has_bsm_id(data, end, walk):
            message.end = _find_other_type(data, inside, end, walk)
    if message.end < end:
        message.verdict = Verdict.TRUNCATED


@helper
def _is_followed_by_its_like(data: bytes, walk: Walk, message: Message) -> bool:
    """If the next message has less wrapping, the rest of that may have been swallowed."""
    end, wrapping = int(message.end), message.frame - message.place
    return _is_foothold(data, end, walk) and walk.probe.frame - end >= wrapping


@helper
def _find_foothold(data: bytes, start: int, stop: int, walk: Walk) -> int:
    for at in range(start, stop):
        if _is_foothold(data, at, walk):
            return at
    return max(start, stop)


@helper
def _is_foothold(data: bytes, at: int, walk: Walk) -> bool:
    """Whether a message starts here that is hardly chance.

    Of other types than the BSM only the length can be checked, so they need a wrapper to agree.
    """
    verdict = _parse(data, at, walk, walk.probe)
    if verdict == Verdict.OTHER_TYPE:
        return walk.probe.frame > at and walk.probe.filled
    return verdict == Verdict.BSM


@helper
def _find_other_type(data: bytes, start: int, stop: int, walk: Walk) -> int:
    """The weaker sign of a cut: a bare frame of another type that ends just where a BSM starts."""
    for at in range(start, stop):
        is_other = _parse(data, at, walk, walk.probe) == Verdict.OTHER_TYPE
        if is_other and _is_foothold(data, int(walk.probe.end), walk):
            return at
    return stop


@helper
def _has_bsm_id(data: bytes, at: int, walk: Walk) -> bool:
    aim(walk.cursor, at, len(data))
    return take(data, walk.cursor, 16) == BSM_ID


@helper
def _parse(data: bytes, at: int, walk: Walk, message: Message) -> Verdict:
    end = min(at + MAX_MESSAGE, len(data))
    if walk.logged:
        return read_record(data, at, end, walk.cursor, message)
    return read_message(data, at, end, walk.cursor, message)
