"""Finds the files in folders and zip archives, decompresses gzip, and reads them in blocks."""

import gzip
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from drivenorm.errors import UserError
from drivenorm.formats.faults import Faults

BLOCK = 8 * 2**20
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)


@dataclass(frozen=True)
class Piece:
    """A file on disk, or a range of its bytes."""

    path: Path
    named: bool  # the user named this file, not the folder or archive that holds it
    span: tuple[int, int] = (0, sys.maxsize)  # of bytes; only a text table is ever read in part


@dataclass(frozen=True)
class Member:
    """An open, decompressed file: one on disk, or an entry of a zip archive."""

    name: str
    stream: IO[bytes]
    named: bool
    share_read: Callable[[], float]  # progress through all the input files, from 0 to 1
    span: tuple[int, int] = Piece.span

    @property
    def plain_path(self) -> Path | None:
        """Its path, unless it is compressed, in an archive, or a pipe."""
        return (
            Path(self.name)
            if isinstance(self.stream, io.BufferedReader) and self.stream.seekable()
            else None
        )

    def head(self) -> bytes:
        """The first block of a plain file, even if its span starts later."""
        return next(_blocks_to_line_ends(self.stream, *Piece.span), b"")

    def blocks(self, faults: Faults) -> Iterator[bytes]:
        """The content. A damaged archive is read up to the damage, which is counted."""
        if self.plain_path:
            yield from _blocks_to_line_ends(self.stream, *self.span)
            return
        chunks: list[bytes] = []
        size = 0
        try:
            while chunk := cast(io.BufferedIOBase, self.stream).read1(BLOCK):
                chunks.append(chunk)
                if (size := size + len(chunk)) >= BLOCK:
                    yield b"".join(chunks)
                    chunks, size = [], 0
        except _DAMAGE as error:
            faults.add("damaged_archive", f"{self.name} ({error})")
        if chunks:
            yield b"".join(chunks)


class BlockReader:
    """Reads a file at any byte boundary, holding only the blocks that have been peeked at."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._held = bytearray()
        self.offset = 0  # in the file

    def peek(self, size: int, ahead: int = 0) -> bytes:
        """`size` bytes from `ahead` bytes past the offset; fewer only at the end of the file."""
        end = ahead + size
        while len(self._held) < end and (block := next(self._blocks, None)) is not None:
            self._held += block
        return bytes(self._held[ahead:end])

    def advance(self, size: int) -> None:
        """Move the offset past bytes that have been peeked at."""
        del self._held[:size]
        self.offset += size


def _blocks_to_line_ends(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    """End each block at the end of a line, so that it can be parsed without being copied."""
    # Freeing a large allocation raises glibc's mmap threshold. The blocks then reuse heap
    # memory, which is faster than mapping new pages for each.
    bytes(3 * BLOCK)
    file.seek(start)
    while True:
        beyond = os.pread(file.fileno(), io.DEFAULT_BUFFER_SIZE, file.tell() + BLOCK)
        if not (block := file.read(min(BLOCK + beyond.find(b"\n") + 1, end - file.tell()))):
            return
        yield block


def pieces_of(paths: Sequence[Path | Piece]) -> Iterator[Piece]:
    for path in paths:
        if isinstance(path, Piece):
            yield path
        else:
            yield from (Piece(file, file == path) for file in _files_in(path))


def members(paths: Sequence[Path | Piece]) -> Iterator[Member]:
    pieces = list(pieces_of(paths))
    sizes = [piece.path.stat().st_size for piece in pieces]
    total, done = sum(sizes), 0
    for piece, size in zip(pieces, sizes, strict=True):
        path = piece.path
        with path.open("rb") as file:

            def share_read(file: IO[bytes] = file, done: int = done) -> float:
                return (done + file.tell()) / total if total and file.seekable() else 0.0

            if file.peek(len(_ZIP)).startswith(_ZIP):
                for name, stream in _unzipped(file, path):
                    yield Member(name, _ungzipped(stream), False, share_read)
            else:
                yield Member(str(path), _ungzipped(file), piece.named, share_read, piece.span)
        done += size


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in found if not _is_hidden(file.relative_to(path)))


def _is_hidden(path: PurePath) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _unzipped(file: IO[bytes], path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        with zipfile.ZipFile(file) as archive:
            if "[Content_Types].xml" in archive.namelist():
                raise UserError(f"{path} is a spreadsheet or a document: save it as 'CSV UTF-8'")
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
                if not (entry.is_dir() or _is_hidden(PurePath(entry.filename))):
                    with archive.open(entry) as stream:
                        yield f"{path}/{entry.filename}", stream
    except (*_DAMAGE, RuntimeError) as error:  # RuntimeError: a password, or an unknown method
        raise UserError(f"{path} cannot be unzipped: {error}") from None


def _ungzipped(stream: IO[bytes]) -> IO[bytes]:
    packed = cast(io.BufferedReader, stream).peek(len(_GZIP)).startswith(_GZIP)
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if packed else stream
