"""What goes into the engine: batches of Basic Safety Messages, whatever format they came in."""

import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from drivenorm.kernels.structs import Floats, Indices, Ints, Records, Struct

YEAR_2100 = 4_102_444_800
MAX_ACCELERATION = 20.0  # m/s², the most that J2735 can carry


@dataclass(frozen=True)
class FieldSpec:
    """What the formats need to know about one field of a BSM."""

    unit: str
    low: float  # outside low..high, a value that is no "unavailable" code is a fault
    high: float
    scale: int = 1  # J2735 sends the value times this, as an integer
    unavailable: tuple[int, ...] = ()  # J2735's codes for "unavailable"; encoders send the first
    columns: tuple[str, ...] = ()  # its names in a table, best first; with none it is not read
    boolean: bool = False  # true or false in messages, and 1.0 or 0.0 in a batch


def _field(*arguments: Any, **options: Any) -> Any:
    """Returns Any, as `dataclasses.field` does, so that mypy takes the attribute for a float."""
    return FieldSpec(*arguments, **options)


class Bsm(Struct):
    """One row of a batch, and the one table of BSM fields. NaN is unavailable.

    The ranges are J2735's, widened by up to half a step where rounding could cross them.
    """

    # Unix time
    t: float = _field("s", 0, YEAR_2100, columns=("EpochT", "Gentime", "t"))
    speed: float = _field("m/s", 0, 163.81, 50, (8191,), ("speed",))
    # Clockwise from north
    heading: float = _field("deg", 0, 359.9999, 80, (28_800,), ("heading",))
    # Forward, and to the right. A crash goes past J2735's range, and other formats can carry it.
    ax: float = _field("m/s2", -1000, 1000, 100, (2001,), ("ax",))
    ay: float = _field("m/s2", -1000, 1000, 100, (2001,), ("ay",))
    # Clockwise. J2735 defines no code for "unavailable", so senders use the ends of the range.
    yaw: float = _field("deg/s", -327.665, 327.665, 100, (32_767, -32_767), ("Yawrate", "yaw"))
    # Exactly 90 and 180 are excluded, because SPMD's 32-bit floats round the codes to them.
    lat: float = _field("deg", -90, 89.99999995, 10**7, (900_000_001,), ("Latitude", "lat"))
    lon: float = _field("deg", -180, 179.99999995, 10**7, (1_800_000_001,), ("Longitude", "lon"))
    elev: float = _field("m", -409.55, 6143.9, 10, (-4096,), ("Elevation", "elev"))
    length: float = _field("m", 0.005, 40.95, 100, (0,), ("length",))
    width: float = _field("m", 0.005, 10.23, 100, (0,), ("width",))
    hard_braking: float = _field("", 0, 1, columns=("hard_braking",), boolean=True)
    # The position's error: the semi-major axis, at one deviation. An unconfigured unit sends 0.
    # J2735's 12.7 means that or more, and other formats can carry more.
    accuracy: float = _field("m", 1e-9, 1e7, 20, (255, 0), ("accuracy",))
    # In reverse gear. `speed` stays unsigned, and `heading` is where the nose points.
    reverse: float = _field("", 0, 1, columns=("reverse",), boolean=True)


class Motion(Struct):
    """The first fields of `Bsm`, which are all that the anomaly detector reads."""

    t: float
    speed: float
    heading: float
    ax: float
    ay: float
    yaw: float
    lat: float  # these two bear witness to the speed, and place events
    lon: float


FIELDS = tuple(inspect.get_annotations(Bsm))
MOTION_FIELDS = tuple(inspect.get_annotations(Motion))
FIELD_SPECS: Mapping[str, FieldSpec] = {name: getattr(Bsm, name) for name in FIELDS}
BOOLEAN_FIELDS = tuple(name for name, spec in FIELD_SPECS.items() if spec.boolean)
LABELS = ("sender", "id", "driver")  # the text columns of a batch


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
        used = np.bincount(self.codes).nonzero()[0]
        if len(used) == len(self.names):
            return self
        codes = used.searchsorted(self.codes).astype(np.int32)
        return Categorical(codes, [self.names[code] for code in used.tolist()])

    def unique(self) -> "Categorical":
        """The same column with each name once, so that equal names have equal codes."""
        places: dict[str, int] = {}
        codes = [places.setdefault(name, len(places)) for name in self.names]
        return Categorical(np.array(codes, np.int32)[self.codes], list(places))

    @classmethod
    def concat(cls, columns: Sequence["Categorical"]) -> "Categorical":
        columns = [column.compact() for column in columns]
        offsets = itertools.accumulate((len(column.names) for column in columns), initial=0)
        codes = [column.codes + offset for column, offset in zip(columns, offsets, strict=False)]
        return cls(np.concatenate(codes), [name for c in columns for name in c.names]).unique()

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

    @classmethod
    def concat(cls, batches: Sequence["Batch"]) -> "Batch":
        """A column of text that only some of them have is empty in the others."""
        labels = {
            name: Categorical.concat(
                [getattr(batch, name) or Categorical.repeat("", len(batch)) for batch in batches]
            )
            for name in {name for batch in batches for name in batch.labels()}
        }
        return cls(np.concatenate([batch.values for batch in batches]), **labels)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Batch":
        labels = {name: column[rows] for name, column in self.labels().items()}
        return Batch(self.values[rows], **labels)

    def take(self, rows: Indices) -> "Batch":
        """The same as `self[rows]`, but three times as fast."""
        labels = {name: column[rows] for name, column in self.labels().items()}
        return Batch(self.values.take(rows, axis=0), **labels)

    def labels(self) -> dict[str, Categorical]:
        """The columns of text that this batch has."""
        return {name: column for name in LABELS if (column := getattr(self, name)) is not None}

    def runs(self) -> Iterator["Batch"]:
        """Split into runs of consecutive rows that have the same sender."""
        changes = np.flatnonzero(self.sender.codes[1:] != self.sender.codes[:-1]) + 1
        return (self[a:b] for a, b in itertools.pairwise([0, *changes.tolist(), len(self)]))

    def by_sender(self) -> Iterator["Batch"]:
        """One batch for each sender, in the order in which the senders first appear."""
        if (np.diff(self.sender.codes) >= 0).all():  # each one's rows already stand together
            return self.runs()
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
