"""Publishes batches of BSMs to a broker at a chosen pace."""

import asyncio
import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.engine.sign_ons import fill_blank_drivers
from drivenorm.errors import UserError
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm.formats.wire.minutes import FRESH_S
from drivenorm.mqtt.broker import Broker, LinkError
from drivenorm.mqtt.bulk import open_bulk_client
from drivenorm.mqtt.topics import Topics
from drivenorm.names import check_name

LONGEST_PAUSE_S = 1.0  # of message time; a longer gap is idle, and skipped
_SHORTEST_SLEEP_S = 0.002
_LONGEST_BURST = 500
_SIGN_ON_EVERY_S = 60.0  # repeated, so that a long shift's sign-on does not expire


class Pace:
    """Gives each message an absolute deadline, so that small delays do not add up."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._previous: float | None = None
        self._deadline = 0.0

    def wait_before(self, t: float, now: float) -> float:
        if self._previous is None:
            self._deadline = now
        else:
            self._deadline += min(t - self._previous, LONGEST_PAUSE_S) / self._speed
        self._previous = t
        return self._deadline - now


def _check_senders(senders: Iterable[str]) -> None:
    for sender in filter(None, senders):
        try:
            check_name(sender)
        except ValueError as error:
            raise UserError(f"the vehicle {sender!r} cannot be named in a topic: {error}") from None


async def replay(
    batches: Iterable[Batch], broker: Broker, topics: Topics, speed: float, wire_format: str
) -> None:
    pace, batches = Pace(speed), fill_blank_drivers(batches)
    if wire_format == "uper":
        batches = _without_long_gaps(batches)
    shifts: dict[str, tuple[str, float]] = {}
    messages = _messages(batches, wire_format)
    first = list(itertools.islice(messages, 1))  # report bad input before trying to connect
    try:
        async with open_bulk_client(broker) as client:
            for number, (t, sender, driver, payload) in enumerate(itertools.chain(first, messages)):
                if (wait := pace.wait_before(t, time.monotonic())) > _SHORTEST_SLEEP_S:
                    await client.drain()
                    await asyncio.sleep(wait)
                last_driver, signed_at = shifts.get(sender, ("", 0.0))
                if driver != last_driver or (driver and t - signed_at > _SIGN_ON_EVERY_S):
                    shifts[sender] = driver, t
                    client.queue(topics.driver(sender), driver.encode())
                client.queue(topics.bsm(sender), payload)
                if number % _LONGEST_BURST == 0 or client.lost.is_set():
                    await client.drain()
            await client.drain()
    except LinkError as error:
        raise UserError(f"cannot publish to {broker}: {error}") from None


def _messages(
    batches: Iterable[Batch], wire_format: str
) -> Iterator[tuple[float, str, str, bytes]]:
    checked = None
    for batch in batches:
        if batch.sender.names is not checked:  # a file's first batch names all its senders
            _check_senders(checked := batch.sender.names)
        for first in range(0, len(batch), _LONGEST_BURST):  # encoding it all would stall the pace
            part = batch[first : first + _LONGEST_BURST]
            drivers = part.driver.tolist() if part.driver else [""] * len(part)
            yield from zip(
                part.t.tolist(),
                part.sender.tolist(),
                drivers,
                ENCODERS[wire_format](part),
                strict=True,
            )


def _without_long_gaps(batches: Iterable[Batch]) -> Iterator[Batch]:
    """A J2735 frame has only the second of the minute, so a gap over 30 s could look negative."""
    previous, removed = None, 0.0
    for batch in batches:
        gaps = np.diff(batch.t, prepend=batch.t[0] if previous is None else previous)
        shifts = removed + np.cumsum(np.maximum(gaps - FRESH_S, 0).round())
        previous, removed = batch.t[-1], shifts[-1]
        batch.t[:] -= shifts
        yield batch
