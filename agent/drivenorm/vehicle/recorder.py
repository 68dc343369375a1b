"""`drivenorm record`: saves a live feed to one file, with no daemon."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from drivenorm.bsm import Batch
from drivenorm.clock import Clock
from drivenorm.engine.sign_ons import SignOn
from drivenorm.errors import UserError
from drivenorm.formats.wire.messages import load_kernels
from drivenorm.mqtt.embedded import own_broker
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.vehicle.feed import Feed, arrivals
from drivenorm.vehicle.intake import Intake
from drivenorm.vehicle.recording import to_lines, with_drivers

_WRITE_EVERY_S = 1.0


@dataclass
class Recorder:
    path: Path
    max_bytes: int
    saved: int = 0  # messages
    size: int = 0
    full: bool = False

    async def run(self, settings: Settings, seconds: float) -> None:
        feed = Feed(settings)
        intake = Intake(Topics(settings.prefix), feed.origin, Clock())
        load_kernels()
        if self.path.exists():
            raise UserError(f"{self.path} exists already, and a recording overwrites nothing")
        self.path.touch(mode=0o600)  # it will hold positions
        drivers: dict[str, str] = {}
        batches: list[Batch] = []
        written_at = time.monotonic()
        try:
            async with (
                own_broker(settings, or_shared=True),
                contextlib.aclosing(arrivals(feed, seconds)) as live,
            ):
                async for messages in live:
                    for item in intake.read(messages, now := time.monotonic()):
                        if isinstance(item, SignOn):
                            drivers[item.vehicle] = item.key
                        else:
                            batches.append(with_drivers(item, lambda name: drivers.get(name, "")))
                    if now - written_at >= _WRITE_EVERY_S:
                        self._append(batches)
                        batches, written_at = [], now
                    if self.full:
                        return
        finally:
            self._append(batches)
            if not self.saved:
                self.path.unlink()

    def _append(self, batches: list[Batch]) -> None:
        batch = Batch.concat(batches) if batches else None
        while batch:
            piece = to_lines(batch, packed=self.path.suffix == ".gz")
            if self.size + len(piece) <= self.max_bytes:
                with self.path.open("ab") as file:
                    self.size += file.write(piece)
                self.saved += len(batch)
                return
            self.full, batch = True, batch[: len(batch) // 2]
