"""Delivers an outbox: its events in order, those that a store lacks, and those once refused."""

import asyncio
import contextlib
import functools
import time
import zlib
from collections.abc import AsyncIterator, Sequence
from typing import NoReturn, Protocol

import msgspec
import structlog

from drivenorm.events import to_json
from drivenorm.mqtt.broker import NO_ANSWER
from drivenorm.mqtt.manifests import MAX_LISTED, Listed, Manifest, Request
from drivenorm.mqtt.window import Window

_FIRST_WINDOW = 32
_PER_TURN = 20  # of the event loop, so that a backlog cannot hold up a warning
_HANG_UPS = 3  # in a row, before the event that was under way is blamed
_FIRST_RETRY_S, _LONGEST_RETRY_S = 5.0, 1800.0

Row = tuple[int, str, bytes]
"""An event's place in the outbox, its topic and its payload."""

log = structlog.get_logger()


class Outbox(Protocol):
    """`state.live_outbox.LiveOutbox` explains each of these."""

    sent: int
    checked: int | None
    refused: dict[int, str]

    def __len__(self) -> int: ...
    async def rows(self, after: int, until: int, count: int) -> Sequence[Row]: ...
    async def take(self, count: int) -> Sequence[Row]: ...
    def settle(self, place: int, refusal: str | None) -> None: ...
    def rewind(self) -> None: ...
    async def requeue(self, places: Sequence[int]) -> None: ...


class _Named(msgspec.Struct):
    vehicle: str
    event_id: str


class Delivery:
    def __init__(self, outbox: Outbox, manifest_topic: str) -> None:
        self._outbox, self._manifest_topic = outbox, manifest_topic
        self._work = asyncio.Event()
        self._request: Request | None = None
        self._unanswered: dict[int, Row] = {}
        self._hang_ups = 0  # since the broker last answered an event
        self._listed = MAX_LISTED  # halved while the broker does not take our manifests
        self._is_retrying = False
        self._retry_at, self._retry_s = 0.0, _FIRST_RETRY_S

    @property
    def is_idle(self) -> bool:
        return not len(self._outbox)

    @property
    def first_window(self) -> int:
        """One event at a time after a hang-up, to learn whether an event caused it."""
        return 1 if self._hang_ups else _FIRST_WINDOW

    def wake(self) -> None:
        """Call this after adding to the outbox."""
        self._work.set()

    def ask(self, request: Request) -> None:
        self._request = request
        self.wake()

    async def run(self, window: Window) -> NoReturn:
        self._unanswered.clear()
        self._outbox.rewind()
        while True:
            self._work.clear()
            rows = await self._outbox.take(MAX_LISTED)
            async for row in _paced(rows, window):
                self._unanswered[row[0]] = row
                window.send(*row[1:], functools.partial(self._settle, row))
            if request := self._request:
                self._request = None
                await self._answer(request, window)
            if not rows:
                if self._outbox.refused and time.monotonic() >= self._retry_at:
                    await self._retry_refused(window)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._work.wait(), _FIRST_RETRY_S)

    def note_lost(self, why: str) -> None:
        """Some brokers refuse an event by hanging up, and would do so for ever."""
        if self._unanswered and why != NO_ANSWER:
            self._hang_ups += 1
            if self._hang_ups >= _HANG_UPS and len(self._unanswered) == 1:
                (row,) = self._unanswered.values()
                self._settle(row, "it hangs up, as for a packet over its size limit")
                self._hang_ups, self._is_retrying = 1, True
        if not self._is_retrying:  # a broker that was restarted may have new rules
            self._retry_at, self._retry_s = 0.0, _FIRST_RETRY_S
        self._is_retrying = False

    def _settle(self, row: Row, refusal: str | None) -> None:
        place, topic, payload = row
        self._unanswered.pop(place, None)
        self._hang_ups = 0
        if refusal:
            if not self._outbox.refused:
                log.error(
                    "the broker refused an event", topic=topic, size=len(payload), why=refusal
                )
            self._retry_at = max(self._retry_at, time.monotonic() + _FIRST_RETRY_S)
        self._outbox.settle(place, refusal and f"{topic}: {refusal}")

    async def _retry_refused(self, window: Window) -> None:
        """One event of each cause is tried. If it passes, all of that cause are queued again."""
        self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)
        self._retry_at = time.monotonic() + self._retry_s
        by_cause: dict[str, list[int]] = {}
        for place, cause in self._outbox.refused.items():
            by_cause.setdefault(cause, []).append(place)
        await window.drain()
        self._is_retrying = True
        for places in by_cause.values():
            found = await self._outbox.rows(places[0] - 1, places[0], 1)
            if not found or await _accepts(window, *found[0][1:]):
                await self._outbox.requeue(places)
                self.wake()
        self._is_retrying = False

    async def _answer(self, request: Request, window: Window) -> None:
        outbox, cursor = self._outbox, request.after or ""
        outbox.checked = after = await self._place_of(cursor)
        rows = await outbox.rows(after, outbox.sent, self._listed)
        accepted = [row for row in rows if row[0] not in outbox.refused]
        missing = set(request.missing)
        async for row in _paced([row for row in accepted if row[0] in missing], window):
            window.send(*row[1:])
        until = _cursor_of(rows[-1]) if rows else cursor
        more = bool(rows) and rows[-1][0] < outbox.sent
        manifest = Manifest(cursor, until, more, list(filter(None, map(_as_listed, accepted))))
        # Halved beforehand, since a broker may refuse it by hanging up.
        listed, self._listed = self._listed, max(len(rows) // 2, 1)
        if await _accepts(window, self._manifest_topic, to_json(manifest)):
            self._listed = min(listed + listed // 8 + 1, MAX_LISTED)

    async def _place_of(self, cursor: str) -> int:
        """The checksum tells a cursor into this outbox from one into a lost or restored one."""
        number = cursor.partition("-")[0]
        place = min(int(number), self._outbox.sent) if number.isdecimal() else 0
        found = await self._outbox.rows(place - 1, place, 1)
        return place if found and _cursor_of(found[0]) == cursor else 0


async def _paced(rows: Sequence[Row], window: Window) -> AsyncIterator[Row]:
    for count, row in enumerate(rows, 1):
        if not count % _PER_TURN:
            await asyncio.sleep(0)
        await window.room()
        yield row


async def _accepts(window: Window, topic: str, payload: bytes) -> bool:
    answers: asyncio.Queue[str | None] = asyncio.Queue()
    await window.room()
    window.send(topic, payload, answers.put_nowait)
    return await answers.get() is None


def _cursor_of(row: Row) -> str:
    return f"{row[0]}-{zlib.crc32(row[2]):x}"


def _as_listed(row: Row) -> Listed | None:
    try:
        named = msgspec.json.decode(row[2], type=_Named)
    except ValueError:  # damaged on the card
        return None
    return Listed(row[0], named.vehicle, named.event_id)
