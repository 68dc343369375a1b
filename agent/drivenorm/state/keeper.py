"""The daemon's state: what it writes waits in memory until the disk has taken it.

So a disk that is full or read-only stops neither detection nor delivery, and loses nothing if it
recovers before the power goes.
"""

import contextlib
import itertools
import math
from collections import deque
from pathlib import Path
from typing import Self

import structlog

from drivenorm.engine.history import Bookmark, Day
from drivenorm.settings import Method
from drivenorm.state.database import State, has_state, open_state, view_state
from drivenorm.state.disk import DiskError, as_disk_error
from drivenorm.state.outbox import Letter, Promise

_RETRY_S = 5.0
_MOST_UNSAVED_DAYS, _MOST_UNSAVED_LETTERS = 12_000, 100_000

log = structlog.get_logger()


class Keeper:
    """A `History`, and the outbox. `flush` makes all that was written before it last, or none."""

    def __init__(self, folder: Path, method: Method, max_letters: int) -> None:
        self.fault: str | None = None  # why the disk takes nothing
        self.lost = 0  # events for which there was no room
        self._folder, self._method, self._max_letters = folder, method, max_letters
        self._opened, self._writable = contextlib.ExitStack(), False
        self._retry_at = -math.inf
        self._days: dict[str, dict[tuple[int, str], Day]] = {}
        self._bookmarks: dict[str, Bookmark] = {}
        self._letters: deque[Letter] = deque()
        self._promises: dict[str, Promise | None] = {}  # by episode; none once it is kept
        self._stored = self._sent = 0  # letters on disk, and those of them that were delivered

    def __enter__(self) -> Self:
        self._open()
        self._open_episodes = {promise.episode for promise in self._state.outbox.promises()}
        return self

    def __exit__(self, *error: object) -> None:
        self._opened.close()

    def days(self, vehicle: str, first: int, last: int) -> list[Day]:
        stored = self._state.history.days(vehicle, first, last)
        if not (unsaved := self._days.get(vehicle)):
            return stored
        days = {(day.number, day.driver): day for day in stored} | unsaved
        return [days[key] for key in sorted(days) if first <= key[0] <= last]

    def save_day(self, vehicle: str, day: Day) -> None:
        self._days.setdefault(vehicle, {})[day.number, day.driver] = day.copy()

    def bookmark(self, vehicle: str) -> Bookmark | None:
        return self._bookmarks.get(vehicle) or self._state.history.bookmark(vehicle)

    def save_bookmark(self, vehicle: str, bookmark: Bookmark) -> None:
        self._bookmarks[vehicle] = bookmark

    def on_trip(self) -> list[str]:
        return self._state.history.on_trip()

    @property
    def waiting(self) -> int:
        return self._stored - self._sent + len(self._letters)

    @property
    def is_full(self) -> bool:
        return self.waiting >= self._max_letters or len(self._letters) >= _MOST_UNSAVED_LETTERS

    def post(
        self, letter: Letter, *, opens: Promise | None = None, closes: str | None = None
    ) -> None:
        """Past the bound the newest are lost, but no episode is left without its end."""
        if closes and closes in self._open_episodes:
            self._open_episodes.remove(closes)
            if not self._promises.pop(closes, None):  # else the disk never heard of it
                self._promises[closes] = None
        elif self.is_full:
            if not self.lost:
                log.error("the outbox is full: further events are lost", events=self.waiting)
            self.lost += 1
            return
        elif opens:
            self._open_episodes.add(opens.episode)
            self._promises[opens.episode] = opens
        self._letters.append(letter)

    def keep_promises(self) -> None:
        """Post the clears of the episodes that the last run left open and this cannot resume."""
        for promise in self._state.outbox.promises():
            if not promise.resumable:
                self.post(promise.letter, closes=promise.episode)

    def oldest(self, count: int) -> list[Letter]:
        letters = self._state.outbox.oldest(count, self._sent) if self._stored > self._sent else []
        return letters + list(itertools.islice(self._letters, count - len(letters)))

    def forget(self, count: int) -> None:
        """The oldest letters were delivered. They leave the disk with the next flush."""
        on_disk = min(count, self._stored - self._sent)
        self._sent += on_disk
        for _ in range(count - on_disk):
            self._letters.popleft()

    @property
    def has_news(self) -> bool:
        return bool(self._days or self._bookmarks or self._letters or self._promises)

    def retry_now(self) -> None:
        self._retry_at = -math.inf

    def flush(self, now: float) -> None:
        if now < self._retry_at or not (self.has_news or self._sent or self.fault):
            return
        if not self._writable:
            self._reopen()
        try:
            if self._writable:
                self._write()
        except DiskError as error:
            self._note_fault(error)
        if self.fault:
            self._retry_at = now + _RETRY_S
            self._shed()

    def _open(self) -> None:
        opened = contextlib.ExitStack()
        try:
            self._state: State = opened.enter_context(open_state(self._folder, self._method))
            with as_disk_error(self._folder):
                self._state.commit()
            self._writable = True
        except DiskError as error:
            opened.close()
            if isinstance(error.__cause__, PermissionError) and not has_state(self._folder):
                raise  # a wrong folder, not a failing disk
            self._note_fault(error)
            self._state = opened.enter_context(view_state(self._folder, self._method))
        self._opened.close()
        self._opened, self._stored = opened, len(self._state.outbox)

    def _reopen(self) -> None:
        """What could be read without a write may have lacked the latest writes, or all of them."""
        delivered = self._state.outbox.oldest(self._sent)
        self._open()
        if self._state.outbox.oldest(self._sent) != delivered:
            self._sent = 0
        for promise in self._state.outbox.promises():
            if promise.episode not in self._open_episodes and promise.episode not in self._promises:
                self._open_episodes.add(promise.episode)
                self.post(promise.letter, closes=promise.episode)

    def _write(self) -> None:
        history, outbox = self._state.history, self._state.outbox
        with as_disk_error(), self._state.db:
            for vehicle, days in self._days.items():
                for day in days.values():
                    history.save_day(vehicle, day)
            for vehicle, bookmark in self._bookmarks.items():
                history.save_bookmark(vehicle, bookmark)
            outbox.forget(self._sent)
            for letter in self._letters:
                outbox.add(*letter)
            for episode, promise in self._promises.items():
                if promise:
                    outbox.promise(promise)
                else:
                    outbox.release(episode)
            if self.fault:  # only a write can tell that it is over
                self._state.record_method()
        self._stored, self._sent = self._stored - self._sent + len(self._letters), 0
        for written in (self._days, self._bookmarks, self._letters, self._promises):
            written.clear()
        if self.fault:
            log.info("the state is being saved again")
            self.fault = None

    def _note_fault(self, error: DiskError) -> None:
        if not self.fault:
            log.error("cannot save the state: going on in memory", why=error.reason)
        self.fault = error.reason

    def _shed(self) -> None:
        """Memory must not fill up as well."""
        excess = sum(map(len, self._days.values())) - _MOST_UNSAVED_DAYS
        while excess > 0:
            vehicle = next(iter(self._days))
            excess -= len(self._days.pop(vehicle))
            self._bookmarks.pop(vehicle, None)
