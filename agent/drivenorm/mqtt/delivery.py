"""Delivers an outbox: its events in order, those that a store lacks, and those once refused."""

import asyncio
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
_TAKEN_AT_ONCE = 500
_PER_TURN = 20  # of the event loop, so that a backlog cannot hold up a warning
_HANG_UPS = 3  # in a row, before the event that was under way is blamed
_MOST_TRIES = 16  # to answer a request: more than it takes to halve a manifest down to one event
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
        self._has_events, self._has_request = asyncio.Event(), asyncio.Event()
        self._request, self._tries = Request(), 0
        self._unanswered: dict[int, Row] = {}
        self._hang_ups = 0  # since the broker last answered an event
        self._most_listed = MAX_LISTED  # halved while the broker does not take our manifests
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
        self._has_events.set()

    def ask(self, request: Request) -> None:
        self._request, self._tries = request, 0
        self._has_request.set()

    def start(self, window: Window, tasks: asyncio.TaskGroup) -> None:
        """Answers and retries read the disk, so new events do not wait for them."""
        self._outbox.rewind()
        for work in (self._send_events, self._answer_requests, self._retry_refused):
            tasks.create_task(work(window))

    def note_lost(self, why: str) -> None:
        """Some brokers refuse an event by hanging up, and would do so for ever."""
        unanswered, self._unanswered = list(self._unanswered.values()), {}
        was_retrying, self._is_retrying = self._is_retrying, False
        if was_retrying:
            return
        if unanswered and why != NO_ANSWER:
            self._hang_ups += 1
            if self._hang_ups >= _HANG_UPS and len(unanswered) == 1:
                # The cause names the size, so small events are retried apart from large ones.
                size = f"{len(unanswered[0][2]) / 1000:.0f} kB"
                cause = f"it hangs up on {size}, as for a packet over its size limit"
                self._settle(unanswered[0], cause)
                self._hang_ups = 1
            return
        self._retry_at, self._retry_s = 0.0, _FIRST_RETRY_S  # a restarted broker may have new rules

    async def _send_events(self, window: Window) -> NoReturn:
        while True:
            self._has_events.clear()
            rows = await self._outbox.take(_TAKEN_AT_ONCE)
            async for row in _paced(rows, window):
                self._unanswered[row[0]] = row
                window.send(*row[1:], functools.partial(self._settle, row))
            if not rows:
                await self._has_events.wait()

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

    async def _retry_refused(self, window: Window) -> NoReturn:
        while True:
            if self._outbox.refused and time.monotonic() >= self._retry_at:
                self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)
                self._retry_at = time.monotonic() + self._retry_s
                await self._retry_each_cause(window)
            await asyncio.sleep(1)

    async def _retry_each_cause(self, window: Window) -> None:
        """One event is tried. Unless it is refused as before, all of its cause are queued again."""
        by_cause: dict[str, list[int]] = {}
        for place, cause in self._outbox.refused.items():
            by_cause.setdefault(cause, []).append(place)
        trials = []
        for cause, places in by_cause.items():
            if found := await self._outbox.rows(places[0] - 1, places[0], 1):
                trials.append((cause, found[0]))
            else:  # erased
                await self._outbox.requeue(places[:1])
        # The smallest go first, since a hang-up ends the round.
        for cause, (_, topic, payload) in sorted(trials, key=lambda trial: len(trial[1][2])):
            self._is_retrying = True
            refusal = await window.refusal_of(topic, payload)
            self._is_retrying = False
            if cause != f"{topic}: {refusal}":
                await self._outbox.requeue(by_cause[cause])
                self.wake()

    async def _answer_requests(self, window: Window) -> NoReturn:
        """A request stays due until it is answered, since the connection may be lost meanwhile."""
        while True:
            await self._has_request.wait()
            # The missing events go only once, in case the broker hangs up on one of them.
            request, self._request = self._request, (rest := Request(self._request.after))
            self._tries += 1
            if self._tries >= _MOST_TRIES:
                self._has_request.clear()
            manifest, count = await self._resend_and_list(request, window)
            # A broker may refuse the manifest by hanging up, so the next is shortened beforehand.
            most, self._most_listed = self._most_listed, max(count // 2, 1)
            refusal = await window.refusal_of(self._manifest_topic, to_json(manifest))
            if not refusal:
                self._most_listed = min(most + most // 8 + 1, MAX_LISTED)
            if self._request is rest and (not refusal or count <= 1):
                self._has_request.clear()

    async def _resend_and_list(self, request: Request, window: Window) -> tuple[Manifest, int]:
        """Returns the manifest, and how many places of the outbox it covers."""
        outbox, cursor = self._outbox, request.after or ""
        outbox.checked = after = await self._place_of(cursor)
        rows = await outbox.rows(after, outbox.sent, self._most_listed)
        accepted = [row for row in rows if row[0] not in outbox.refused]
        missing = set(request.missing)
        async for row in _paced([row for row in accepted if row[0] in missing], window):
            window.send(*row[1:])
        until = _cursor_of(rows[-1]) if rows else cursor
        more = bool(rows) and rows[-1][0] < outbox.sent
        listed = list(filter(None, map(_as_listed, accepted)))
        return Manifest(cursor, until, more, listed), len(rows)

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


def _cursor_of(row: Row) -> str:
    return f"{row[0]}-{zlib.crc32(row[2]):x}"


def _as_listed(row: Row) -> Listed | None:
    try:
        named = msgspec.json.decode(row[2], type=_Named)
    except ValueError:  # damaged on the card
        return None
    return Listed(row[0], named.vehicle, named.event_id)
