"""What the kernels hold about one vehicle, apart from its episodes and its rules' own states."""

import math
from typing import Annotated

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.blindness import Blindness
from drivenorm.engine.anomaly.episodes import Pose
from drivenorm.engine.anomaly.kpis import JX, N_BINS, N_KPIS, speed_bin
from drivenorm.engine.anomaly.seconds import Second, TripTotals
from drivenorm.engine.anomaly.sensors import Frame, Sensors
from drivenorm.engine.anomaly.sequence import Sequence
from drivenorm.engine.anomaly.table import Cell
from drivenorm.engine.sign_ons import Shift
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Single, Struct

_TOWN_SPEED = 13.0  # its limits apply when the speed is unknown


class Parameters(Struct):
    """The settings that rules read."""

    sensitivity: int
    n_v: int
    n_s: int
    n_s_kpis: int
    noise_multiples: Annotated[Array[float], 2]  # these three: see Tuning in limits.py
    knock_turn: float
    knock_shake: float
    positions: bool  # whether episodes and seconds record them


class Memory(Struct):
    """State carried from one sample to the next."""

    sequence: Sequence
    previous: Motion
    pose: Pose  # the latest, if it is recent
    posed_at: float
    second: Second
    trip: TripTotals
    shift: Shift
    sensors: Sensors
    doubted_until: float  # after the clock was set back, which makes any change look sudden
    frame_count: int
    frames: Annotated[Array[Frame], 128]  # a ring buffer
    is_silent: bool  # and the rules have been told
    jerk_noise: Annotated[Array[float], 2]  # the unit's mean jerk, lengthwise and sideways
    noise_samples: Annotated[Array[int], 2]
    pause_s: int  # of driving, until learning goes on
    gross: bool  # whether the driving that caused the pause was flagged `high`


class Span(Struct):
    """The time for which a vehicle's limits and its table of today are the right ones."""

    open: bool
    start: float
    end: float
    learns: bool  # false where this driving has been learned before
    first: float  # the samples seen in it so far
    last: float


class Vehicle(Struct):
    present: bool
    heard_at: float  # on the runner's clock
    blindness: Blindness
    open_episodes: int
    mature: bool  # whether the limits rest on enough of its own history
    history_s: float  # of driving behind the limits
    usual_rate: float  # of excess, which sustained flags count
    moving_s: float  # these two are today's
    excess: float
    parameters: Parameters
    span: Span
    memory: Memory
    limits: Annotated[Array[float], N_BINS, N_KPIS]
    usual: Annotated[Array[Single], N_BINS, 4]  # the limits behind sustained flags
    today: Annotated[Array[Cell], N_BINS, N_KPIS]


@helper
def frame_back(memory: Memory, back: int) -> Frame:
    """The latest frame, or an earlier one."""
    return memory.frames[(memory.frame_count - 1 - back) % len(memory.frames)]


@helper
def bin_of(frame: Frame) -> int:
    return speed_bin(_TOWN_SPEED if math.isnan(frame.speed) else frame.speed)


@helper
def limit_of(vehicle: Vehicle, frame: Frame, kpi: int) -> float:
    """The acute limit: the table's or, for jerk, more if the unit is noisy."""
    limit = vehicle.limits[bin_of(frame), kpi]
    return max(limit, frame.noise_limits[kpi // 2 - JX]) if kpi >= 2 * JX else limit
