"""Puts files of any size in time order, through a temporary file.

Each row belongs to a bucket, such as one hour of one vehicle. Rows are written as they come, with
an index of each bucket's extents (runs of rows). Then the buckets are read back and sorted in turn.
"""

import bisect
import contextlib
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from drivenorm.bsm import Batch, Categorical
from drivenorm.formats.files.source import Source
from drivenorm.formats.prefetch import map_ahead
from drivenorm.names import NEIGHBOUR

_IN_MEMORY = 64 * 2**20
_BATCH_ROWS, _HELD_ROWS = 2**17, 2**18
_EXTENT = np.dtype([("bucket", np.int64), ("first", np.int64), ("count", np.int64)])
_SENDER_SHIFT = 32


Progress = Callable[[str], AbstractContextManager[Callable[[float], None]]]
"""Starts a named task, and gives a function that takes the share of it that is done."""


class MixedVehiclesError(Exception):
    """A vehicle's rows are not consecutive in the input."""


def silently(task: str) -> AbstractContextManager[Callable[[float], None]]:
    return contextlib.nullcontext(lambda share: None)


@contextlib.contextmanager
def in_order(
    source: Source, fields: Collection[str], progress: Progress, task: str, *, by_vehicle: bool
) -> Iterator[Iterator[Batch]]:
    """Read and sort all the rows, then yield them while showing progress under the name `task`."""

    def tracked(report: Callable[[float], None]) -> Iterator[Batch]:
        done = 0
        for batch in rows:
            yield batch
            report((done := done + len(batch)) / len(rows))

    with SortedRows(by_vehicle=by_vehicle) as rows:
        with progress("reading") as report:
            rows.extend(source.batches(report, fields))
        with progress(task) as report:
            yield tracked(report)


def sort_each_vehicle(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Sort one vehicle at a time. Raises MixedVehiclesError if a vehicle's rows are scattered."""
    seen: set[str] = set()
    runs = (run for batch in batches for run in _without_neighbours(batch).runs() if run)
    for vehicle, own in itertools.groupby(runs, lambda run: run.sender.first):
        if vehicle in seen:
            raise MixedVehiclesError
        seen.add(vehicle)
        yield from _one_vehicle_by_time(own)


def _without_neighbours(batch: Batch) -> Batch:
    known = np.array([name != NEIGHBOUR for name in batch.sender.names])
    return batch if known.all() else batch[known[batch.sender.codes]]


def _one_vehicle_by_time(runs: Iterator[Batch]) -> Iterator[Batch]:
    """Most vehicles fit in memory, and need no temporary file."""
    held, size = [], 0
    for run in runs:
        held.append(run)
        if (size := size + len(run)) > _HELD_ROWS or run.driver:
            with SortedRows(by_vehicle=True) as rows:
                rows.extend(itertools.chain(held, runs))
                yield from rows
            return
    values = np.concatenate([run.values for run in held]) if held[1:] else held[0].values
    yield _by_time(Batch(values, Categorical.repeat(held[0].sender.first, size)))


def _by_time(batch: Batch) -> Batch:
    is_sorted = (batch.t[1:] >= batch.t[:-1]).all()
    return batch if is_sorted else batch.take(np.argsort(batch.t, kind="stable"))


class SortedRows:
    """Rows in time order: one vehicle after another if `by_vehicle`, otherwise all merged.

    Rows of equal time keep their file order.
    """

    def __init__(self, *, by_vehicle: bool) -> None:
        self._by_vehicle = by_vehicle
        self._bucket_s = 3600 if by_vehicle else 10
        self._values = _Spool(np.float64(np.nan))
        # One for each text column that some batch has. Blank drivers are kept: they sign off.
        self._codes: defaultdict[str, _Spool] = defaultdict(lambda: _Spool(np.int32(0)))
        self._names: defaultdict[str, dict[str, int]] = defaultdict(lambda: {"": 0})
        self._extents: list[NDArray[Any]] = []
        self._rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for spool in (self._values, *self._codes.values()):
            spool.file.close()

    def __len__(self) -> int:
        return self._rows

    def extend(self, batches: Iterable[Batch]) -> None:
        """Each batch is written while the next is read."""
        for _ in map_ahead(self._append, batches, threads=1):
            pass

    def __iter__(self) -> Iterator[Batch]:
        extents = np.concatenate(self._extents)
        extents = extents[np.argsort(extents["bucket"], kind="stable")]
        names = {label: list(codes) for label, codes in self._names.items()}

        def read(group: NDArray[Any]) -> Batch:
            runs = _in_file_order(group)
            labels = {
                label: Categorical(spool.read(runs)[:, 0], names[label])
                for label, spool in self._codes.items()
            }
            return _by_time(Batch(self._values.read(runs), **labels))

        return map_ahead(read, self._groups(extents), threads=1)

    def _append(self, batch: Batch) -> None:
        codes = {label: self._intern(label, column) for label, column in batch.labels().items()}
        buckets = batch.t.astype(np.int64) // self._bucket_s
        if self._by_vehicle:
            buckets |= codes["sender"].astype(np.int64) << _SENDER_SHIFT
        order: Any = slice(None)
        if len(_run_starts(buckets)) > len(batch) // 64:  # scattered rows would swell the index
            order = np.argsort(buckets, kind="stable")
        self._values.write(self._rows, batch.values[order])
        for label, column in codes.items():
            self._codes[label].write(self._rows, column[order, np.newaxis])
        starts = _run_starts(buckets[order])
        counts = np.diff(starts, append=len(batch))
        columns = (buckets[order][starts], starts + self._rows, counts)
        self._extents.append(np.rec.fromarrays(columns, _EXTENT))
        self._rows += len(batch)

    def _intern(self, label: str, column: Categorical) -> NDArray[np.int32]:
        known = self._names[label]
        codes = np.zeros(len(column.names), np.int32)
        for used in np.flatnonzero(np.bincount(column.codes)).tolist():
            codes[used] = known.setdefault(column.names[used], len(known))
        return codes[column.codes]

    def _groups(self, extents: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Group whole buckets into about a batch of rows each. By vehicle, a group has only one."""
        starts = _run_starts(extents["bucket"])
        rows_before = np.cumsum(extents["count"])[starts] - extents["count"][starts]
        senders = extents["bucket"][starts] >> _SENDER_SHIFT
        cuts = starts[_run_starts(rows_before // _BATCH_ROWS + senders)]
        return (extents[a:b] for a, b in itertools.pairwise([*cuts.tolist(), len(extents)]))


def _run_starts(keys: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])


def _in_file_order(extents: NDArray[Any]) -> list[tuple[int, int]]:
    """The first row and the end of each run of extents that follow one another in the file."""
    firsts = np.sort(extents["first"])
    ends = np.sort(extents["first"] + extents["count"])
    is_apart = firsts[1:] != ends[:-1]
    firsts, ends = firsts[np.append(True, is_apart)], ends[np.append(is_apart, True)]
    return list(zip(firsts.tolist(), ends.tolist(), strict=True))


class _Chunk(NamedTuple):
    """Rows that were written together."""

    first: int
    end: int
    columns: int
    offset: int


class _Spool:
    """Rows of numbers in a temporary file. Whatever was never written reads as `blank`.

    Writing is the slow part, and most sources lack the last few fields. So columns at the end
    that hold only NaN are left out.
    """

    def __init__(self, blank: np.number[Any]) -> None:
        self.file: IO[bytes] = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._blank, self._columns = blank, 0
        self._chunks: list[_Chunk] = []

    def write(self, first: int, rows: NDArray[Any]) -> None:
        self._columns = columns = rows.shape[1]
        while columns > 1 and np.isnan(rows[:, columns - 1]).all():
            columns -= 1
        self._chunks.append(_Chunk(first, first + len(rows), columns, self.file.tell()))
        self.file.write(np.ascontiguousarray(rows[:, :columns]).data)

    def read(self, runs: list[tuple[int, int]]) -> NDArray[Any]:
        rows = np.full((sum(end - first for first, end in runs), self._columns), self._blank)
        filled = 0
        for first, end in runs:
            earliest = bisect.bisect(self._chunks, first, key=lambda chunk: chunk.end)
            latest = bisect.bisect_left(self._chunks, end, key=lambda chunk: chunk.first)
            for chunk in self._chunks[earliest:latest]:
                start = max(first, chunk.first)
                part = self._read_chunk(chunk, start, min(end, chunk.end) - start)
                rows[filled + start - first :][: len(part), : chunk.columns] = part
            filled += end - first
        return rows

    def _read_chunk(self, chunk: _Chunk, first: int, count: int) -> NDArray[Any]:
        row_bytes = chunk.columns * self._blank.itemsize
        self.file.seek(chunk.offset + (first - chunk.first) * row_bytes)
        data = self.file.read(count * row_bytes)
        return np.frombuffer(data, self._blank.dtype).reshape(count, chunk.columns)
