"""Gives the daemon a sound state, whatever has happened to the one on disk."""

import asyncio
import contextlib
import sqlite3
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

from drivenorm.errors import UserError
from drivenorm.settings import Settings
from drivenorm.state import recovery
from drivenorm.state.database import UnusableStateError
from drivenorm.state.disk import DiskError
from drivenorm.state.keeper import Keeper

_COPY_EVERY_S = 120.0


async def with_sound_state(settings: Settings, serve: Callable[[Keeper], Awaitable[None]]) -> None:
    """Run `serve`, and run it again from the last good copy if the database turns out damaged."""
    folder = settings.state
    with contextlib.suppress(DiskError):  # the keeper will report it
        recovery.recover(folder)
    while True:
        try:
            with Keeper(folder, settings, settings.max_outbox) as keeper:
                await _with_copies(folder, serve(keeper))
        # The outbox is read in a task group, so its errors come wrapped.
        except* (sqlite3.DatabaseError, UnusableStateError, zlib.error) as errors:
            if not recovery.recover(folder, suspected=True):
                error = errors.exceptions[0]
                raise UserError(f"cannot use the state in {folder}: {error}") from error


async def _with_copies(folder: Path, serving: Awaitable[None]) -> None:
    copying = asyncio.create_task(_keep_copying(folder))
    try:
        await serving
    except asyncio.CancelledError:
        with contextlib.suppress(OSError):
            if not recovery.is_large(folder):
                recovery.refresh_copy(folder, for_any_change=True)
        raise
    finally:
        copying.cancel()


async def _keep_copying(folder: Path) -> NoReturn:
    while True:
        await asyncio.to_thread(recovery.refresh_copy, folder)
        await asyncio.sleep(_COPY_EVERY_S)
