"""Runs scripted meetings through a host's engine."""

from drivenorm.events import Conflict
from drivenorm_sim.scenarios import HOST
from support.drives import DEFAULT, feed, running


def conflicts(*batches, flagged=()):
    with running(DEFAULT, host=HOST, conflicts=True) as (runner, _):
        runner.flagged_ids = frozenset(flagged)
        return [event for event in feed(runner, *batches) if isinstance(event, Conflict)]
