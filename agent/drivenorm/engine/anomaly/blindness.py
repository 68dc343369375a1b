"""Notices when messages arrive and are not judged, whatever the cause, and names the likeliest."""

import enum

from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_BLIND_S = 5.0
_LONGEST_STEP_S = 3.0  # a silence counts for no more, since it has its own status
_SLOW_STEP_S = 0.7  # SAE J2945/1 lets a unit in dense traffic slow to 0.6


class Hindrance(enum.IntEnum):
    NONE = 0
    LOW_RATE = 1
    BAD_TIMES = 2
    NO_VALUES = 3
    TWO_SENDERS = 4


class Blindness(Struct):
    """Time counts on both clocks, since a feed may be faster than life or have frozen times."""

    unjudged_s: float  # on the runner's clock
    unjudged_message_s: float
    stalled_s: float  # on the runner's clock, since a message's time last moved on
    step_s: float  # the usual one between messages; 0 until there are two


@helper
def note_heard(blindness: Blindness, since_last: float) -> None:
    step = min(max(since_last, 0.0), _LONGEST_STEP_S)
    blindness.unjudged_s += step
    blindness.stalled_s += step


@helper
def note_step(blindness: Blindness, step: float) -> None:
    blindness.stalled_s = 0.0
    if step > 0:
        blindness.unjudged_message_s += min(step, _LONGEST_STEP_S)
        change = min(step, 2 * _SLOW_STEP_S) - blindness.step_s
        blindness.step_s += change / 5 if blindness.step_s else change


@helper
def note_judged(blindness: Blindness) -> None:
    blindness.unjudged_s = blindness.unjudged_message_s = 0.0


@helper
def is_blind(blindness: Blindness) -> bool:
    return max(blindness.unjudged_s, blindness.unjudged_message_s) > _BLIND_S


@helper
def hindrance(blindness: Blindness) -> int:
    if is_blind(blindness) and blindness.stalled_s > _LONGEST_STEP_S:
        return Hindrance.BAD_TIMES.value
    if blindness.step_s > _SLOW_STEP_S:
        return Hindrance.LOW_RATE.value
    return Hindrance.NO_VALUES.value if is_blind(blindness) else Hindrance.NONE.value
