"""Events that wait, in order, until the cloud's broker has accepted them."""

import itertools
import sqlite3
from collections import deque
from typing import NamedTuple

import structlog

_MOST_UNSAVED = 100_000

log = structlog.get_logger()


class Entry(NamedTuple):
    topic: str
    payload: bytes


class FallbackClear(NamedTuple):
    """The `cleared` that is sent after a restart, if the process died before an episode cleared."""

    episode: str
    vehicle: str
    resumable: bool  # whether the vehicle's checkpoint holds the episode, as it does a flag
    topic: str
    payload: bytes

    @property
    def entry(self) -> Entry:
        return Entry(self.topic, self.payload)


class StoredOutbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def add(self, topic: str, payload: bytes) -> None:
        self._db.execute("INSERT INTO outbox (topic, payload) VALUES (?, ?)", [topic, payload])

    def oldest(self, count: int, skipped: int = 0) -> list[Entry]:
        query = "SELECT topic, payload FROM outbox ORDER BY place LIMIT ? OFFSET ?"
        return [Entry(*row) for row in self._db.execute(query, [count, skipped])]

    def forget(self, count: int) -> None:
        oldest = "SELECT place FROM outbox ORDER BY place LIMIT ?"
        self._db.execute(f"DELETE FROM outbox WHERE place IN ({oldest})", [count])

    def fallbacks(self) -> list[FallbackClear]:
        return [FallbackClear(*row) for row in self._db.execute("SELECT * FROM fallback_clears")]

    def add_fallback(self, fallback: FallbackClear) -> None:
        self._db.execute("REPLACE INTO fallback_clears VALUES (?, ?, ?, ?, ?)", fallback)

    def drop_fallback(self, episode: str) -> None:
        self._db.execute("DELETE FROM fallback_clears WHERE episode = ?", [episode])

    def clear_episodes_of(self, vehicle: str) -> None:
        """For a vehicle that is being erased, whose open episodes can no longer clear."""
        for fallback in self.fallbacks():
            if fallback.vehicle == vehicle:
                self.add(*fallback.entry)
                self.drop_fallback(fallback.episode)


class Outbox:
    """The daemon's outbox: the stored one, and after it the entries that are still in memory."""

    def __init__(self, stored: StoredOutbox, max_entries: int) -> None:
        self.lost = 0  # events for which there was no room
        self._stored, self._max_entries = stored, max_entries
        self._on_disk = len(stored)
        self._delivered = 0  # of those on disk, where they stay until the next write
        self._unsaved: deque[Entry] = deque()
        self._fallbacks: dict[str, FallbackClear | None] = {}  # unsaved; None drops a stored one
        self._open_episodes = {fallback.episode for fallback in stored.fallbacks()}
        for fallback in stored.fallbacks():
            if not fallback.resumable:
                self.post(fallback.entry, closes=fallback.episode)

    def __len__(self) -> int:
        return self._on_disk - self._delivered + len(self._unsaved)

    @property
    def is_full(self) -> bool:
        return len(self) >= self._max_entries or len(self._unsaved) >= _MOST_UNSAVED

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved or self._fallbacks)

    @property
    def has_delivered(self) -> bool:
        """Whether the disk still holds entries that the broker has accepted."""
        return self._delivered > 0

    def post(
        self, entry: Entry, *, opens: FallbackClear | None = None, closes: str | None = None
    ) -> None:
        """A full outbox drops new events, but always takes those of an open episode."""
        episode = opens.episode if opens else closes
        if self.is_full and episode not in self._open_episodes:
            if not self.lost:
                log.error("the outbox is full: further events are lost", events=len(self))
            self.lost += 1
            return
        if opens:
            self._open_episodes.add(opens.episode)
            self._fallbacks[opens.episode] = opens
        elif closes and closes in self._open_episodes:
            self._open_episodes.remove(closes)
            self._fallbacks[closes] = None
        self._unsaved.append(entry)

    def oldest(self, count: int) -> list[Entry]:
        waits_on_disk = self._on_disk > self._delivered
        entries = self._stored.oldest(count, self._delivered) if waits_on_disk else []
        return entries + list(itertools.islice(self._unsaved, count - len(entries)))

    def forget(self, count: int) -> None:
        """The oldest entries were delivered. They leave the disk with the next write."""
        on_disk = min(count, self._on_disk - self._delivered)
        self._delivered += on_disk
        for _ in range(count - on_disk):
            self._unsaved.popleft()

    def write(self) -> None:
        self._stored.forget(self._delivered)
        for entry in self._unsaved:
            self._stored.add(*entry)
        for episode, fallback in self._fallbacks.items():
            if fallback:
                self._stored.add_fallback(fallback)
            else:
                self._stored.drop_fallback(episode)

    def note_committed(self) -> None:
        self._on_disk, self._delivered = len(self), 0
        self._unsaved.clear()
        self._fallbacks.clear()

    def move_to(self, stored: StoredOutbox) -> None:
        """Go on with a reopened database, which may hold entries that the last view lacked."""
        if stored.oldest(self._delivered) != self._stored.oldest(self._delivered):
            self._delivered = 0
        self._stored, self._on_disk = stored, len(stored)
        for fallback in stored.fallbacks():
            if fallback.episode not in self._open_episodes | self._fallbacks.keys():
                self._open_episodes.add(fallback.episode)
                self.post(fallback.entry, closes=fallback.episode)
