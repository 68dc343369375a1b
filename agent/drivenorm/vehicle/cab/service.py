"""The cab's process: broker → selection and availability → announcer → speaker and pins."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

import msgspec
import structlog

from drivenorm.errors import UserError
from drivenorm.events import from_json
from drivenorm.mqtt.broker import local_broker
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.inbox import Inbox, Message
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.vehicle.cab.announcer import Announcer
from drivenorm.vehicle.cab.availability import Availability
from drivenorm.vehicle.cab.cues import Cue
from drivenorm.vehicle.cab.pins import Pins, open_pins
from drivenorm.vehicle.cab.selection import STALE_S, Selection
from drivenorm.vehicle.cab.speaker import Speaker

_TICK_S = 1.0
_CATCH_UP_S = 0.5  # after a stall, for what piled up during it to pass

log = structlog.get_logger()


class Devices:
    def __init__(self, speaker: Speaker | None, pins: Pins) -> None:
        self.speaker, self.pins = speaker, pins

    async def play(self, cue: Cue) -> None:
        """A speaker's fault is raised only once the pins have finished."""
        plays = [device.play(cue) for device in (self.pins, self.speaker) if device]
        for fault in await asyncio.gather(*plays, return_exceptions=True):
            if fault:
                raise fault


@contextlib.contextmanager
def open_devices(settings: Settings) -> Iterator[Devices]:
    sound = settings.cab_sound
    speaker = None if sound == "none" else Speaker(settings.cab_device, sound == "speech")
    with open_pins(settings) as pins:
        if not (speaker or pins.fitted):
            raise UserError("cab_sound is none, so set cab_buzzer_pin or cab_lamp_pin")
        yield Devices(speaker, pins)


class Cab:
    """Turns messages and the passing of time into cues."""

    def __init__(self, settings: Settings, vehicle: str, now: float) -> None:
        topics = Topics(settings.prefix)
        self._health_topic = topics.health(vehicle)
        self.topics = topics.warnings(vehicle), self._health_topic
        self.availability = Availability(now)
        self._selection = Selection(settings.cab_severity)
        self._stepped_at, self._stalled_at = now, -math.inf

    def step(self, messages: Sequence[Message], connected: bool, now: float) -> list[Cue]:
        if now > self._stepped_at + STALE_S or self.availability.is_daemon_stalled(now):
            self._stalled_at = now
        self._stepped_at = now
        cues = []
        for topic, payload, retained in messages:
            try:
                if topic == self._health_topic:
                    health = msgspec.json.decode(payload, type=Health)
                    self.availability.take(health, now)
                    self._selection.take(health)
                elif not retained and now > self._stalled_at + _CATCH_UP_S:
                    cues.append(self._selection.cue_for(from_json(payload), now))
            except (ValueError, RecursionError) as error:
                log.warning("ignored a message", topic=topic, why=str(error))
        cues.append(self.availability.notice(connected, now))
        return [cue for cue in cues if cue]


async def run_cab(settings: Settings, vehicle: str, devices: Devices) -> None:
    async def play(cue: Cue) -> None:
        log.info("telling the driver", phrase=cue.phrase)
        try:
            await devices.play(cue)
        except UserError as error:
            log.error(str(error))

    if devices.speaker:
        try:
            await devices.speaker.check()
        except UserError as error:
            if not devices.pins.fitted:
                raise
            log.error(str(error))  # a loose speaker must not take the buzzer with it
    cab, inbox, announcer = Cab(settings, vehicle, time.monotonic()), Inbox(), Announcer(play)
    subscriber = Subscriber(local_broker(settings), cab.topics, inbox, "cab")

    async def follow() -> NoReturn:
        while True:
            messages, before = await inbox.receive(_TICK_S), cab.availability.problem
            for cue in cab.step(messages, subscriber.subscribed, time.monotonic()):
                announcer.add(cue)
            problem = cab.availability.problem
            devices.pins.light(bool(problem))
            if problem != before:
                log.info("availability", available=not problem, why=problem)

    async with asyncio.TaskGroup() as tasks:
        for job in (subscriber.run(), announcer.run(), follow()):
            tasks.create_task(job)
