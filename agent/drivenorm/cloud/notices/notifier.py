"""Delivers the queued notices: at least once, to each receiver apart, and with a cap on floods."""

import asyncio
import concurrent.futures
import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import NoReturn

import structlog

from drivenorm.cloud.notices.markup import Notice
from drivenorm.cloud.notices.queue import Lane, NoticeQueue
from drivenorm.cloud.notices.receivers import DeliveryError, Receiver, receivers_of
from drivenorm.cloud.notices.troubles import read_troubles
from drivenorm.cloud.notices.wording import LISTED, Wording
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.clock import StoreClock
from drivenorm.errors import UserError
from drivenorm.settings import Settings

POLL_S = 0.2
SURVEY_S = 15.0
# A high flag may be the braking before an impact, and a vehicle's trouble may pass.
HOLD_S = {"impact": 0.0, "high": 3.0, "vehicles": 60.0}
SUMMARY_EVERY_S = {"impact": 60.0, "high": 900.0, "vehicles": 900.0}
_HOUR_S = 3600.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 30.0

log = structlog.get_logger()


class Notifier:
    def __init__(self, db: sqlite3.Connection, settings: Settings, clock: StoreClock) -> None:
        self._db, self._settings, self._clock = db, settings, clock
        self._wording, self.queue = Wording(settings), NoticeQueue(db, settings)
        self._lanes = {
            Lane(key, kind): receiver
            for kind in settings.notify_of
            for key, receiver in zip(self.queue.receivers, receivers_of(settings), strict=True)
        }
        with db:
            self.queue.hand_over()

    async def run(self, is_connected: Callable[[], bool]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._prune())
            if "vehicles" in self._settings.notify_of:
                tasks.create_task(self._survey(is_connected))
            for lane, receiver in self._lanes.items():
                tasks.create_task(self._serve(lane, receiver))

    async def _prune(self) -> NoReturn:
        while True:
            with contextlib.suppress(sqlite3.OperationalError), self._db:
                self.queue.prune()
            await asyncio.sleep(_HOUR_S)

    async def _survey(self, is_connected: Callable[[], bool]) -> NoReturn:
        while True:
            await asyncio.sleep(SURVEY_S)
            if is_connected():  # or else every vehicle would seem lost
                with contextlib.suppress(sqlite3.OperationalError, UserError):
                    troubles = await asyncio.to_thread(read_troubles, self._settings)
                    with self._db:
                        self.queue.take_troubles(troubles, self._clock.now())

    async def _serve(self, lane: Lane, receiver: Receiver) -> NoReturn:
        about, retry_s = {"receiver": receiver.name, "kind": lane.kind}, 0.0
        while True:
            latest = self._owed(lane, limit=1)
            try:
                count = await self._send_next(lane, receiver) if latest else 0
            except (DeliveryError, sqlite3.OperationalError, UserError) as error:
                if not retry_s:
                    log.warning("cannot notify; will keep trying", cause=str(error), **about)
                retry_s = min(2 * retry_s or _FIRST_RETRY_S, _LONGEST_RETRY_S)
                await self._wait_for_news(lane, latest, retry_s)
                continue
            if count:
                log.info("notified", notices=count, **about)
                retry_s = 0.0
            else:
                await asyncio.sleep(_FIRST_RETRY_S if latest else POLL_S)

    async def _wait_for_news(self, lane: Lane, latest: list[int], longest_s: float) -> None:
        """A new notice is tried at once, since the receiver may be back."""
        until = time.monotonic() + longest_s
        while True:
            await asyncio.sleep(_FIRST_RETRY_S)
            if time.monotonic() >= until or self._owed(lane, limit=1) != latest:
                return

    async def _send_next(self, lane: Lane, receiver: Receiver) -> int:
        """Send one notice, or a summary if it is due. Return how many subjects it covered."""
        now = self._clock.now()
        singles, summary_at = self.queue.sent_since(lane, now - _HOUR_S)
        in_summary = lane.kind == "vehicles" or singles >= self._settings.notify_per_hour
        if in_summary and now - summary_at < SUMMARY_EVERY_S[lane.kind]:
            return 0
        subjects = self._owed(lane, limit=-1 if in_summary else 1)
        if lane.kind == "vehicles":
            troubles, owed = await asyncio.to_thread(read_troubles, self._settings), set(subjects)
            subjects = [key for key in troubles if key in owed]
            notice = self._wording.vehicles(map(troubles.__getitem__, subjects))
        else:
            found = (queries.episode(self._db, id_) for id_ in subjects[:LISTED])
            if not (episodes := list(filter(None, found))):  # erased a moment ago
                with self._db:
                    self.queue.mark_sent(lane, subjects[:LISTED], 0.0, in_summary)
                return 0
            notice = (
                self._wording.summary(lane.kind, len(subjects), episodes, time.time())
                if in_summary
                else self._wording.episode(episodes[0], time.time())
            )
        if subjects:
            await _send_in_thread(receiver, notice)
            with self._db:
                self.queue.mark_sent(lane, subjects, self._clock.now(), in_summary)
        return len(subjects)

    def _owed(self, lane: Lane, limit: int) -> list[int]:
        return self.queue.owed(lane, self._clock.now() - HOLD_S[lane.kind], limit)


async def _send_in_thread(receiver: Receiver, notice: Notice) -> None:
    """Not in a pool, which slow receivers could fill, and which the service's exit waits for."""
    outcome: concurrent.futures.Future[None] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def send() -> None:
        try:
            receiver.send(notice)
        except DeliveryError as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=send, daemon=True).start()
    await asyncio.wrap_future(outcome)
