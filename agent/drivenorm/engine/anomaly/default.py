"""The default detector, a sample at a time: condition, judge, and learn what was not flagged."""

import math

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly import acute, sustained
from drivenorm.engine.anomaly.episodes import Episode, Kind, forget, keep_all, prolong
from drivenorm.engine.anomaly.journal import Journal, What, note
from drivenorm.engine.anomaly.kpis import kpi_of, speed_bin
from drivenorm.engine.anomaly.sensors import (
    DOUBLED_S,
    Frame,
    end_second,
    sense,
    steady_accelerations,
)
from drivenorm.engine.anomaly.sequence import LEAP_S
from drivenorm.engine.anomaly.table import add
from drivenorm.engine.anomaly.trace import LEAD_S, Trace, begin_trace, record
from drivenorm.engine.anomaly.vehicle import Memory, Rules, Vehicle
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array

_LEARNING_DELAY = 20  # frames; so that the onset of a flagged manoeuvre can still be kept out
_PAUSE_S = 1800  # of driving after a sustained flag, for harshness comes in spells
_MILD = 1.5  # up to this score, learning goes on as soon as the flag has cleared
_FIRST_S = 1800  # of history, before which the prior's verdict must not stop a driver's own table
_DEAD_BAND = 0.01
_TOWN_SPEED = 13.0  # whose limits serve when the speed is unknown


@helper
def judge_by_default(vehicle: Vehicle, now: Motion, rules: Rules, journal: Journal) -> None:
    memory = vehicle.memory
    sensors = memory.sensors
    if 0 <= now.t - sensors.t < DOUBLED_S:
        return
    if memory.trip.start == now.t:
        sustained.reset(memory.evidence)
        _unlearn_recent(memory)
    elif sensors.t < memory.second.start:
        _judge_second(vehicle, now.t, rules, journal)
        end_second(sensors)

    frame = memory.frames[memory.frame_count % len(memory.frames)]
    memory.frame_count += 1
    sense(sensors, now, frame)
    if 0 < memory.doubted_until - now.t <= LEAP_S:
        frame.learnable = False
    else:
        _judge_frame(vehicle, frame, journal)
    if memory.episode.open:
        record(memory.trace, frame, vehicle.limits, _bin_of(frame.speed))
        frame.learnable = False
    if memory.spell.open:
        record(memory.spell_trace, frame, vehicle.usual, _bin_of(frame.speed))
        memory.second.abnormal = True
    memory.second.fault |= sensors.fault
    frame.learnable &= _may_learn(vehicle)
    _learn(vehicle, _frame_back(memory, _LEARNING_DELAY))


@helper
def _judge_frame(vehicle: Vehicle, frame: Frame, journal: Journal) -> None:
    memory, bin_ = vehicle.memory, _bin_of(frame.speed)
    score = acute.acute_score(frame, vehicle.limits, bin_, memory.second)
    if score > 1:
        memory.second.abnormal = True
        begins = prolong(memory.episode, Kind.ACUTE, frame.t, frame.t + acute.HOLD_S, score)
        acute.name_reasons(memory.episode, frame, vehicle.limits, bin_, score)
        if begins:
            _raise(vehicle, memory.episode, memory.trace, vehicle.limits, journal)


@helper
def _judge_second(vehicle: Vehicle, t: float, rules: Rules, journal: Journal) -> None:
    memory = vehicle.memory
    evidence, speed = memory.evidence, memory.sensors.speed
    excess = 0.0
    if speed >= 1:
        accelerations = steady_accelerations(memory.sensors)
        excess = sustained.excess_of(
            evidence, accelerations, speed, vehicle.usual, speed_bin(speed)
        )
        sustained.weigh(evidence, excess, vehicle.usual_rate, rules.evidence_needed)
        if _may_learn(vehicle):
            vehicle.moving_s += 1
            vehicle.excess += 0.0 if memory.episode.open else excess
        memory.pause_s = max(memory.pause_s - 1, 0)
    elif memory.spell.open:
        sustained.fade(evidence)
    goes_on = memory.spell.open and evidence.score > 0.5
    if goes_on or (evidence.score > 1 and excess > 0):
        pause = 1 + _PAUSE_S * min(max(evidence.score - _MILD, 0), 1)
        memory.pause_s = max(memory.pause_s, int(pause))
        begins = prolong(memory.spell, Kind.SUSTAINED, t, t + sustained.HOLD_S, evidence.score)
        keep_all(memory.spell.peaks, evidence.peaks)
        forget(evidence.peaks)
        if begins:
            _raise(vehicle, memory.spell, memory.spell_trace, vehicle.usual, journal)


@helper
def _raise(
    vehicle: Vehicle, episode: Episode, trace: Trace, limits: Array[float], journal: Journal
) -> None:
    """Announce an episode, and start its trace from the frames before it."""
    memory = vehicle.memory
    episode.learning = not vehicle.mature
    note(journal, What.RAISED).episode = episode
    _unlearn_recent(memory)
    begin_trace(trace, episode.start)
    for back in range(min(memory.frame_count, len(memory.frames)) - 1, -1, -1):
        frame = _frame_back(memory, back)
        if 0 < episode.start - frame.t <= LEAD_S + 0.05:
            record(trace, frame, limits, _bin_of(frame.speed))


@helper
def _may_learn(vehicle: Vehicle) -> bool:
    memory = vehicle.memory
    gross = memory.spell.score >= sustained.SEVERITY_SCORES[1] and vehicle.history_s >= _FIRST_S / 6
    paused = memory.pause_s > 0 and (vehicle.history_s >= _FIRST_S or gross)
    return vehicle.span.learns and not paused


@helper
def _learn(vehicle: Vehicle, frame: Frame) -> None:
    if frame.learnable:
        frame.learnable = False
        bin_ = speed_bin(frame.speed)
        for measure in range(len(frame.values)):
            value = frame.values[measure]
            if abs(value) > _DEAD_BAND:
                add(vehicle.today[bin_, kpi_of(measure, value)], abs(value))


@helper
def _unlearn_recent(memory: Memory) -> None:
    for back in range(_LEARNING_DELAY + 1):
        _frame_back(memory, back).learnable = False


@helper
def _frame_back(memory: Memory, back: int) -> Frame:
    return memory.frames[(memory.frame_count - 1 - back) % len(memory.frames)]


@helper
def _bin_of(speed: float) -> int:
    return speed_bin(_TOWN_SPEED if math.isnan(speed) else speed)
