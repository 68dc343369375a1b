"""Cuts a JSON file into its objects, however they are laid out, and reads on past damaged ones."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.decoded import MAX_PAYLOAD
from drivenorm.kernels.jit import helper, kernel

MAX_DEPTH = 64

Objects = tuple[list[int], list[bytes]]  # the line that each object starts on, and its bytes

_MAX_BATCH = 8192
_QUOTE, _BACKSLASH, _NEWLINE, _SPACE, _OPEN_OBJECT = b'"\\\n {'
_OPENERS, _CLOSERS = tuple(b"{["), tuple(b"}]")
_BEFORE_OBJECT, _AFTER_STRING = tuple(b":,["), tuple(b":,]}")
_BETWEEN_RECORDS = tuple(b" \t\r\n[,]\xef\xbb\xbf")  # the last three are a byte order mark

_OPENING = re.compile(rb'\{(?:\s{0,64}("[^"\n{]{1,64}"))?')  # and the object's first key
_CONTEXT = 256  # bytes to either side of a brace that tell whether a record starts there


class _Stop(enum.IntEnum):
    """Why a scan ended. The last three are reasons for a fault."""

    COMPLETE = 0
    OUT_OF_TEXT = 1
    MALFORMED = 2
    OVERSIZED = 3
    TOO_DEEP = 4


def split(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Objects]:
    """The top-level objects in consecutive blocks of a file, or those in its top-level array."""
    splitter = _Splitter(faults, name)
    waiting = bytearray()
    for block in blocks:
        waiting += block
        # An unfinished object is scanned again from its start. Waiting until the text has
        # doubled keeps the total time linear.
        if len(waiting) >= splitter.unread:
            yield from splitter.feed(waiting, is_last=False)
            waiting.clear()
    yield from splitter.feed(waiting, is_last=True)


@dataclass(frozen=True, slots=True)
class _RecordStart:
    """What the start of a record looks like. After damage, brackets cannot be trusted to tell."""

    indent: int
    first_key: bytes | None

    def fits(self, text: bytes, opening: re.Match[bytes]) -> bool:
        before = _line_before(text, opening.start())
        if not before.strip() and len(before) <= self.indent:
            return True
        return self.first_key in (None, opening[1]) and not before.rstrip().endswith(b":")


class _Splitter:
    def __init__(self, faults: Faults, name: str) -> None:
        self._faults, self._name = faults, name
        self._text, self._at, self._line = b"", 0, 1
        self._spans = np.empty((_MAX_BATCH, 3), np.int64)
        self._last_record = b""
        self._sought: _RecordStart | None = None

    @property
    def unread(self) -> int:
        return len(self._text) - self._at

    def feed(self, more: bytearray, is_last: bool) -> Iterator[Objects]:
        dropped = max(0, self._at - _CONTEXT)
        self._text, self._at = self._text[dropped:] + more, self._at - dropped
        lines: list[int] = []
        records: list[bytes] = []
        while self._reach_record(is_last):
            stop = self._take_records(lines, records)
            if len(records) >= _MAX_BATCH:
                yield lines, records
                lines, records = [], []
            if stop == _Stop.OUT_OF_TEXT and not (is_last and self.unread):
                break
            if stop != _Stop.COMPLETE:
                self._reject(_Stop.MALFORMED if stop == _Stop.OUT_OF_TEXT else stop)
                if self._faults.counts.total() % _MAX_BATCH == 0:  # the caller may give up
                    yield lines, records
                    lines, records = [], []
        if records:
            yield lines, records

    def _take_records(self, lines: list[int], records: list[bytes]) -> _Stop:
        text, spans = self._text, self._spans[len(records) :]
        octets = np.frombuffer(text, np.uint8)
        stop, count, self._at, self._line = _find_objects(octets, self._at, self._line, spans)
        if count:
            starts, ends, first_lines = spans[:count].T.tolist()
            lines += first_lines
            records += [text[start:end] for start, end in zip(starts, ends, strict=True)]
            self._last_record = records[-1]
        return _Stop(stop)

    def _reject(self, reason: _Stop) -> None:
        self._faults.add(reason.name.lower(), f"{self._name}:{self._line}")
        before = _line_before(self._text, self._at)
        first_key = _first_key(self._text, self._at) or _first_key(self._last_record, 0)
        self._sought = _RecordStart(len(before) - len(before.lstrip()), first_key)
        self._skip_to(self._at + 1)

    def _reach_record(self, is_last: bool) -> bool:
        """After damage, skip to where a record starts. False if that takes more text."""
        if self._sought is None:
            return True
        horizon = len(self._text) if is_last else max(self._at, len(self._text) - _CONTEXT)
        for opening in _OPENING.finditer(self._text, self._at):
            if opening.start() < horizon and self._sought.fits(self._text, opening):
                self._skip_to(opening.start())
                self._sought = None
                return True
        self._skip_to(horizon)
        return False

    def _skip_to(self, at: int) -> None:
        self._line += self._text.count(b"\n", self._at, at)
        self._at = at


def _line_before(text: bytes, at: int) -> bytes:
    return text[max(0, at - _CONTEXT) : at].rpartition(b"\n")[2]


def _first_key(text: bytes, at: int) -> bytes | None:
    opening = _OPENING.match(text, at)
    return opening[1] if opening else None


@kernel
def _find_objects(
    text: NDArray[np.uint8], at: int, line: int, spans: NDArray[np.int64]
) -> tuple[int, int, int, int]:
    """Note each object's start, end and line, until `spans` is full or an object is bad or cut.

    Returns why it stopped, the number of objects, and the offset and line to go on from.
    """
    for count in range(len(spans)):
        while at < len(text) and text[at] in _BETWEEN_RECORDS:
            line += text[at] == _NEWLINE
            at += 1
        stop, end, newlines = _scan_object(text, at)
        if stop != _Stop.COMPLETE:
            return stop.value, count, at, line
        spans[count, 0], spans[count, 1], spans[count, 2] = at, end, line
        at, line = end, line + newlines
    return _Stop.COMPLETE.value, len(spans), at, line


@helper
def _scan_object(text: NDArray[np.uint8], start: int) -> tuple[_Stop, int, int]:
    """The object's end and its number of line ends. Checks only for signs of truncation."""
    if start < len(text) and text[start] != _OPEN_OBJECT:
        return _Stop.MALFORMED, start, 0
    limit = min(len(text), start + MAX_PAYLOAD)
    at, depth, newlines, previous = start, 0, 0, _BEFORE_OBJECT[0]
    while at < limit:
        byte = text[at]
        at += 1
        if byte <= _SPACE:
            newlines += byte == _NEWLINE
            continue
        if previous == _QUOTE and byte not in _AFTER_STRING:
            return _Stop.MALFORMED, at, 0
        if byte == _QUOTE:
            at = _end_of_string(text, at, limit)
            if at < limit and text[at] == _NEWLINE:
                return _Stop.MALFORMED, at, 0
            at += 1
        elif byte in _OPENERS:
            depth += 1
            if previous not in _BEFORE_OBJECT:
                return _Stop.MALFORMED, at, 0
            if depth > MAX_DEPTH:
                return _Stop.TOO_DEEP, at, 0
        elif byte in _CLOSERS:
            depth -= 1
            if depth == 0:
                return _Stop.COMPLETE, at, newlines
        previous = byte
    return _Stop.OVERSIZED if limit < len(text) else _Stop.OUT_OF_TEXT, at, 0


@helper
def _end_of_string(text: NDArray[np.uint8], at: int, limit: int) -> int:
    """Where the closing quote is, or the line end or limit that comes before it."""
    escaped = False
    while at < limit and text[at] != _NEWLINE and (escaped or text[at] != _QUOTE):
        escaped = not escaped and text[at] == _BACKSLASH
        at += 1
    return at
