"""A recording: native BSMs as JSON Lines, which `scan`, `replay` and `evaluate` read.

A rolling one is a folder of gzipped files. They are numbered, so no clock decides which is oldest.
"""

import contextlib
import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from drivenorm.bsm import Batch, Categorical
from drivenorm.clock import DAY_S
from drivenorm.engine.history import date_of
from drivenorm.events import to_json_lines
from drivenorm.formats.wire.native import to_maps

FOLDER = "recording"
_FILES = 9 * "[0-9]" + "_*.jsonl.gz"
_LEAST_FILES, _LARGEST_FILE = 20, 20e6  # so that making room takes little at a time
_LEAST_FREE = 100e6  # bytes of the disk that are left to the state
_ROWS_PER_PIECE = 1000  # encoding holds the GIL


def with_drivers(batch: Batch, driver_of: Callable[[str], str]) -> Batch:
    keys = Categorical(batch.sender.codes, list(map(driver_of, batch.sender.names)))
    return replace(batch, driver=keys)


def to_lines(batch: Batch, *, packed: bool) -> bytes:
    """Whole lines, and whole in gzip, so that a power cut costs only the last piece of a file."""
    assert batch.driver
    rows = zip(batch.sender.tolist(), batch.driver.tolist(), to_maps(batch), strict=True)
    lines = to_json_lines({"sender": name, "driver": key or None, **bsm} for name, key, bsm in rows)
    return gzip.compress(lines, 4) if packed else lines


class RollingFiles:
    """Keeps the latest `days` that have data, in `max_bytes` at most."""

    def __init__(self, state: Path, days: int, max_bytes: float) -> None:
        self._folder, self._days, self._max_bytes = state / FOLDER, days, max_bytes
        self._sizes: dict[Path, int] | None = None  # oldest first; None until they are listed
        self._current: Path | None = None

    def append(self, batch: Batch, *, sync: bool) -> None:
        day = date_of(int(np.median(batch.t) // DAY_S)).isoformat()
        try:
            for first in range(0, len(batch), _ROWS_PER_PIECE):
                piece = to_lines(batch[first : first + _ROWS_PER_PIECE], packed=True)
                self._write(piece, day, sync)
        except OSError:
            self._sizes = self._current = None  # that file may end in half a piece
            raise

    def _write(self, piece: bytes, day: str, sync: bool) -> None:
        if self._sizes is None:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._sizes = {path: path.stat().st_size for path in sorted(self._folder.glob(_FILES))}
        sizes, path = self._sizes, self._current
        largest = min(self._max_bytes / _LEAST_FILES, _LARGEST_FILE)
        if path not in sizes or _day_of(path) != day or sizes[path] >= largest:
            number = int(max(sizes).name.partition("_")[0]) + 1 if sizes else 1
            path = self._current = self._folder / f"{number:09}_{day}.jsonl.gz"
            sizes[path] = 0
        self._make_room(sizes, len(piece))
        path.touch(mode=0o600)
        with path.open("ab") as file:  # unbuffered, a write that a full disk cuts short would pass
            sizes[path] += file.write(piece)
            file.flush()
            if sync:
                os.fsync(file.fileno())

    def _make_room(self, sizes: dict[Path, int], needed: int) -> None:
        days = list(dict.fromkeys(map(_day_of, reversed(sizes))))[: self._days]
        room = shutil.disk_usage(self._folder).free - _LEAST_FREE
        excess = needed - min(self._max_bytes - sum(sizes.values()), room)
        for path in list(sizes)[:-1]:
            if excess > 0 or _day_of(path) not in days:
                path.unlink(missing_ok=True)
                excess -= sizes.pop(path)
        if excess > 0:
            raise OSError("there is no room")


def _day_of(path: Path) -> str:
    return path.name.partition("_")[2].partition(".")[0]


class _Owner(msgspec.Struct):
    sender: str
    driver: str | None


def erase(state: Path, vehicle: str, driver: str | None) -> None:
    """Remove a vehicle's messages from the rolling recording, or those of one of its drivers."""
    read = msgspec.json.Decoder(_Owner).decode
    for path in (state / FOLDER).glob(_FILES):
        draft, kept = path.with_name(".draft"), 0
        draft.touch(mode=0o600)
        with gzip.open(draft, "wb", 4) as out:
            for line in _lines_in(path):
                owner = read(line)
                if owner.sender != vehicle or driver not in (None, owner.driver):
                    kept += out.write(line)
        draft.replace(path)
        if not kept:
            path.unlink()


def _lines_in(path: Path) -> Iterator[bytes]:
    """Up to where a power cut ended the file."""
    with gzip.open(path) as file, contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile):
        yield from file
