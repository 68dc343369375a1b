"""Rebuilds full times from secMark, which gives only the second within the minute."""

import math
import operator
import statistics
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivenorm.formats.wire.decoded import NO_SEC_MARK, Decoded
from drivenorm.names import NEIGHBOUR

FRESH_S = 20.0  # after a longer silence, the minute comes from the clock again
_AGREEMENT_S = 2.0
_VOTES = 16  # few, so that a sender that has left a file is soon forgotten
_VOTER = operator.itemgetter(0)
_USUAL_STEP_S = 0.1
_MAX_SENDERS = 100_000


class _Latest(NamedTuple):
    """A sender's latest time, with the box's clock when it last moved and when it was heard."""

    t: float
    sec_mark: float
    moved_at: float
    heard_at: float


_NEVER = _Latest(math.nan, math.nan, math.nan, math.nan)


class _Consensus:
    """The time that the senders of the last few messages agree on, with one vote each."""

    def __init__(self) -> None:
        self.votes: deque[tuple[str, float, float]] = deque(maxlen=_VOTES)  # sender, t, clock
        self._lead = 0.0  # over the box's clock

    def time(self, clock: float) -> float:
        """NaN if there is no fresh vote."""
        leads = {who: t - at for who, t, at in self.votes if abs(clock - at) <= FRESH_S}
        # The last result breaks a tie, so a newcomer cannot outvote one sender.
        tie = [] if len(leads) % 2 else [self._lead]
        self._lead = statistics.median([*leads.values(), *tie]) if leads else 0.0
        return clock + self._lead if leads else math.nan

    def has(self, sender: str) -> bool:
        return sender in map(_VOTER, self.votes)

    def withdraw(self, sender: str) -> None:
        self.votes = deque((vote for vote in self.votes if vote[0] != sender), _VOTES)


class Minutes:
    """Takes the minute from the envelope, the sender's last message, the others, or the clock.

    Messages come before the clock so that times do not jump by a minute when the clock is about
    30 s off, or when a recording is replayed at another speed.
    """

    def __init__(self) -> None:
        self._latest: dict[str, _Latest] = {}
        self._bare, self._carried = _Consensus(), _Consensus()
        self._since_carried = 0
        self.dated = 0  # how many messages had no envelope, and so depend on the clock

    def complete(
        self, decoded: Decoded, senders: Sequence[str], clock: float, *, trusted: bool = True
    ) -> None:
        """Fill in `t`, in place. It stays NaN in a row with neither an envelope nor a secMark.

        Unless the clock is `trusted`, bare frames take the date that other messages carry.
        """
        t, sec_marks = decoded.values[:, 0], decoded.sec_marks
        marked = np.isfinite(sec_marks)
        if not marked.any():
            return
        if len(self._latest) > _MAX_SENDERS:
            self._latest.clear()
        t[marked] = np.round((t[marked] - sec_marks[marked]) / 60) * 60 + sec_marks[marked]
        bare = marked & np.isnan(t)
        rows = np.flatnonzero(bare if trusted else marked)
        rows = rows if bare.any() else rows[-_VOTES:]
        times = t[rows].tolist()
        for at, (row, mark) in enumerate(zip(rows.tolist(), sec_marks[rows].tolist(), strict=True)):
            id_ = decoded.ids[row]
            sender = id_ if senders[row] == NEIGHBOUR else senders[row]
            if math.isnan(times[at]):
                times[at] = self._date(sender, mark, clock, is_named=sender != id_)
            else:
                self._carried.votes.append((sender, times[at], clock))
                self._since_carried = 0
        t[rows] = times
        self.dated += int(bare.sum())

    def date_by_arrival(self, decoded: Decoded, senders: Sequence[str], clock: float) -> None:
        """Give the live messages that `complete` could not date the time of their arrival."""
        t, waiting = decoded.values[:, 0], defaultdict(list)
        for row in np.flatnonzero((decoded.sec_marks == NO_SEC_MARK) & np.isnan(t)).tolist():
            waiting[decoded.ids[row] if senders[row] == NEIGHBOUR else senders[row]].append(row)
        if len(self._latest) > _MAX_SENDERS:
            self._latest.clear()
        for sender, rows in waiting.items():
            last, now, step = self._latest.get(sender, _NEVER), clock, _USUAL_STEP_S
            if 0 < (elapsed := clock - last.moved_at) <= FRESH_S:
                # A sender that loses its secMark goes on from its own time, without a jump.
                now, step = last.t + elapsed, min(step, elapsed / len(rows))
            # Messages that are read together would otherwise be taken for duplicates.
            t[rows] = now - step * np.arange(len(rows))[::-1]
            self._latest[sender] = _Latest(now, NO_SEC_MARK, clock, clock)
            self.dated += len(rows)

    def _date(self, sender: str, sec_mark: float, clock: float, *, is_named: bool) -> float:
        last = self._latest.get(sender, _NEVER)
        if sec_mark == last.sec_mark and abs(clock - last.heard_at) <= FRESH_S:
            # A clock that stands still says nothing about the time.
            self._bare.withdraw(sender)
            self._latest[sender] = last._replace(heard_at=clock)
            return last.t
        # In a file the clock stands still, and only the votes tell that a neighbour was away.
        if abs(clock - last.moved_at) <= FRESH_S and (is_named or self._bare.has(sender)):
            near = last.t
        elif math.isnan(near := self._bare.time(clock)):
            near = clock
        t = self._as_carried(_nearest(sec_mark, near), sec_mark, clock)
        self._latest[sender] = _Latest(t, sec_mark, clock, clock)
        self._bare.votes.append((sender, t, clock))
        return t

    def _as_carried(self, t: float, sec_mark: float, clock: float) -> float:
        """The date that other messages carry, if their seconds show that they share this clock."""
        self._since_carried += 1
        if self._since_carried > _VOTES:
            self._carried.votes.clear()
        if not self._carried.votes or math.isnan(near := self._carried.time(clock)):
            return t
        carried = _nearest(sec_mark, near)
        return carried if abs(carried - near) <= _AGREEMENT_S else t


def _nearest(sec_mark: float, near: float) -> float:
    return round((near - sec_mark) / 60) * 60 + sec_mark
