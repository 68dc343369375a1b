"""Takes the engine's events to the outbox and to the cab."""

import time
from collections.abc import Sequence

import msgspec

from drivenorm.events import AnyEvent, Conflict, Flag, to_json
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.topics import Topics
from drivenorm.state.keeper import Keeper
from drivenorm.state.outbox import Letter, Promise


class Courier:
    def __init__(self, topics: Topics, keeper: Keeper, cab: Publisher, cloud: Publisher) -> None:
        self._topics, self._keeper, self._cab, self._cloud = topics, keeper, cab, cloud

    def deliver(self, events: Sequence[AnyEvent]) -> None:
        """Nothing is sent before it is on disk, with whatever else the keeper has been given."""
        warnings = []
        for event in events:
            letter = Letter(self._topics.events(event.vehicle), to_json(event))
            if not isinstance(event, Flag | Conflict):
                self._keeper.post(letter)
                continue
            warnings.append((self._topics.warnings(event.vehicle), letter.payload))
            if event.state == "raised":
                self._keeper.post(letter, opens=_promise_to_clear(event, letter.topic))
            else:
                self._keeper.post(letter, closes=event.episode_id)
        self._keeper.flush(time.monotonic())
        for warning in warnings:
            self._cab.send(*warning)
        self._cloud.wake()


def _promise_to_clear(raised: Flag | Conflict, topic: str) -> Promise:
    event_id = f"{raised.episode_id}-cleared"
    cleared = msgspec.structs.replace(raised, event_id=event_id, state="cleared", interrupted=True)
    resumable = isinstance(raised, Flag)
    return Promise(raised.episode_id, raised.vehicle, resumable, topic, to_json(cleared))
