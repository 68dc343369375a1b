"""Feeds the daemon's rolling recording, on a thread of its own so that no warning waits for it."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import structlog

from drivenorm.bsm import Batch
from drivenorm.settings import Settings
from drivenorm.vehicle.host import rows_of
from drivenorm.vehicle.recording import RollingFiles, with_drivers

_EVERY_S = 5.0
# A crash is when the power goes, so for a while after a warning each piece is synced.
_URGENT_S, _URGENT_EVERY_S = 15.0, 0.5
_MOST_WAITING = 500_000  # messages

log = structlog.get_logger()


class BlackBox:
    def __init__(self, settings: Settings, driver_of: Callable[[str], str]) -> None:
        self.fault: str | None = None  # why the latest messages were not recorded
        self._files = RollingFiles(settings.state, settings.record_days, settings.record_mb * 1e6)
        self._only = None if settings.record_neighbours else settings.vehicle
        self._driver_of = driver_of
        self._waiting: list[Batch] = []
        self._count = 0
        self._thread = ThreadPoolExecutor(1, "recording")
        self._job: Future[None] | None = None
        self._written_at = self._warned_at = -math.inf

    def add(self, batch: Batch) -> None:
        kept = rows_of(batch, self._only) if self._only else batch
        if self._count > _MOST_WAITING:
            self._note_fault("the disk is too slow")
        elif kept:
            self._waiting.append(with_drivers(kept, self._driver_of))
            self._count += len(kept)

    def write(self, now: float, *, warned: bool) -> None:
        """Start a write if one is due."""
        self._warned_at = now if warned else self._warned_at
        is_urgent = now < self._warned_at + _URGENT_S
        is_due = now >= self._written_at + (_URGENT_EVERY_S if is_urgent else _EVERY_S)
        if self._waiting and (is_due or warned) and (not self._job or self._job.done()):
            self._written_at = now
            self._start(sync=is_urgent)

    def close(self) -> None:
        if self._waiting:
            self._start(sync=True)
        self._thread.shutdown()

    def _start(self, sync: bool) -> None:
        self._job = self._thread.submit(self._append, self._waiting, sync)
        self._waiting, self._count = [], 0

    def _append(self, batches: list[Batch], sync: bool) -> None:
        try:
            self._files.append(Batch.concat(batches), sync=sync)
            self.fault = None
        except OSError as error:
            self._note_fault(error.strerror or str(error))
        except Exception as error:  # warnings must go on; its text could quote a position
            self._note_fault(f"unexpected {type(error).__name__}")

    def _note_fault(self, why: str) -> None:
        if not self.fault:
            log.error("cannot record the feed", why=why)
        self.fault = why
