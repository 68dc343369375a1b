"""The daemon's state, which keeps working on a disk that is slow, full, read-only or damaged.

What the daemon writes waits in memory until a thread has put it on disk. So a failing disk stops
neither detection nor delivery, and nothing is lost if it recovers before the power goes.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import math
import os
import sqlite3
import time
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

import structlog

from drivenorm.clock import Clock
from drivenorm.errors import UserError
from drivenorm.settings import Settings
from drivenorm.state import recovery
from drivenorm.state.database import (
    DiskError,
    State,
    UnusableStateError,
    as_disk_error,
    has_state,
    open_state,
    read_state,
    view_state,
)
from drivenorm.state.live_history import HistoryChanges, LiveHistory
from drivenorm.state.live_outbox import LiveOutbox, OutboxChanges

_RETRY_S = 5.0
_HANGING_S = 60.0  # a write that takes longer counts as a fault until it ends
_TIDY_EVERY_S = 60.0  # sent events are marked on disk this often, even if nothing else is written
_COPY_EVERY_S = 120.0
_KEPT_BY_VEHICLE, _KEPT_BY_FLEET = 5000, 200_000  # copies of sent events, while no store asks
_RESERVE, _RESERVE_BYTES = "reserve", 2**20  # a file that makes room for the last write

_Outcome = Callable[[], None]
"""What the disk's thread leaves for the event loop to do."""

log = structlog.get_logger()


class _Opened(NamedTuple):
    writer: State | None
    reader: State  # a connection of its own, which a slow commit does not block
    closer: contextlib.ExitStack
    error: DiskError | None = None


class LiveState:
    """A history and an outbox. What both hold is committed in one transaction."""

    def __init__(self, settings: Settings) -> None:
        self.fault: str | None = None  # why writes are failing
        self.folder, self._settings = settings.state, settings
        self._retry_at = self._tidy_at = self._hanging_at = -math.inf
        self._disk = concurrent.futures.ThreadPoolExecutor(1, "disk")
        self._job: concurrent.futures.Future[_Outcome] | None = None
        self._opened = opened = _open(settings)
        if opened.error:
            self._note_fault(opened.error)
        copies = _KEPT_BY_FLEET if settings.fleet else _KEPT_BY_VEHICLE
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.close)
            self.history = LiveHistory(opened.reader.history)
            stored = (opened.writer or opened.reader).outbox
            self.outbox = LiveOutbox(
                stored, self._disk, settings.max_outbox, copies, positions=settings.share_position
            )
            on_error.pop_all()

    def close(self) -> None:
        self._disk.shutdown()
        self._opened.closer.close()
        if self._opened.writer:  # before others take what the last write left of it
            _fill_reserve(self.folder)

    def flush(self, now: float, wait_s: float = 0.0) -> None:
        """Start a write if one is due and none is under way, and wait for it up to `wait_s`."""
        deadline = time.monotonic() + wait_s
        if not self._finish_job(wait_s):
            if time.monotonic() > self._hanging_at:
                self._hanging_at = time.monotonic() + _RETRY_S
                self._note_failure(DiskError("the disk does not answer"))
            return
        if now < self._retry_at:
            return
        tidies = self.outbox.has_progressed and now >= self._tidy_at
        if self.history.has_unsaved or self.outbox.has_unsaved or tidies or self.fault:
            self._tidy_at = now + _TIDY_EVERY_S
            self._retry_at = now + _RETRY_S * bool(self.fault)
            self._start_job()
            self._finish_job(max(deadline - time.monotonic(), 0.0))

    def flush_last(self) -> None:
        """Wait for the disk, however slow. If it is full, free the reserve and try again.

        If that is too little room, save only the events that would otherwise be lost.
        """
        self._finish_job(None)
        for _ in range(3):  # to fail, to open the state with the reserve freed, and to write
            self._start_job()
            self._finish_job(None)
            if not self.fault:
                return
            with contextlib.suppress(OSError):
                (self.folder / _RESERVE).unlink()
        if writer := self._opened.writer:
            changes = self.outbox.changes_at_risk()
            with contextlib.suppress(DiskError):
                self._disk.submit(_commit, writer, HistoryChanges(set(), [], {}), changes).result()
                self.outbox.note_committed(changes)

    def _start_job(self) -> None:
        self._hanging_at = time.monotonic() + _HANGING_S
        if writer := self._opened.writer:
            changes = self.history.changes(), self.outbox.changes()
            self._job = self._disk.submit(self._write, writer, *changes)
        else:
            self._job = self._disk.submit(self._reopen)

    def _finish_job(self, timeout: float | None) -> bool:
        """Whether no job is under way any more."""
        if job := self._job:
            if not concurrent.futures.wait([job], timeout).done:
                return False
            self._job = None
            job.result()()
        return True

    def _write(self, writer: State, history: HistoryChanges, outbox: OutboxChanges) -> _Outcome:
        try:
            _commit(writer, history, outbox, probes=bool(self.fault))
        except DiskError as error:
            return functools.partial(self._note_failure, error)
        return functools.partial(self._note_committed, history, outbox)

    def _reopen(self) -> _Outcome:
        opened = _open(self._settings)
        if opened.error:
            opened.closer.close()
            return functools.partial(self._note_failure, opened.error)
        return functools.partial(self._move_to, opened)

    def _move_to(self, opened: _Opened) -> None:
        assert opened.writer
        self._disk.submit(self._opened.closer.close)
        self._opened, self._retry_at = opened, -math.inf
        self.history.stored = opened.reader.history
        self.outbox.move_to(opened.writer.outbox)

    def _note_committed(self, history: HistoryChanges, outbox: OutboxChanges) -> None:
        self.history.note_committed(history)
        self.outbox.note_committed(outbox)
        if self.fault:
            log.info("the state is being saved again")
            self.fault, self._retry_at = None, -math.inf

    def _note_failure(self, error: DiskError) -> None:
        self._note_fault(error)
        self.history.shed()
        self.outbox.shed()

    def _note_fault(self, error: DiskError) -> None:
        if not self.fault:
            log.error("cannot save the state: going on in memory", why=error.reason)
        self.fault = error.reason


def _commit(
    writer: State, history: HistoryChanges, outbox: OutboxChanges, *, probes: bool = False
) -> None:
    with as_disk_error(), writer.db:
        history.write(writer.history)
        outbox.write(writer.outbox)
        if probes:  # only a write can show that a fault is over
            writer.record_method()


def _fill_reserve(folder: Path) -> None:
    """As far as there is room, and with random bytes, since some file systems compress zeros."""
    with contextlib.suppress(OSError):
        (reserve := folder / _RESERVE).touch(mode=0o600)
        with reserve.open("ab") as file:
            file.write(os.urandom(max(_RESERVE_BYTES - file.tell(), 0)))


def _open(settings: Settings) -> _Opened:
    """If the state cannot be written, as much of it as can be read."""
    folder = settings.state
    with contextlib.ExitStack() as stack:
        try:
            writer = stack.enter_context(open_state(folder, settings))
            with as_disk_error(folder):
                writer.commit()
                if not (settings.fleet or recovery.is_large(folder)):
                    writer.use_small_pages()
            reader = stack.enter_context(read_state(folder, settings))
        except DiskError as error:
            stack.close()
            if isinstance(error.__cause__, PermissionError) and not has_state(folder):
                raise  # a wrong folder, not a failing disk
            view = stack.enter_context(view_state(folder, settings))
            return _Opened(None, view, stack.pop_all(), error)
        _fill_reserve(folder)
        return _Opened(writer, reader, stack.pop_all())


async def with_live_state(
    settings: Settings, clock: Clock, serve: Callable[[LiveState], Awaitable[None]]
) -> None:
    """Run `serve`, and run it again from the last good copy if the database turns out damaged."""
    folder = settings.state
    with contextlib.suppress(DiskError):  # LiveState will report it
        recovery.recover(folder)
    while True:
        try:
            with contextlib.closing(LiveState(settings)) as state:
                await _with_copies(folder, clock, serve(state))
        # The outbox is read in a task group, so its errors come wrapped.
        except* (sqlite3.DatabaseError, UnusableStateError, zlib.error) as errors:
            if not recovery.recover(folder, suspected=True):
                error = errors.exceptions[0]
                raise UserError(f"cannot use the state in {folder}: {error}") from error


async def _with_copies(folder: Path, clock: Clock, serving: Awaitable[None]) -> None:
    copying = asyncio.create_task(_keep_copying(folder, clock))
    try:
        await serving
    except asyncio.CancelledError:
        with contextlib.suppress(OSError):
            if not recovery.is_large(folder):
                recovery.refresh_copy(folder, for_any_change=True)
        raise
    finally:
        copying.cancel()


async def _keep_copying(folder: Path, clock: Clock) -> NoReturn:
    if recovery.is_large(folder):  # a fleet is busy loading its vehicles at the start
        await _wait_for_next_copy(clock)
    while True:
        await asyncio.to_thread(recovery.refresh_copy, folder)
        await _wait_for_next_copy(clock)


async def _wait_for_next_copy(clock: Clock) -> None:
    due = clock.now() + _COPY_EVERY_S
    while clock.now() < due:
        await asyncio.sleep(1)
