"""A bounded view that slides over a file, however the file is cut into blocks."""

from collections.abc import Iterator


class Window:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._held = bytearray()
        self.offset = 0  # in the file

    def peek(self, size: int, ahead: int = 0) -> bytes:
        """The bytes that lie so far ahead. They are fewer only at the end of the file."""
        end = ahead + size
        while len(self._held) < end and (block := next(self._blocks, None)) is not None:
            self._held += block
        return bytes(self._held[ahead:end])

    def advance(self, size: int) -> None:
        """Pass bytes that have been peeked at."""
        del self._held[:size]
        self.offset += size
