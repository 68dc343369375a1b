"""All that the kernels hold about one vehicle, and the rules that they judge it by."""

from typing import Annotated

from drivenorm.anomaly.episodes import Episode
from drivenorm.anomaly.kpis import N_BINS, N_KPIS
from drivenorm.anomaly.seconds import Second, Trip
from drivenorm.anomaly.sequence import Sequence
from drivenorm.anomaly.table import Cell
from drivenorm.bsm import Motion
from drivenorm.structs import Array, Struct


class Rules(Struct):
    n_v: int
    n_s: int
    n_s_kpis: int


class Streak(Struct):
    """Successive seconds with enough outliers for the paper's second rule."""

    length: int
    last: float


class Memory(Struct):
    """The working state that outlives a restart. Stored by field name: add fields, rename none."""

    sequence: Sequence
    previous: Motion
    second: Second
    streak: Streak
    episode: Episode
    trip: Trip


class Span(Struct):
    """The time for which the limits and the day's table below are the right ones."""

    open: bool
    start: float
    end: float
    learns: bool
    first: float  # the samples seen in it so far
    last: float


class Vehicle(Struct):
    present: bool
    heard_at: float  # on the caller's clock
    status: int
    has_limits: bool
    span: Span
    memory: Memory
    limits: Annotated[Array[float], N_BINS, N_KPIS]
    today: Annotated[Array[Cell], N_BINS, N_KPIS]
