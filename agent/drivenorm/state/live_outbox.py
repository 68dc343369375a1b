"""The daemon's outbox: the stored one, and the changes that the disk has not yet taken."""

import asyncio
import itertools
from collections import OrderedDict, deque
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import msgspec
import structlog

from drivenorm.state.outbox import Entry, FallbackClear, Row, StoredOutbox

_MOST_UNSAVED, _READ_AT_ONCE = 100_000, 500
_KEPT_CHECKED = 500  # copies that a store already has, in case it goes back to a backup
_DELETED_AT_ONCE = 100  # copies; one by one, each would rewrite its neighbours' pages
_POSITION = "lat", "lon", "heading"

log = structlog.get_logger()


class OutboxChanges(NamedTuple):
    rows: list[Row]
    refusals: dict[int, str | None]
    fallbacks: dict[str, FallbackClear | None]  # None drops a stored one
    sent: int
    keep_after: int

    def write(self, stored: StoredOutbox) -> None:
        stored.put(self.rows)
        stored.note_refusals(self.refusals)
        stored.note_sent(self.sent, self.keep_after)
        for episode, fallback in self.fallbacks.items():
            if fallback:
                stored.add_fallback(fallback)
            else:
                stored.drop_fallback(episode)


class LiveOutbox:
    """Up to `most` events may wait, and `copies` of sent ones are kept while no store asks.

    It reads stored events on `disk`, the thread that writes them, not on the event loop.
    """

    def __init__(
        self, stored: StoredOutbox, disk: Executor, most: int, copies: int, *, positions: bool
    ) -> None:
        self.lost = 0  # events for which there was no room
        self.sent = 0  # the place up to which the broker has accepted or refused every event
        self.checked: int | None = None  # the place up to which a store has them, if one has asked
        self.refused: dict[int, str] = {}  # the cause, by place
        self._disk, self._most, self._copies, self._positions = disk, most, copies, positions
        self._last = self._taken = 0
        self._longest_backlog = 0
        self._under_way: OrderedDict[int, None] = OrderedDict()
        self._unsaved: deque[Row] = deque()
        self._refusals: dict[int, str | None] = {}
        self._fallbacks: dict[str, FallbackClear | None] = {}
        self._open_episodes: set[str] = set()
        self.move_to(stored, resumes=True)

    def __len__(self) -> int:
        """The events that wait."""
        return self._last - self.sent

    @property
    def is_full(self) -> bool:
        return len(self) >= self._most or min(len(self), len(self._unsaved)) >= _MOST_UNSAVED

    @property
    def at_risk(self) -> int:
        """The events that neither the disk nor the broker has."""
        return len(self.changes_at_risk().rows)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved or self._fallbacks or self._refusals)

    @property
    def has_progressed(self) -> bool:
        """Whether some events were sent that the disk still lists as waiting."""
        return self.sent != self._saved_sent

    def post(
        self, entry: Entry, *, opens: FallbackClear | None = None, closes: str | None = None
    ) -> None:
        """A full outbox drops new events, but always takes those of an open episode."""
        episode = opens.episode if opens else closes
        if self.is_full and episode not in self._open_episodes:
            self._lose()
            return
        if opens:
            self._open_episodes.add(opens.episode)
            self._fallbacks[opens.episode] = opens
        elif closes and closes in self._open_episodes:
            self._open_episodes.remove(closes)
            self._fallbacks[closes] = None
        self._append(*entry)

    async def rows(self, after: int, until: int, count: int) -> list[Row]:
        """The first `count` that are still here, of the places after `after` and up to `until`."""
        on_disk = self._unsaved[0].place - 1 if self._unsaved else self._last
        in_memory = itertools.islice(
            self._unsaved, max(after - on_disk, 0), max(until - on_disk, 0)
        )
        rows = list(itertools.islice(in_memory, count))
        if after < (last := min(until, on_disk)):
            reading = self._disk.submit(self._stored.rows, after, last, count)
            rows = await asyncio.wrap_future(reading) + rows
        return rows[:count] if self._positions else list(map(_without_position, rows[:count]))

    async def take(self, count: int) -> list[Row]:
        """The next events to send. Each is under way until it is settled, or `rewind` is called."""
        stored, last = self._stored, self._last
        self._longest_backlog = max(self._longest_backlog, len(self))
        rows = await self.rows(self._taken, last, count)
        if stored is not self._stored:  # the places changed meanwhile
            return await self.take(count)
        self._under_way.update((row.place, None) for row in rows)
        self._taken = rows[-1].place if rows else last
        self._advance()
        return rows

    def settle(self, place: int, refusal: str | None) -> None:
        """The broker has answered. An event that it refused is set aside."""
        if place not in self._under_way:
            return
        del self._under_way[place]
        self._advance()
        if refusal:
            self.refused[place] = self._refusals[place] = refusal
            if len(self.refused) > self._most:
                self._discard(next(iter(self.refused)))
                self._lose()

    def rewind(self) -> None:
        self._taken = self.sent
        self._under_way.clear()

    async def requeue(self, places: Sequence[int]) -> None:
        """Move refused events to the end, so that a store's next check covers them."""
        wanted = deque(sorted(places))
        while wanted:
            rows = await self.rows(wanted[0] - 1, wanted[-1], _READ_AT_ONCE)
            found = {row.place: row for row in rows}
            while wanted and (not rows or wanted[0] <= rows[-1].place):
                if (place := wanted.popleft()) in self.refused:
                    self._discard(place)
                    if row := found.get(place):
                        self._append(row.topic, row.payload)

    def changes(self) -> OutboxChanges:
        # A backlog is kept whole, since it may be sent before a store has had time to ask.
        keep_after = self.sent - self._copies - self._longest_backlog
        if self.checked is not None:
            keep_after = max(self.checked - _KEPT_CHECKED, self.sent - self._most - self._copies)
        keep_after = min(keep_after, self.sent) // _DELETED_AT_ONCE * _DELETED_AT_ONCE
        unsaved = list(self._unsaved), dict(self._refusals), dict(self._fallbacks)
        return OutboxChanges(*unsaved, self.sent, keep_after)

    def changes_at_risk(self) -> OutboxChanges:
        """The least that loses no event. With no checkpoint beside it, no flag can resume."""
        rows = [row for row in self._unsaved if row.place > self.sent or row.place in self.refused]
        fallbacks = {
            episode: fallback and fallback._replace(resumable=False)
            for episode, fallback in self._fallbacks.items()
        }
        return OutboxChanges(rows, dict(self._refusals), fallbacks, self.sent, keep_after=0)

    def note_committed(self, changes: OutboxChanges) -> None:
        self._saved_sent = changes.sent
        while changes.rows and self._unsaved and self._unsaved[0].place <= changes.rows[-1].place:
            self._unsaved.popleft()
        self._refusals = dict(self._refusals.items() - changes.refusals.items())
        self._fallbacks = dict(self._fallbacks.items() - changes.fallbacks.items())

    def shed(self) -> None:
        """Drop the oldest copies that a failing or hanging disk has left in memory."""
        while self._unsaved and self._unsaved[0].place <= self.sent - self._copies:
            if (place := self._unsaved.popleft().place) in self.refused:
                self._discard(place)
                self._lose()

    def move_to(self, stored: StoredOutbox, *, resumes: bool = False) -> None:
        """Go on with this database, which may hold events that the last one lacked.

        Those in memory take new places after them, so some may be sent twice.
        """
        unsaved, self._unsaved = self._unsaved, deque()
        self._stored, self._last, self.checked = stored, stored.last, None
        self.sent = self._saved_sent = stored.sent
        self.refused, self._refusals = stored.refused(), {}
        self.rewind()
        for row in unsaved:
            self._append(row.topic, row.payload)
        for fallback in stored.fallbacks():
            if fallback.episode not in self._open_episodes | self._fallbacks.keys():
                self._open_episodes.add(fallback.episode)
                if not (resumes and fallback.resumable):
                    self.post(fallback.entry, closes=fallback.episode)

    def _append(self, topic: str, payload: bytes) -> None:
        self._last += 1
        self._unsaved.append(Row(self._last, topic, payload))

    def _advance(self) -> None:
        self.sent = next(iter(self._under_way)) - 1 if self._under_way else self._taken

    def _discard(self, place: int) -> None:
        self.refused.pop(place, None)
        self._refusals[place] = None

    def _lose(self) -> None:
        if not self.lost:
            log.error("the outbox is full: further events are lost", events=len(self))
        self.lost += 1


def _without_position(row: Row) -> Row:
    """The event may have been stored while `share_position` was on."""
    if b'"lat":' not in row.payload:
        return row
    try:
        fields = msgspec.json.decode(row.payload, type=dict[str, msgspec.Raw])
    except ValueError:  # damaged on the card, so no store could read it either
        fields = {}
    kept = {name: value for name, value in fields.items() if name not in _POSITION}
    return row._replace(payload=msgspec.json.encode(kept))
