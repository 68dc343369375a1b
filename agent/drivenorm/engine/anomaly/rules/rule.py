"""What a rule is. docs/extending.md says how to add one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from drivenorm.bsm import Motion
from drivenorm.engine.anomaly.episodes import Episode
from drivenorm.engine.anomaly.kpis import KPI_WORDS
from drivenorm.engine.anomaly.vehicle import Vehicle
from drivenorm.events import Flag
from drivenorm.kernels.structs import Struct

Judge = Callable[[Vehicle, Any, Episode, Motion], None]
"""A `@helper` that takes the rule's own state second, and calls `prolong` when the rule holds."""


class NoState(Struct):
    unused: bool


@dataclass(frozen=True)
class Rule:
    kinds: tuple[str, ...]  # of flag that it raises; the first also names the rule
    judge_sample: Judge | None = None  # called when the sample's frame is the latest
    judge_second: Judge | None = None  # called before the first sample of the next second
    judge_silence: Judge | None = None  # called once, with the last sample, when no more come
    state: type[Struct] = NoState
    stored: Mapping[str, str] = field(default_factory=dict)  # of its state; see checkpoint.py
    severity_scores: tuple[float, float] | None = None  # where `medium` and `high` begin
    against_usual: bool = False  # whether its trace shows the usual limits or the acute ones
    is_brief: bool = False  # if so, a live vehicle is saved at every tick while it is open
    describe: Callable[[Flag, Episode, str], str] | None = None  # words to lead the worst reason
    words: tuple[str, ...] = KPI_WORDS  # for each KPI that its reasons can name

    @property
    def name(self) -> str:
        return self.kinds[0]
