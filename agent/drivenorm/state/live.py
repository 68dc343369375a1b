"""The daemon's state, which keeps working on a disk that is full, read-only or damaged.

What the daemon writes waits in memory until the disk has taken it. So a failing disk stops neither
detection nor delivery, and nothing is lost if it recovers before the power goes.
"""

import asyncio
import contextlib
import math
import sqlite3
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import structlog

from drivenorm.clock import Clock
from drivenorm.errors import UserError
from drivenorm.settings import Method, Settings
from drivenorm.state import recovery
from drivenorm.state.database import (
    DiskError,
    State,
    UnusableStateError,
    as_disk_error,
    has_state,
    open_state,
    view_state,
)
from drivenorm.state.history import BufferedHistory
from drivenorm.state.outbox import Outbox

_RETRY_S = 5.0
_TIDY_EVERY_S = 60.0  # delivered events leave the disk this often, if nothing else is written
_COPY_EVERY_S = 120.0

log = structlog.get_logger()


class LiveState:
    """A buffered history and an outbox. `flush` commits what both hold in one transaction."""

    def __init__(self, folder: Path, method: Method, max_outbox: int) -> None:
        self.fault: str | None = None  # why the disk takes nothing
        self.folder, self._method = folder, method
        self._retry_at = self._tidy_at = -math.inf
        self._state, self._writable, self._opened = self._open()
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.close)
            self.history = BufferedHistory(self._state.history)
            self.outbox = Outbox(self._state.outbox, max_outbox)
            on_error.pop_all()

    def close(self) -> None:
        self._opened.close()

    def flush(self, now: float, *, is_last: bool = False) -> None:
        """After a failure, only the last flush tries again at once."""
        tidies = self.outbox.has_delivered and (is_last or now >= self._tidy_at)
        has_work = self.history.has_unsaved or self.outbox.has_unsaved or tidies or self.fault
        if not has_work or (now < self._retry_at and not is_last):
            return
        self._tidy_at = now + _TIDY_EVERY_S
        if not self._writable:
            self._reopen()
        try:
            if self._writable:
                self._write()
        except DiskError as error:
            self._note_fault(error)
        if self.fault:
            self._retry_at = now + _RETRY_S
            self.history.shed()

    def _open(self) -> tuple[State, bool, contextlib.ExitStack]:
        """The state, whether it can be written, and what closes it."""
        opened = contextlib.ExitStack()
        try:
            state = opened.enter_context(open_state(self.folder, self._method))
            with as_disk_error(self.folder):
                state.commit()
        except DiskError as error:
            opened.close()
            if isinstance(error.__cause__, PermissionError) and not has_state(self.folder):
                raise  # a wrong folder, not a failing disk
            self._note_fault(error)
            return opened.enter_context(view_state(self.folder, self._method)), False, opened
        return state, True, opened

    def _reopen(self) -> None:
        with self._opened:
            self._state, self._writable, self._opened = self._open()
            self.history.stored = self._state.history
            self.outbox.move_to(self._state.outbox)

    def _write(self) -> None:
        with as_disk_error(), self._state.db:
            self.history.write()
            self.outbox.write()
            if self.fault:  # only a write can show that the fault is over
                self._state.record_method()
        self.history.note_committed()
        self.outbox.note_committed()
        if self.fault:
            log.info("the state is being saved again")
            self.fault = None

    def _note_fault(self, error: DiskError) -> None:
        if not self.fault:
            log.error("cannot save the state: going on in memory", why=error.reason)
        self.fault = error.reason


async def with_live_state(
    settings: Settings, clock: Clock, serve: Callable[[LiveState], Awaitable[None]]
) -> None:
    """Run `serve`, and run it again from the last good copy if the database turns out damaged."""
    folder = settings.state
    with contextlib.suppress(DiskError):  # LiveState will report it
        recovery.recover(folder)
    while True:
        try:
            with contextlib.closing(LiveState(folder, settings, settings.max_outbox)) as state:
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
    while True:
        await asyncio.to_thread(recovery.refresh_copy, folder)
        due = clock.now() + _COPY_EVERY_S
        while clock.now() < due:
            await asyncio.sleep(1)
