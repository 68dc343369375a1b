"""Plays one cue at a time, the most urgent first."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from drivenorm.vehicle.cab.cues import Cue, Rank
from drivenorm.vehicle.cab.selection import STALE_S

_SAME_ALARM_S = 0.5  # collision warnings this close share one alarm, which would otherwise stutter


class Announcer:
    def __init__(self, play: Callable[[Cue], Awaitable[None]]) -> None:
        self._play = play
        self._waiting: dict[Rank, tuple[Cue, float]] = {}  # the latest of each rank, and its expiry
        self._added = asyncio.Event()
        self._playing: asyncio.Future[None] | None = None
        self._alarm_at = -math.inf

    def add(self, cue: Cue) -> None:
        now = time.monotonic()
        if cue.rank is Rank.COLLISION:
            if now < self._alarm_at + _SAME_ALARM_S:
                return
            self._alarm_at = now
            if self._playing:
                self._playing.cancel()
        self._waiting[cue.rank] = cue, math.inf if cue.rank is Rank.NOTICE else now + STALE_S
        self._added.set()

    async def run(self) -> NoReturn:
        while True:
            await self._added.wait()
            while self._waiting:
                cue, expiry = self._waiting.pop(max(self._waiting))
                if time.monotonic() > expiry:
                    continue
                if not await self._play_out(cue) and cue.rank is Rank.NOTICE:
                    self._waiting.setdefault(cue.rank, (cue, expiry))  # it is told only once
            self._added.clear()

    async def _play_out(self, cue: Cue) -> bool:
        """False if it was cut off."""
        self._playing = playing = asyncio.ensure_future(self._play(cue))
        try:
            await asyncio.wait([playing])
        finally:
            playing.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await playing
        return not playing.cancelled()
