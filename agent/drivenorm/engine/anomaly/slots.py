"""A slot: one vehicle with an episode for each rule, and how episodes are raised and cleared."""

import math
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.episodes import Episode
from drivenorm.engine.anomaly.journal import Happening, Journal, note
from drivenorm.engine.anomaly.minutes import MinuteBuffer
from drivenorm.engine.anomaly.rules import RULES
from drivenorm.engine.anomaly.rules.rule import Judge, Rule
from drivenorm.engine.anomaly.trace import LEAD_S, TraceBuffer, begin_trace, record
from drivenorm.engine.anomaly.vehicle import Vehicle, frame_back
from drivenorm.kernels.jit import helper, rare_helper
from drivenorm.kernels.structs import Array, Struct

N_RULES = len(RULES)
_AGAINST_USUAL = tuple(rule.against_usual for rule in RULES)
_SEVERITY_SCORES = tuple(rule.severity_scores or (math.inf, math.inf) for rule in RULES)

RuleStates: Any = type(
    "RuleStates", (Struct,), {"__annotations__": {rule.name: rule.state for rule in RULES}}
)


class Slot(Struct):
    status: int  # these two are what the runner's listener last heard
    conditions: int
    trouble: int  # as of the last second, in a recording
    episodes: Annotated[Array[Episode], N_RULES]
    states: RuleStates
    vehicle: Vehicle
    traces: Annotated[Array[TraceBuffer], N_RULES]
    minutes: MinuteBuffer


Step = Callable[[Slot, Motion], None]


def in_turn(rules: Iterable[Rule], judge_of: Callable[[Rule], Judge | None]) -> Step:
    """One helper that calls a judge of each rule. numba cannot loop over functions."""
    step: Step = _nothing
    for rule in rules:
        if judge := judge_of(rule):
            step = _followed_by(step, judge, rule.name, RULES.index(rule))
    return step


@helper
def _nothing(slot: Slot, now: Motion) -> None:
    pass


def _followed_by(earlier: Step, judge: Judge, name: str, place: int) -> Step:
    @helper
    def step(slot: Slot, now: Motion) -> None:
        earlier(slot, now)
        judge(slot.vehicle, slot.states[name], slot.episodes[place], now)

    return step


judge_silence = in_turn(RULES, lambda rule: rule.judge_silence)


@helper
def follow_episodes(slot: Slot, journal: Journal) -> None:
    """Add the latest frame to each open episode's trace, and note a raise or an escalation."""
    vehicle, memory = slot.vehicle, slot.vehicle.memory
    for rule in range(N_RULES):
        episode, trace = slot.episodes[rule], slot.traces[rule]
        if not episode.open:
            continue
        begins, episode.heard_until = not episode.announced, memory.trip.end
        if begins:
            episode.announced, episode.learning = True, not vehicle.mature
            episode.pose = memory.pose
            vehicle.open_episodes += 1
            begin_trace(trace, episode.start)
        frames = min(len(memory.frames) if begins else 1, memory.frame_count)
        for back in range(frames - 1, -1, -1):
            frame = frame_back(memory, back)
            if not back or 0 < episode.start - frame.t <= LEAD_S + 0.05:
                record(trace, frame, vehicle, _AGAINST_USUAL[rule])
        if begins or _severity(rule, episode.score) > _severity(rule, episode.announced_score):
            episode.announced_score = episode.score
            happening = Happening.RAISED.value if begins else Happening.ESCALATED.value
            _note(slot, rule, happening, episode.start if begins else memory.trip.end, journal)


@helper
def clear_expired(slot: Slot, t: float, journal: Journal) -> None:
    """Clear the episodes that have reached their deadline by `t`, earliest first."""
    while slot.vehicle.open_episodes:
        first = -1
        for rule in range(N_RULES):
            episode = slot.episodes[rule]
            if episode.open and (first < 0 or episode.deadline < slot.episodes[first].deadline):
                first = rule
        if slot.episodes[first].deadline > t:
            return
        _clear(slot, first, slot.episodes[first].deadline, journal)


@helper
def clear_all(slot: Slot, t: float, journal: Journal) -> None:
    for rule in range(N_RULES - 1, -1, -1):
        if slot.episodes[rule].open:
            _clear(slot, rule, t, journal)


@helper
def _clear(slot: Slot, rule: int, t: float, journal: Journal) -> None:
    slot.episodes[rule].open = False
    slot.vehicle.open_episodes -= 1
    _note(slot, rule, Happening.CLEARED.value, t, journal)


@helper
def _severity(rule: int, score: float) -> int:
    medium, high = _SEVERITY_SCORES[rule]
    return (score >= medium) + (score >= high)


@rare_helper
def _note(slot: Slot, rule: int, happening: int, t: float, journal: Journal) -> None:
    entry = note(journal, happening)
    entry.rule, entry.t, entry.episode = rule, t, slot.episodes[rule]
    entry.trace.count = 0
    if slot.traces[rule].count:
        entry.trace = slot.traces[rule]
