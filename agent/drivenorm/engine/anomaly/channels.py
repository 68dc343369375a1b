"""One sensor channel: filtered, freed of bias, and judged against an independent witness.

A witness is another sensor's estimate of the same acceleration, or NaN if there is none.
`scale` turns the channel's own unit into m/s², in which every threshold here is given.
"""

import enum
import math
from typing import Annotated

from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

GAP_S = 0.55  # the filter starts afresh after this long without a value
LEVEL_S = 0.45  # an acceleration is the mean over five samples
JERK_S = 0.3
MISSING_S = 3.0
_RING = 8

MOST_GRIP = 12.0
_IMPOSSIBLE = 9.0  # to hold, on tyres
_LEAP = 3.0  # in one sample
_CONTRADICTION, _STUCK_S = 1.0, 2.0
_USUAL_NOISE, _QUIET_AGAIN, _NOISY = 0.5, 2.0, 3.5
_TOO_MUCH_DOUBT, _MOST_DOUBT = 10.0, 20.0
_MANOEUVRE = 0.7  # a witness must see this much to tell a channel's gain
_GAIN_VOTES, _MOST_GAIN = 40, 2.5
_UNRESPONSIVE_S = 4
_BIAS_S, _MAX_BIAS = 60.0, 3.0


class Condition(enum.IntEnum):
    HEALTHY = 0
    REVERSED = 1  # and corrected
    UNAVAILABLE = 2
    STUCK = 3
    NOISY = 4
    IMPLAUSIBLE = 5
    UNRESPONSIVE = 6


class Filter(Struct):
    """A three-sample median, which no single spike survives, and a ring of its results."""

    count: int  # samples since the last gap
    t: float
    last: float
    before: float
    times: Annotated[Array[float], _RING]
    medians: Annotated[Array[float], _RING]


class Tally(Struct):
    """A channel's medians over one second."""

    count: int
    total: float
    first: float
    last: float
    travel: float


class Channel(Struct):
    filter: Filter
    tally: Tally
    missing_s: float
    changed_at: float
    leapt: bool  # to its present value
    contradicted_s: float  # while it has not changed
    noise_samples: int
    noise: float  # the mean second difference
    noisy: bool
    doubt: float  # recent impossible values
    unresponsive_s: int  # of manoeuvres in a row that only the witness saw
    gain_votes: int
    gain_error: float
    reversed: bool
    calibrations: int
    bias: float


@helper
def median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@helper
def push(filter_: Filter, t: float, raw: float) -> float:
    """Add a sample and return the new median, or NaN until there are three."""
    if not 0 < t - filter_.t <= GAP_S:
        filter_.count = 0
    middle = median(filter_.before, filter_.last, raw) if filter_.count >= 2 else math.nan
    filter_.times[filter_.count % _RING] = t
    filter_.medians[filter_.count % _RING] = middle
    filter_.count += 1
    filter_.t, filter_.before, filter_.last = t, filter_.last, raw
    return middle


@helper
def mean_level(filter_: Filter, t: float) -> float:
    if filter_.t != t or filter_.count < 5:
        return math.nan
    total, count = 0.0, 0
    for back in range(1, min(filter_.count - 2, _RING) + 1):
        place = (filter_.count - back) % _RING
        if t - filter_.times[place] > LEVEL_S:
            break
        total, count = total + filter_.medians[place], count + 1
    return total / count


@helper
def condition(channel: Channel) -> int:
    if channel.doubt > _TOO_MUCH_DOUBT or abs(1 + channel.gain_error) > _MOST_GAIN:
        return Condition.IMPLAUSIBLE.value
    if channel.missing_s > MISSING_S:
        return Condition.UNAVAILABLE.value
    if channel.contradicted_s > _STUCK_S:
        return Condition.STUCK.value
    if channel.noisy:
        return Condition.NOISY.value
    if channel.unresponsive_s >= _UNRESPONSIVE_S:
        return Condition.UNRESPONSIVE.value
    return Condition.REVERSED.value if channel.reversed else Condition.HEALTHY.value


@helper
def is_sound(channel: Channel) -> bool:
    """Whether its values may be used. An unresponsive one can raise no false flag, so they may."""
    return not Condition.UNAVAILABLE.value <= condition(channel) <= Condition.IMPLAUSIBLE.value


@helper
def is_lively(channel: Channel, t: float) -> bool:
    """Whether it can also be relied on to see what happens."""
    return t - channel.changed_at <= 1 and channel.unresponsive_s < _UNRESPONSIVE_S


@helper
def observe(
    channel: Channel, t: float, step: float, raw: float, scale: float, witness: float
) -> None:
    if math.isnan(raw):
        channel.missing_s += step
        return
    channel.missing_s = 0.0
    channel.doubt *= 0.995
    if abs(raw) * scale > MOST_GRIP:  # a crash does this too, but only for a sample or two
        doubt(channel, 2.5)
    filter_ = channel.filter
    if raw != filter_.last:
        if channel.contradicted_s > _STUCK_S:
            filter_.count = 0  # or recovery from a stuck value would be read as jerk
        channel.changed_at, channel.contradicted_s = t, 0.0
        channel.leapt = abs(raw - filter_.last) * scale > _LEAP
    elif not _believe_unchanged(channel, step, _corrected(channel, raw) * scale, witness):
        return
    if filter_.count >= 2:
        _track_noise(channel, abs(raw - 2 * filter_.last + filter_.before) * scale)
    middle = push(filter_, t, raw)
    if not math.isnan(middle):
        _extend(channel.tally, middle)


@helper
def doubt(channel: Channel, weight: float) -> None:
    """Note a value that can hardly be true."""
    channel.doubt = min(channel.doubt + weight, _MOST_DOUBT)


@helper
def level(channel: Channel, t: float, scale: float) -> float:
    """The acceleration at `t`, or NaN if the channel cannot tell."""
    return (
        _corrected(channel, mean_level(channel.filter, t)) * scale
        if is_sound(channel)
        else math.nan
    )


@helper
def unfiltered(channel: Channel, raw: float) -> float:
    """A noisy channel still shows a crash."""
    is_usable = is_sound(channel) or condition(channel) == Condition.NOISY.value
    return _corrected(channel, raw) if is_usable else math.nan


@helper
def slope(channel: Channel, t: float, scale: float) -> float:
    """The jerk at `t`, less what the channel's noise could explain. Ask only if it has a level."""
    filter_ = channel.filter
    for back in range(2, min(filter_.count - 2, _RING) + 1):
        place = (filter_.count - back) % _RING
        age = t - filter_.times[place]
        if age >= JERK_S - 0.05:
            change = (filter_.medians[(filter_.count - 1) % _RING] - filter_.medians[place]) * scale
            beyond_noise = max(abs(change) - 2 * max(channel.noise - _USUAL_NOISE, 0), 0)
            return math.copysign(beyond_noise, change) * _sign(channel) / max(age, JERK_S)
    return math.nan


@helper
def steady_part(channel: Channel, scale: float) -> float:
    """This second's mean, less its roughness: the part that noise and bumps cannot explain."""
    tally = channel.tally
    if tally.count < 2 or not is_sound(channel):
        return math.nan
    mean = _corrected(channel, tally.total / tally.count)
    roughness = (tally.travel - abs(tally.last - tally.first)) / (tally.count - 1)
    return math.copysign(max(abs(mean) - roughness, 0), mean) * scale


@helper
def second_mean(channel: Channel, scale: float) -> float:
    tally = channel.tally
    return _corrected(channel, tally.total / tally.count) * scale if tally.count else math.nan


@helper
def calibrate(channel: Channel, scale: float, witness: float) -> None:
    """Learn sign, gain and bias from this second and the witness's view of it."""
    value = second_mean(channel, scale)
    if math.isnan(value) or channel.contradicted_s > 0.5:
        return
    if abs(value) > 2 + 3 * abs(witness):
        doubt(channel, 4)
    if abs(witness) > 1:
        channel.unresponsive_s = channel.unresponsive_s + 1 if abs(value) < abs(witness) / 4 else 0
    if _MANOEUVRE < abs(witness) < _IMPOSSIBLE / 2:
        gain = min(max(value * _sign(channel) / witness, -5), 5)
        channel.gain_votes += 1
        weight = 1 / min(channel.gain_votes + 5, _GAIN_VOTES)
        channel.gain_error += weight * (gain - 1 - channel.gain_error)
        channel.reversed = 1 + channel.gain_error < 0
    # With no witness, assume that the mean acceleration is zero. Each second's effect is clipped.
    pull = (
        min(max(value, -0.5), 0.5) if math.isnan(witness) else min(max(value - witness, -1.5), 1.5)
    )
    channel.calibrations += 1
    bias = channel.bias * scale + _sign(channel) * pull / min(channel.calibrations + 10, _BIAS_S)
    channel.bias = min(max(bias, -_MAX_BIAS), _MAX_BIAS) / scale


@helper
def _sign(channel: Channel) -> float:
    return -1.0 if channel.reversed else 1.0


@helper
def _corrected(channel: Channel, raw: float) -> float:
    return (raw - channel.bias) * _sign(channel)


@helper
def _believe_unchanged(channel: Channel, step: float, value: float, witness: float) -> bool:
    """A failing sensor jumps to one value and stays. A real stop does too, but has a witness."""
    if math.isnan(witness):
        contradicted, borne_out = abs(value) > _LEAP, abs(value) < _IMPOSSIBLE
    else:
        contradicted = abs(abs(value) - abs(witness)) > _CONTRADICTION
        borne_out = abs(witness) > abs(value) / 2 or abs(value) < _CONTRADICTION
    channel.contradicted_s += step * contradicted
    channel.leapt &= not borne_out
    return not channel.leapt


@helper
def _track_noise(channel: Channel, second_difference: float) -> None:
    """Slowly, and clipped, so that the jolt of a real crash is not mistaken for noise."""
    channel.noise_samples += 1
    channel.noise += (min(second_difference, 6) - channel.noise) / min(channel.noise_samples, 30)
    channel.noisy = channel.noise > (_QUIET_AGAIN if channel.noisy else _NOISY)


@helper
def _extend(tally: Tally, value: float) -> None:
    if not tally.count:
        tally.total = tally.travel = 0.0
        tally.first = tally.last = value
    tally.count += 1
    tally.total += value
    tally.travel += abs(value - tally.last)
    tally.last = value
