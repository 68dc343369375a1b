"""Cuts the input into pieces that different machines can read."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from drivenorm.formats.containers import Piece, members, pieces_of
from drivenorm.formats.files import is_table
from drivenorm.formats.tables import can_be_cut
from drivenorm.settings import Reading

PIECE_BYTES = 128 * 2**20


def split(paths: Sequence[Path | Piece], reading: Reading) -> Iterator[Piece]:
    """Plain text tables are cut at the ends of lines. Any other file is one piece."""
    for whole in pieces_of(paths):
        whole = replace(whole, path=whole.path.absolute())
        size = whole.path.stat().st_size
        if size <= PIECE_BYTES or not _can_be_cut(whole, reading):
            yield whole
            continue
        cuts = {0, size}
        with whole.path.open("rb") as file:
            for offset in range(PIECE_BYTES, size, PIECE_BYTES):
                cuts.add(file.seek(offset) + len(file.readline()))
        yield from (replace(whole, span=span) for span in itertools.pairwise(sorted(cuts)))


def _can_be_cut(piece: Piece, reading: Reading) -> bool:
    for member in members([piece]):
        head = member.head() if member.plain_path else b""
        return bool(head) and is_table(head) and can_be_cut(head, reading)
    return False
