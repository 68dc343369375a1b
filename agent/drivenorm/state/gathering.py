"""Moves vehicles from some states into another, as when the number of shards changes."""

from collections.abc import Callable, Sequence

from drivenorm.errors import UserError
from drivenorm.state.database import State


def gather(sources: Sequence[State], target: State, wanted: Callable[[str], bool]) -> int:
    """Copy the days and the place in its stream of each wanted vehicle, and count them."""
    known = set(target.history.vehicles())
    before = len(known)
    for source in sources:
        for vehicle in filter(wanted, source.history.vehicles()):
            if vehicle in known:
                raise UserError(f"{vehicle!r} is in two of these states: reset it in one")
            known.add(vehicle)
            target.history.restore(vehicle, source.history.memories(vehicle))
        for letter in source.outbox.oldest(len(source.outbox)):
            if wanted(letter.topic.rpartition("/")[2]):
                target.outbox.add(letter.topic, letter.payload)
        for promise in source.outbox.promises():
            if wanted(promise.vehicle):
                target.outbox.promise(promise)
    return len(known) - before
