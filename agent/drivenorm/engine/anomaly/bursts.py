"""Spreads out messages that share a time: those stamped in whole seconds, or on arrival in bursts.

The first of a burst keeps its time and the others follow at the feed's pace, so none has to wait.
"""

from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_BUNCHED_S = 0.03  # between two messages of a burst
_LONGEST_BURST_S = 0.095  # as stamped; a longer one is simply a fast feed
_LONGEST_GAP_S = 2.05  # between bursts; a longer one is a silence
_STRAGGLER_S = 1.05  # a message this far behind the last belongs to the burst before
_FASTEST_PACE_S = 0.04
_MEMORY = 0.8  # the weight of the earlier bursts in the pace
_CATCH_UP = 0.9  # a share of the pace, which lets the stamps overtake the given times


class Bursts(Struct):
    stamp: float  # the last message's own time
    given: float  # and the time that it was given
    start: float  # of the present burst
    gap: float  # from the start of the burst before
    count: int  # of the messages in the present burst
    elapsed: float  # fading sums over the earlier bursts, whose ratio is the pace
    messages: float


@helper
def spread(bursts: Bursts, stamp: float, is_same: bool) -> float:
    """A message's new time. One that `is_same` as the last may be a copy, so takes no turn."""
    step, gap = stamp - bursts.stamp, stamp - bursts.start
    is_bunched = 0 <= step < _BUNCHED_S and gap < _LONGEST_BURST_S
    if -_STRAGGLER_S < step < 0:
        return stamp
    if is_bunched and is_same:
        return max(stamp, bursts.given)
    if not is_bunched:
        if 0 < gap <= _LONGEST_GAP_S:
            bursts.elapsed = _MEMORY * bursts.elapsed + gap
            bursts.messages = _MEMORY * bursts.messages + bursts.count
        bursts.start, bursts.gap, bursts.count = stamp, min(gap, _LONGEST_GAP_S), 0
    pace, t = bursts.elapsed / bursts.messages, stamp
    if is_bunched:
        # A burst holds no more messages than the gap before it had room for.
        t = max(stamp, bursts.given)
        if pace >= _FASTEST_PACE_S and (bursts.count + 0.5) * pace < bursts.gap:
            t = bursts.given + pace
    elif step > 0 and bursts.given > bursts.stamp:
        t = max(stamp, bursts.given + _CATCH_UP * min(pace, step))
    bursts.count += 1
    bursts.stamp, bursts.given = stamp, t
    return t
