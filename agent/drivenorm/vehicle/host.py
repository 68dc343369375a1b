"""The host's own messages, among those of its neighbours."""

import math

from drivenorm.bsm import Batch

_STEP_BACK_S = 1.0  # a link may shuffle messages by less


def rows_of(batch: Batch, sender: str) -> Batch | None:
    if sender not in batch.sender.names:  # as in most batches of a busy feed
        return None
    return batch[[row for row, name in enumerate(batch.sender.tolist()) if name == sender]]


class ClockSteps:
    """Counts the steps back of the unit's clock, after which a cab would take flags for late."""

    def __init__(self) -> None:
        self.count, self._latest = 0, -math.inf

    def take(self, own: Batch) -> bool:
        """Whether there was a step."""
        before = self.count
        for t in own.t.tolist():
            self.count += t < self._latest - _STEP_BACK_S
            self._latest = t
        return self.count > before
