"""Reads the files that a user names, whatever their format, as batches in file order."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from drivenorm.bsm import FIELDS, MOTION_FIELDS, Batch
from drivenorm.errors import UserError
from drivenorm.formats.containers import Member, Piece, members, pieces_of
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import recordings, tracks
from drivenorm.formats.tables.dialect import NoBsmsError
from drivenorm.formats.tables.reader import can_be_cut, read_table
from drivenorm.formats.velocity import with_velocities
from drivenorm.settings import Reading

PIECE_BYTES = 128 * 2**20
_TAR, _TAR_AT = (b"ustar\0", b"ustar  \0"), 257


@dataclass(frozen=True)
class Selection:
    """Some vehicles, or all, from `start` up to but not including `end`."""

    vehicles: frozenset[str] = frozenset()
    start: float = -math.inf
    end: float = math.inf

    def apply(self, batch: Batch) -> Batch:
        if self == Selection():
            return batch
        wanted = [not self.vehicles or name in self.vehicles for name in batch.sender.names]
        in_time = (self.start <= batch.t) & (batch.t < self.end)
        return batch[np.array(wanted, bool)[batch.sender.codes] & in_time]


@dataclass
class Source:
    """Some files or folders, and what was wrong with them once they have been read."""

    paths: Sequence[Path | Piece]
    selection: Selection = field(default_factory=Selection)
    reading: Reading = field(default_factory=Reading)
    faults: Faults = field(default_factory=Faults)
    passed_over: list[str] = field(default_factory=list)  # a reason for each file with no BSMs
    rows: Counter[str] = field(default_factory=Counter)  # with keys "read" and "selected"

    @property
    def can_be_read_again(self) -> bool:
        return all(piece.path.is_file() for piece in pieces_of(self.paths))

    def batches(
        self,
        on_progress: Callable[[float], None] = lambda _: None,
        fields: Collection[str] = FIELDS,
    ) -> Generator[Batch, None, None]:
        yield from self.read(fields, on_progress)
        self.check_found()

    def read(
        self, fields: Collection[str], on_progress: Callable[[float], None] = lambda _: None
    ) -> Iterator[Batch]:
        """Fields that are not in `fields` may be NaN or absent, which makes reading faster."""
        self.faults, self.passed_over, self.rows = Faults(), [], Counter()
        for member in members(self.paths):
            try:
                for batch in self._read(member, fields):
                    on_progress(member.share_read())
                    chosen = self.selection.apply(batch)
                    self.rows.update(read=len(batch), selected=len(chosen))
                    if chosen:
                        yield chosen
            except UserError as error:
                if member.named or not isinstance(error, NoBsmsError):
                    raise UserError(f"{member.name}: {error}") from None
                self.passed_over.append(f"{member.name}: {error}")

    def add_counts(self, part: "Source") -> None:
        self.faults.merge(part.faults)
        self.passed_over += part.passed_over
        self.rows += part.rows

    def check_found(self) -> None:
        if not self.rows["read"]:
            raise UserError(
                self.passed_over[0] if self.passed_over else f"{self.paths[0]} holds no file"
            )
        if not self.rows["selected"]:
            raise UserError("no message matches --vehicle, --from and --to")

    def _read(self, member: Member, fields: Collection[str]) -> Iterator[Batch]:
        faults, usable = Faults(), member.span[0] > 0
        blocks = member.blocks(faults)
        head = member.head() if member.span[0] else next(blocks, b"")
        if head.startswith(_TAR, _TAR_AT):
            raise NoBsmsError("this is a tar archive: unpack it, and name the folder")
        blocks = itertools.chain([head], blocks)
        if reader := recordings.reader_for(head):
            parts = reader(blocks, faults, member.name)
            batches = recordings.to_batches(parts, self.reading.host_name, faults, member.name)
        elif read_fixes := tracks.reader_for(head):
            fixes = read_fixes(blocks, faults, member.name)
            batches = with_velocities(
                tracks.to_batches(fixes, self.reading.host_name, faults, member.name)
            )
        else:
            batches = read_table(member, head, blocks, self.reading, fields, faults)
        del head
        motion_only = set(fields) <= set(MOTION_FIELDS)
        for batch in filter(len, batches):
            usable = True
            yield batch.motion_only() if motion_only else batch
        if not usable:
            raise NoBsmsError(_why_unusable(faults))
        self.faults.merge(faults)


def _why_unusable(faults: Faults) -> str:
    if faults.counts[recordings.UNDATED] > faults.counts.total() / 2:
        return (
            "its messages have no time, as their secMark is unavailable: "
            "capture them with `drivenorm record` or as pcap, which note the time of arrival"
        )
    if faults.examples:
        return f"there is no usable row; the first fault is at {faults.examples[0]}"
    if faults.skipped:
        return f"its {faults.skipped:,} messages are all of other types than the BSM"
    return "there is no usable row"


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
        if not head or head.startswith(_TAR, _TAR_AT) or recordings.reader_for(head):
            return False
        return can_be_cut(head, reading)
    return False
