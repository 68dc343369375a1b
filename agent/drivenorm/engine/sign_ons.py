"""Who is driving: keys from the driver topic, and keys that come with each row."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drivenorm.bsm import Batch, Categorical
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

LONG_STOP_S = 900.0

# In a file, blank cells are omissions and no sign-off if they last less than this.
_BLANK_WITHIN_A_SHIFT_S, _BLANK_ELSEWHERE_S = 30.0, 2.0
_CONTEXT_S = 2 * _BLANK_WITHIN_A_SHIFT_S


class SignOn(NamedTuple):
    """A message on the driver topic. The empty key signs off."""

    vehicle: str
    key: str
    retained: bool = False


class Shift(Struct):
    """What the kernels need to sign a driver off after a long stop."""

    lapses: bool  # true of a key from the topic; one that comes with each row never does
    signed_on_at: float  # on the runner's clock
    moved_at: float  # in message time; NaN from a sign-on until the next sample


@helper
def note_motion(shift: Shift, t: float, speed: float) -> None:
    if not speed < 1 or math.isnan(shift.moved_at):
        shift.moved_at = t


@helper
def has_lapsed(shift: Shift, t: float, now: float) -> bool:
    stopped_s = now - shift.signed_on_at if math.isnan(shift.moved_at) else t - shift.moved_at
    return shift.lapses and stopped_s > LONG_STOP_S


def split_by_driver(batch: Batch) -> Iterator[tuple[str, str, Batch]]:
    """Cut wherever a vehicle first appears or changes driver: that vehicle, its key, the rows."""
    keys = (batch.driver or Categorical.repeat("", len(batch))).unique()
    senders = batch.sender.unique()
    order = np.argsort(senders.codes, kind="stable")
    changes = (np.diff(senders.codes[order]) != 0) | (np.diff(keys.codes[order]) != 0)
    starts = np.sort(order[np.append(True, changes)]).tolist()
    for start, end in itertools.pairwise([*starts, len(batch)]):
        yield senders[start:].first, keys[start:].first, batch[start:end]


def fill_blank_drivers(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Give scattered blank cells the key around them. The batches are in time order."""
    window, done = None, 0  # the rows that are held as context, and how many were yielded
    for batch in batches:
        if window is None and not batch.driver:
            yield batch
            continue
        window = batch if window is None else Batch.concat([window, batch])
        ready = int(np.searchsorted(window.t, window.t[-1] - _CONTEXT_S))
        if ready > done:
            yield _filled(window)[done:ready]
            first = int(np.searchsorted(window.t, window.t[ready] - _CONTEXT_S))
            window, done = window[first:], ready - first
    if window is not None:
        yield _filled(window)[done:]


def _filled(batch: Batch) -> Batch:
    assert batch.driver
    keys = batch.driver.unique()
    if "" not in keys.names:
        return batch
    blank, senders = keys.names.index(""), batch.sender.unique().codes
    order = np.argsort(senders, kind="stable")
    t, codes = batch.t[order], keys.codes[order]
    is_break = (np.diff(senders[order]) != 0) | (np.diff(t) > _BLANK_WITHIN_A_SHIFT_S)
    is_break = np.append(True, is_break)

    # From here on, each element stands for a run of one vehicle's rows with one key.
    starts = np.flatnonzero(is_break | np.append(True, np.diff(codes) != 0))
    ends = np.append(starts[1:], len(batch))
    own, follows_break = codes[starts], is_break[starts]
    before = np.where(follows_break, blank, np.roll(own, 1))
    after = np.where(np.roll(follows_break, -1), blank, np.roll(own, -1))
    longest = np.where(before == after, _BLANK_WITHIN_A_SHIFT_S, _BLANK_ELSEWHERE_S)
    is_omission = (own == blank) & (t[ends - 1] - t[starts] < longest)
    own = np.where(is_omission, np.where(before == blank, after, before), own)

    filled = np.empty_like(codes)
    filled[order] = np.repeat(own, ends - starts)
    return replace(batch, driver=Categorical(filled, keys.names))
