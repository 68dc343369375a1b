"""Cuts text into its XER messages, however they are laid out, and reads on past damaged ones.

Such a file is seldom one XML document, so only each message goes to the XML parser.
"""

import re
from collections.abc import Iterator

from drivenorm.formats.containers import BlockReader
from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.decoded import MAX_PAYLOAD, Decoded
from drivenorm.formats.wire.j2735.layout import BSM_ID
from drivenorm.formats.wire.xer import MAX_COLUMNS, decode

_CHUNK = 1 << 18
_BSM = b"BasicSafetyMessage"
_TAG = re.compile(
    rb"<(?P<closes>/?)(?:\w{1,32}:)?(?P<name>OdeAsn1Data|MessageFrame|CAM|%b)(?:\s[^<>]{0,512})?>"
    % _BSM
)
_LONGEST_TAG = 1024
_MESSAGE_ID = re.compile(rb"<messageId>\s*(\d{1,5})\s*<")
_BEFORE = re.compile(rb"[\r\n]([^<\r\n]*+)[^\r\n]*+\Z")
_AFTER = re.compile(rb"[^<>\r\n]*+(?=[\r\n])")


def recognises(head: bytes) -> bool:
    return (tag := _TAG.search(head)) is not None and b"\0" not in head[: tag.end()]


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    reader, splitter = BlockReader(blocks), _Splitter(faults, name)
    while chunk := reader.peek(_CHUNK):
        reader.advance(len(chunk))
        yield _decode(*splitter.feed(chunk), faults, name)  # even if empty: the caller may give up
    yield _decode(*splitter.feed(b"\n" * MAX_COLUMNS), faults, name)
    splitter.abandon("malformed")


def _decode(lines: list[int], messages: list[bytes], faults: Faults, name: str) -> Decoded:
    return decode(messages, faults, lambda row: f"{name}:{lines[row]}").at(lines)


class _Splitter:
    def __init__(self, faults: Faults, name: str) -> None:
        self._faults, self._name = faults, name
        self._text = b"\n"
        self._searched = 0  # tags are sought from here
        self._start, self._line = 1, 1  # of the latest message
        self._root: bytes | None = None  # the name of its outermost element, until that closes
        self._is_oversized = False

    def feed(self, chunk: bytes) -> tuple[list[int], list[bytes]]:
        """The line that each message starts on, and the message with its other columns."""
        self._text += chunk
        lines, messages = [], []
        horizon = len(self._text) - MAX_COLUMNS  # so that the columns after a tag are in
        for tag in _TAG.finditer(self._text, self._searched, horizon):
            self._searched = tag.end()
            if message := self._take(tag):
                lines.append(self._line)
                messages.append(message)
        self._searched = max(self._searched, horizon - _LONGEST_TAG)
        self._check_size(self._searched)
        if self._root is None or self._is_oversized:
            self._move_to(self._searched)
        dropped = max(0, self._start - MAX_COLUMNS)
        self._text = self._text[dropped:]
        self._start, self._searched = self._start - dropped, self._searched - dropped
        return lines, messages

    def abandon(self, reason: str) -> None:
        """Count the open message, if there is one that has not been counted."""
        if self._root and not self._is_oversized:
            self._faults.add(reason, f"{self._name}:{self._line}")

    def _take(self, tag: re.Match[bytes]) -> bytes | None:
        """The message that this tag completes."""
        if self._root not in (None, tag["name"]):
            return None
        before = self._text[max(0, tag.start() - MAX_COLUMNS) : tag.start()]
        if not tag["closes"]:
            # A BSM whose frame has lost its start has lost its time too.
            if not (tag["name"] == _BSM and before.rstrip().endswith(b"value>")):
                self.abandon("malformed")
                self._move_to(tag.start())
                self._root, self._is_oversized = tag["name"], False
            return None
        if self._root is None:
            if tag["name"] != _BSM:
                self._move_to(tag.start())
                self._faults.add("malformed", f"{self._name}:{self._line}")
            return None
        self._check_size(tag.end())
        self._root = None
        return None if self._is_oversized else self._with_columns(self._start, tag.end())

    def _check_size(self, end: int) -> None:
        if self._root and not self._is_oversized and end - self._start > MAX_PAYLOAD:
            kind = _MESSAGE_ID.search(self._text, self._start, self._start + MAX_PAYLOAD)
            if kind and int(kind[1]) != BSM_ID:  # a MAP is often this large
                self._faults.skipped += 1
            else:
                self.abandon("oversized")
            self._is_oversized = True

    def _with_columns(self, start: int, end: int) -> bytes:
        before = _BEFORE.search(self._text, max(0, start - MAX_COLUMNS), start)
        after = _AFTER.match(self._text, end, end + MAX_COLUMNS)
        return (before[1] if before else b"") + self._text[start : after.end() if after else end]

    def _move_to(self, at: int) -> None:
        self._line += self._text.count(b"\n", self._start, at)
        self._start = max(self._start, at)
