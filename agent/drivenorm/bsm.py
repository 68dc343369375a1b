"""What goes into the engine: batches of Basic Safety Messages, whatever format they came in."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from drivenorm.kernels.structs import Floats, Indices, Ints, Records, Struct


class Motion(Struct):
    """The part of a BSM that the anomaly detector reads. NaN is unavailable."""

    t: float  # Unix seconds
    speed: float  # m/s
    heading: float  # degrees clockwise from north
    ax: float  # m/s² forward
    ay: float  # m/s² to the right
    yaw: float  # degrees per second clockwise


MOTION_FIELDS = ("t", "speed", "heading", "ax", "ay", "yaw")
FIELDS = (*MOTION_FIELDS, "lat", "lon", "elev", "length", "width", "hard_braking")
LABELS = ("sender", "id", "driver")


@dataclass(frozen=True, slots=True)
class Categorical:
    """A column of text, as an index into `names` for each row. The empty name is unavailable."""

    codes: Ints
    names: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        return cls(np.arange(len(texts), dtype=np.int32), texts)

    @classmethod
    def repeat(cls, name: str, count: int) -> Self:
        return cls(np.zeros(count, np.int32), [name])

    def __getitem__(self, rows: Any) -> "Categorical":
        return Categorical(self.codes[rows], self.names)

    def compact(self) -> "Categorical":
        """The same column, without the names that no row has."""
        if len(self.codes) and (self.codes == self.codes[0]).all():
            return Categorical.repeat(self.first, len(self.codes))
        used, codes = np.unique(self.codes, return_inverse=True)
        return Categorical(codes.astype(np.int32), [self.names[code] for code in used.tolist()])

    @property
    def first(self) -> str:
        name: str = self.names[self.codes[0]]
        return name

    def tolist(self) -> list[str]:
        return list(map(self.names.__getitem__, self.codes.tolist()))


@dataclass(frozen=True, slots=True)
class Batch:
    """BSMs, one to a row. `values` has a column for each of FIELDS, or of MOTION_FIELDS alone."""

    values: Floats
    sender: Categorical  # the stable name of a profile
    id: Categorical | None = None  # the temporary id
    driver: Categorical | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Batch":
        labels = {name: column[rows] for name, column in self.labels().items()}
        return Batch(self.values[rows], **labels)

    def take(self, rows: Indices) -> "Batch":
        """Three times as quick as indexing with an array."""
        labels = {name: column[rows] for name, column in self.labels().items()}
        return Batch(self.values.take(rows, axis=0), **labels)

    def labels(self) -> dict[str, Categorical]:
        """The columns of text that this batch has."""
        return {name: column for name in LABELS if (column := getattr(self, name)) is not None}

    def runs(self) -> Iterator["Batch"]:
        """Each stretch of rows with one sender."""
        changes = np.flatnonzero(self.sender.codes[1:] != self.sender.codes[:-1]) + 1
        return (self[a:b] for a, b in itertools.pairwise([0, *changes.tolist(), len(self)]))

    def by_sender(self) -> Iterator["Batch"]:
        """Each sender's rows, in order of its first."""
        _, firsts, codes = np.unique(self.sender.codes, return_index=True, return_inverse=True)
        return self.take(np.argsort(firsts[codes], kind="stable")).runs()

    def motion_only(self) -> "Batch":
        values = np.ascontiguousarray(self.values[:, : len(MOTION_FIELDS)])
        return Batch(values, self.sender, driver=self.driver)

    def column(self, field: str) -> Floats:
        return self.values[:, FIELDS.index(field)]

    @property
    def t(self) -> Floats:
        return self.column("t")

    @property
    def motion(self) -> Records:
        columns = np.ascontiguousarray(self.values[:, : len(MOTION_FIELDS)])
        return columns.view(Motion.dtype)[:, 0]
