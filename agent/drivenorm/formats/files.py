"""Reads the files that a user names, as batches in file order."""

import gzip
import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

import numpy as np

from drivenorm.bsm import FIELDS, MOTION_FIELDS, Batch
from drivenorm.errors import UserError
from drivenorm.formats.delimited import blocks_of_lines, parse_table
from drivenorm.formats.faults import Faults
from drivenorm.formats.layout import find_layout
from drivenorm.formats.tables import to_batches

_GZIP = b"\x1f\x8b"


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
        return batch[
            np.array(wanted)[batch.sender.codes] & (self.start <= batch.t) & (batch.t < self.end)
        ]


@dataclass
class Source:
    """Some files, and what was wrong with them once they have been read."""

    paths: Sequence[Path]
    selection: Selection = field(default_factory=Selection)
    faults: Faults = field(default_factory=Faults)
    rows: int = 0  # selected so far

    def batches(
        self,
        on_progress: Callable[[float], None] = lambda share: None,
        *,
        motion_only: bool = False,
    ) -> Iterator[Batch]:
        sizes = [path.stat().st_size for path in self.paths]
        for number, path in enumerate(self.paths):
            with path.open("rb") as file:
                packed = file.peek(len(_GZIP)).startswith(_GZIP)
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if packed else file
                for batch in self._read(stream, str(path), motion_only):
                    if sizes[number]:  # a pipe has no size
                        on_progress((sum(sizes[:number]) + file.tell()) / sum(sizes))
                    if selected := self.selection.apply(batch):
                        self.rows += len(selected)
                        yield selected
        if not self.rows:
            raise UserError("no message matches --vehicle, --from and --to")

    def _read(self, stream: IO[bytes], name: str, motion_only: bool) -> Iterator[Batch]:
        faults = Faults()
        usable = False
        try:
            for batch in _read_table(stream, name, motion_only, faults):
                usable = usable or len(batch) > 0
                yield batch
        except (UserError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{name}: {error}") from None
        if not usable:
            cause = f"; the first fault is at {faults.examples[0]}" if faults.examples else ""
            raise UserError(f"{name} has no usable row{cause}")
        self.faults.merge(faults)


def _read_table(stream: IO[bytes], name: str, motion_only: bool, faults: Faults) -> Iterator[Batch]:
    blocks = blocks_of_lines(stream)
    first = next(blocks, b"")
    layout = find_layout(first)
    fields = MOTION_FIELDS if motion_only else FIELDS
    wanted = {*fields, "sender", "transmitter", "driver", *([] if motion_only else ["id"])}
    blocks = itertools.chain([first[layout.skipped_bytes :]], blocks)
    frames = parse_table(blocks, layout, wanted, faults, name)
    return to_batches(frames, layout.columns, fields, faults, name)
