"""The plan view: the vehicles around a host, from the local broker's BSMs and warnings."""

import asyncio
import contextlib
import math
import time
from typing import NamedTuple, NoReturn

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.clock import Clock
from drivenorm.events import Conflict, from_json
from drivenorm.formats.units import METRES_PER_DEGREE
from drivenorm.mqtt.broker import local_broker
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import ANY, Topics
from drivenorm.settings import NEIGHBOUR, Settings
from drivenorm.vehicle.feed import Feed
from drivenorm.vehicle.intake import Intake

RANGE_M = 90.0
_FRESH_S, _WARNING_S, _REFRESH_S = 2.0, 30.0, 0.1
_MAX_VEHICLES = 20_000
_SHOWN = ("lat", "lon", "heading", "speed", "length", "width")


class Sighting(NamedTuple):
    sender: str
    id: str
    heard_at: float
    lat: float
    lon: float
    heading: float
    speed: float
    length: float
    width: float


class Shape(NamedTuple):
    """A neighbour as it is drawn: in metres from the host, whose heading is up."""

    name: str
    right: float
    ahead: float
    turn: float
    length: float
    width: float
    conflict: Conflict | None


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.host, self._settings = settings.vehicle, settings
        self._seen: dict[tuple[str, str], Sighting] = {}
        self._conflicts: dict[str, tuple[Conflict, float]] = {}

    async def run(self) -> NoReturn:
        topics, feed = Topics(self._settings.prefix), Feed(self._settings)
        intake = Intake(topics, feed.origin, Clock())
        warnings = Subscriber(
            local_broker(self._settings), [topics.warnings(ANY)], inbox := Inbox()
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(feed.subscriber.run())
            tasks.create_task(warnings.run())
            while True:
                await asyncio.sleep(_REFRESH_S)
                now = time.monotonic()
                # Request threads read these dicts, so replace them and never mutate them.
                seen = {key: s for key, s in self._seen.items() if now - s.heard_at < _FRESH_S}
                for item in intake.read(feed.inbox.take(), now):
                    if isinstance(item, Batch) and len(seen) < _MAX_VEHICLES:
                        seen |= _sightings(item, now)
                self._seen = seen
                self._conflicts = self._open_conflicts(
                    [payload for _, payload, _ in inbox.take()], now
                )

    @property
    def hosts(self) -> list[str]:
        return sorted({seen.sender for seen in self._seen.values()} - {NEIGHBOUR})

    def around(self, host: str) -> tuple[Sighting, list[Shape]] | None:
        seen = list(self._seen.values())
        if not (own := [each for each in seen if each.sender == host]):
            return None
        centre = max(own, key=lambda each: each.heard_at)
        threats = {c.other: c for c, _ in self._conflicts.values() if c.vehicle == host}
        shapes = (_shape(each, centre, threats) for each in seen if each not in own)
        return centre, [shape for shape in shapes if math.hypot(shape.right, shape.ahead) < RANGE_M]

    def _open_conflicts(
        self, payloads: list[bytes], now: float
    ) -> dict[str, tuple[Conflict, float]]:
        conflicts = {
            key: held for key, held in self._conflicts.items() if now - held[1] < _WARNING_S
        }
        for payload in payloads:
            with contextlib.suppress(ValueError, RecursionError):
                if isinstance(event := from_json(payload), Conflict):
                    conflicts[event.episode_id] = event, now
        return {key: held for key, held in conflicts.items() if held[0].state == "raised"}


def _sightings(batch: Batch, now: float) -> dict[tuple[str, str], Sighting]:
    values = np.column_stack([batch.column(name) for name in _SHOWN])
    values[:, 2:] = np.where(np.isnan(values[:, 2:]), [0, 0, 4.5, 1.8], values[:, 2:])
    ids = batch.id.tolist() if batch.id else [""] * len(batch)
    rows = zip(batch.sender.tolist(), ids, values.tolist(), strict=True)
    return {
        (name, id_): Sighting(name, id_, now, *row)
        for name, id_, row in rows
        if not math.isnan(sum(row))
    }


def _shape(other: Sighting, host: Sighting, threats: dict[str, Conflict]) -> Shape:
    north = (other.lat - host.lat) * METRES_PER_DEGREE
    east = (
        ((other.lon - host.lon + 180) % 360 - 180)
        * METRES_PER_DEGREE
        * math.cos(math.radians(host.lat))
    )
    sin, cos = math.sin(math.radians(host.heading)), math.cos(math.radians(host.heading))
    return Shape(
        other.id if other.sender == NEIGHBOUR else other.sender,
        east * cos - north * sin,
        east * sin + north * cos,
        other.heading - host.heading,
        other.length,
        other.width,
        threats.get(other.id or other.sender),
    )
