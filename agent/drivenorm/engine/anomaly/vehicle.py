"""All that the kernels hold about one vehicle, and the rules that they judge it by."""

from typing import Annotated

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.episodes import Episode
from drivenorm.engine.anomaly.kpis import N_BINS, N_KPIS
from drivenorm.engine.anomaly.seconds import Second, Trip
from drivenorm.engine.anomaly.sensors import Frame, Sensors
from drivenorm.engine.anomaly.sequence import Sequence
from drivenorm.engine.anomaly.sustained import Evidence
from drivenorm.engine.anomaly.table import Cell
from drivenorm.engine.anomaly.trace import Trace
from drivenorm.kernels.structs import Array, Single, Struct


class Rules(Struct):
    as_published: bool
    evidence_needed: float  # for a sustained flag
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
    episode: Episode  # acute, or of either published rule
    trip: Trip
    moved_at: float  # NaN until the driver who has just signed on sends a sample
    # The rest is the default detector's.
    sensors: Sensors
    doubted_until: float  # after the clock was set back, which makes any change look sudden
    frame_count: int
    frames: Annotated[Array[Frame], 128]  # a ring buffer
    evidence: Evidence
    pause_s: int  # until learning goes on
    spell: Episode  # sustained
    trace: Trace
    spell_trace: Trace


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
    status: int  # these two as last reported
    conditions: int
    key_lapses: bool  # whether a long stop signs the driver off
    signed_on_at: float  # on the caller's clock
    mature: bool  # whether the limits rest on enough of its own history
    history_s: float
    usual_rate: float
    moving_s: float  # today's
    excess: float
    span: Span
    memory: Memory
    limits: Annotated[Array[float], N_BINS, N_KPIS]
    usual: Annotated[Array[Single], N_BINS, 4]  # the limits behind sustained flags
    today: Annotated[Array[Cell], N_BINS, N_KPIS]
