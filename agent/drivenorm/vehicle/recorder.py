"""Saves a live feed as native BSMs in JSON Lines, which `scan` and `replay` read."""

import contextlib
import gzip
import time
from dataclasses import dataclass
from pathlib import Path

from drivenorm.bsm import Batch
from drivenorm.clock import Clock
from drivenorm.engine.sign_ons import SignOn
from drivenorm.errors import UserError
from drivenorm.events import to_json_lines
from drivenorm.formats.wire.messages import load_kernels
from drivenorm.formats.wire.native import to_maps
from drivenorm.mqtt.embedded import own_broker
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.vehicle.feed import Feed, arrivals
from drivenorm.vehicle.intake import Intake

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
        records: list[dict[str, object]] = []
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
                            records += _records(item, drivers)
                    if now - written_at >= _WRITE_EVERY_S:
                        self._append(records)
                        records, written_at = [], now
                    if self.full:
                        return
        finally:
            self._append(records)
            if not self.saved:
                self.path.unlink()

    def _append(self, records: list[dict[str, object]]) -> None:
        """Each piece is whole lines, and whole in gzip, so a power cut costs only the last."""
        while records:
            piece = to_json_lines(records)
            piece = gzip.compress(piece, 4) if self.path.suffix == ".gz" else piece
            if self.size + len(piece) <= self.max_bytes:
                with self.path.open("ab") as file:
                    self.size += file.write(piece)
                self.saved += len(records)
                return
            self.full, records = True, records[: len(records) // 2]


def _records(batch: Batch, drivers: dict[str, str]) -> list[dict[str, object]]:
    pairs = zip(batch.sender.tolist(), to_maps(batch), strict=True)
    return [
        {"sender": sender, "driver": drivers.get(sender) or None, **bsm} for sender, bsm in pairs
    ]
