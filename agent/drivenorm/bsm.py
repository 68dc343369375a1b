"""What goes into the engine: batches of Basic Safety Messages, whatever format they came in."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from drivenorm.structs import Floats, Ints, Records, Struct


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
class Labels:
    """A column of text, as an index into `names` for each row. The empty name is unavailable."""

    codes: Ints
    names: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        return cls(np.arange(len(texts), dtype=np.int32), texts)

    @classmethod
    def repeat(cls, name: str, count: int) -> Self:
        return cls(np.zeros(count, np.int32), [name])

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def compact(self) -> "Labels":
        """The same column, without the names that no row has."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return Labels(codes.astype(np.int32), [self.names[code] for code in used.tolist()])

    def runs(self) -> list[tuple[str, slice]]:
        """Each stretch of rows with one name."""
        changes = np.flatnonzero(self.codes[1:] != self.codes[:-1]) + 1
        bounds = itertools.pairwise([0, *changes.tolist(), len(self.codes)])
        return [(self.names[self.codes[first]], slice(first, end)) for first, end in bounds]

    def tolist(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]


@dataclass(frozen=True, slots=True)
class Batch:
    """BSMs, one to a row. `values` has a column for each of FIELDS, or of MOTION_FIELDS alone."""

    values: Floats
    sender: Labels  # the stable name of a profile
    id: Labels | None = None  # the temporary id
    driver: Labels | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Batch":
        labels = {name: column[rows] for name, column in self.labels().items()}
        return Batch(self.values[rows], **labels)

    def labels(self) -> dict[str, Labels]:
        """The columns of text that this batch has."""
        return {name: column for name in LABELS if (column := getattr(self, name)) is not None}

    def motion_only(self) -> "Batch":
        return Batch(self.values[:, : len(MOTION_FIELDS)], self.sender, driver=self.driver)

    def column(self, field: str) -> Floats:
        return self.values[:, FIELDS.index(field)]

    @property
    def t(self) -> Floats:
        return self.column("t")

    @property
    def motion(self) -> Records:
        columns = np.ascontiguousarray(self.values[:, : len(MOTION_FIELDS)])
        return columns.view(Motion.dtype)[:, 0]
