"""Follows a gpsd, and puts its fixes in the inbox as native BSMs."""

import asyncio
import contextlib
import datetime as dt
import math
from typing import Annotated, NoReturn

import msgspec
import numpy as np
import structlog

from drivenorm.bsm import FIELDS, Batch, Categorical
from drivenorm.formats.velocity import Velocities
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm.mqtt.inbox import Inbox

TOPIC = "gpsd#"  # the name of its messages in the inbox. No MQTT topic has a `#`
_PORT = 2947
_WATCH = b'?WATCH={"enable":true,"json":true};\n'
_RETRY_S, _SILENCE_S = 1.0, 30.0
_OTHER_DEVICE_S = 3.0  # a second receiver takes over once the first has been silent this long

log = structlog.get_logger()


class Report(msgspec.Struct):
    """A TPV report of gpsd_json(5) that holds a fix. No other report decodes as one."""

    mode: Annotated[int, msgspec.Meta(ge=2)]
    time: Annotated[dt.datetime, msgspec.Meta(tz=True)]
    lat: float
    lon: float
    device: str = ""
    elev: float = msgspec.field(default=math.nan, name="altHAE")
    speed: float = math.nan
    track: float = math.nan

    @property
    def t(self) -> float:
        return self.time.timestamp()

    def as_batch(self) -> Batch:
        known = {"t": self.t, "heading": self.track % 360, **msgspec.structs.asdict(self)}
        values = np.array([[known.get(field, math.nan) for field in FIELDS]])
        return Batch(values, Categorical.repeat(TOPIC, 1))


class Gpsd:
    def __init__(self, address: str, inbox: Inbox) -> None:
        host, _, port = address.partition(":")
        self._host, self._port, self._inbox = host, int(port or _PORT), inbox
        self._velocities = Velocities()
        self._last: Report | None = None
        self._is_last_sent = False
        self.fault: str | None = None  # why there is no connection

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._follow()
                fault = "it closed the connection"
            except (OSError, ValueError) as error:  # ValueError: a line longer than gpsd's
                fault = str(error) or "it does not answer"
            if fault != self.fault:
                log.warning("no link to gpsd", address=f"{self._host}:{self._port}", cause=fault)
            self.fault = fault
            await asyncio.sleep(_RETRY_S)

    async def _follow(self) -> None:
        async with asyncio.timeout(_SILENCE_S) as patience:
            reader, writer = await asyncio.open_connection(self._host, self._port)
            with contextlib.closing(writer):
                writer.write(_WATCH)
                while line := await reader.readline():
                    self.fault = None
                    patience.reschedule(asyncio.get_running_loop().time() + _SILENCE_S)
                    self.take(line)

    def take(self, line: bytes) -> None:
        """gpsd may report a fix after each of its sentences, at first with no speed."""
        try:
            report = msgspec.json.decode(line, type=Report)
        except (ValueError, RecursionError):
            return
        last = self._last
        if last and report.device != last.device and abs(report.t - last.t) < _OTHER_DEVICE_S:
            return
        if last and report.time != last.time:
            self._send_once(last)
            self._is_last_sent = False
        self._last = report
        if not math.isnan(report.speed):
            self._send_once(report)

    def _send_once(self, report: Report) -> None:
        if not self._is_last_sent:
            self._is_last_sent = True
            for batch in self._velocities.push(report.as_batch()):
                for payload in ENCODERS["msgpack"](batch):
                    self._inbox.put((TOPIC, payload, False))
