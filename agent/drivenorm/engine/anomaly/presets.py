"""The presets: each is one way to condition samples, judge them and derive limits."""

from collections.abc import Callable
from dataclasses import dataclass

from drivenorm.bsm import MOTION_FIELDS
from drivenorm.engine.anomaly import limits
from drivenorm.engine.anomaly.journal import Journal
from drivenorm.engine.anomaly.kernels import JudgeBlock, judging_loop
from drivenorm.engine.anomaly.learning import follow_noise, keep_out_recent, learn
from drivenorm.engine.anomaly.limits import Limits, RollingDays
from drivenorm.engine.anomaly.rules import DEFAULT_RULES, PAPER_RULES
from drivenorm.engine.anomaly.seconds import TRIP_GAP_S
from drivenorm.engine.anomaly.sensors import DOUBLED_S, end_second, restart, sense
from drivenorm.engine.anomaly.sequence import LEAP_S, Arrival, Sample, Samples
from drivenorm.engine.anomaly.slots import Slot, in_turn
from drivenorm.engine.anomaly.vehicle import frame_back
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Floats, Records
from drivenorm.settings import Method


@dataclass(frozen=True)
class Preset:
    fields: tuple[str, ...]  # those that it reads
    judge: JudgeBlock
    limits: Callable[[RollingDays, Method], Limits]
    baseline: Callable[[Records, Method], Floats]  # from a fleet's table, what a report compares to
    least_history_s: float  # with less driving than this, the window takes in older days
    uses_prior: bool
    has_sensitivity: bool


_default_second_rules = in_turn(DEFAULT_RULES, lambda rule: rule.judge_second)
_default_sample_rules = in_turn(DEFAULT_RULES, lambda rule: rule.judge_sample)
_paper_rules = in_turn(PAPER_RULES, lambda rule: rule.judge_sample)


@judging_loop
@helper
def _default_loop(slot: Slot, sample: Sample) -> bool:
    """Condition the sample, judge it, and learn what was not flagged."""
    vehicle, now = slot.vehicle, sample.motion
    memory, sensors = vehicle.memory, vehicle.memory.sensors
    if sample.arrival == Arrival.LATE or sample.mixed or 0 <= now.t - sensors.t < DOUBLED_S:
        return False
    if memory.trip.start == now.t:
        keep_out_recent(memory)
        if not 0 < now.t - sensors.t < TRIP_GAP_S:  # as opposed to a change of driver
            restart(sensors)
            memory.frame_count = 0
    elif sensors.t < memory.second.start:
        _default_second_rules(slot, now)
        end_second(sensors)

    memory.frame_count += 1
    frame = frame_back(memory, 0)
    sense(sensors, now, frame)
    frame.exempt = 0 < memory.doubted_until - now.t <= LEAP_S
    frame.learnable &= not frame.exempt
    follow_noise(vehicle)
    memory.second.fault |= sensors.fault
    _default_sample_rules(slot, now)
    learn(vehicle)
    return True


@judging_loop
@helper
def _paper_loop(slot: Slot, sample: Sample) -> bool:
    _paper_rules(slot, sample.motion)
    return True


# numba caches only a function that stands at the top of a module, hence these two wrappers.
@kernel
def _judge_by_default(
    slots: Array[Slot], samples: Samples, journal: Journal, abnormal: Array[bool]
) -> int:
    return _default_loop(slots, samples, journal, abnormal)


@kernel
def _judge_as_published(
    slots: Array[Slot], samples: Samples, journal: Journal, abnormal: Array[bool]
) -> int:
    return _paper_loop(slots, samples, journal, abnormal)


PRESETS = {
    "default": Preset(
        fields=MOTION_FIELDS,
        judge=_judge_by_default,
        limits=limits.default_limits,
        baseline=limits.usual_of_prior,
        least_history_s=5 * 3600.0,
        uses_prior=True,
        has_sensitivity=True,
    ),
    "paper": Preset(
        fields=("t", "speed", "heading", "ax", "ay", "lat", "lon"),
        judge=_judge_as_published,
        limits=limits.published_limits,
        baseline=limits.outlier_limits,
        least_history_s=0.0,
        uses_prior=False,
        has_sensitivity=False,
    ),
}
