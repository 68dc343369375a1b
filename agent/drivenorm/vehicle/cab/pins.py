"""The buzzer and the lamp. Both beat a cue's rhythm, and the lamp can stay lit between cues."""

import asyncio
import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from drivenorm.errors import UserError, needs_extra
from drivenorm.settings import Settings
from drivenorm.vehicle.cab.cues import Cue


class Pins:
    def __init__(self, buzzer: Any, lamp: Any) -> None:
        self._lamp = lamp
        self.fitted = [pin for pin in (buzzer, lamp) if pin is not None]
        self._lit = self._playing = False

    def light(self, lit: bool) -> None:
        self._lit = lit
        if self._lamp is not None and not self._playing:
            self._lamp.value = lit

    async def play(self, cue: Cue) -> None:
        self._playing = True
        try:
            for note in cue.notes:
                self._switch(True)
                await asyncio.sleep(note.seconds)
                self._switch(False)
                await asyncio.sleep(note.rest_s)
        finally:
            self._playing = False
            self._switch(False)
            self.light(self._lit)

    def _switch(self, on: bool) -> None:
        for pin in self.fitted:
            pin.value = on


@contextlib.contextmanager
def open_pins(settings: Settings) -> Iterator[Pins]:
    with (
        _output("cab_buzzer_pin", settings.cab_buzzer_pin) as buzzer,
        _output("cab_lamp_pin", settings.cab_lamp_pin) as lamp,
    ):
        yield Pins(buzzer, lamp)


def _output(setting: str, number: int | None) -> contextlib.AbstractContextManager[Any]:
    if number is None:
        return contextlib.nullcontext()
    with needs_extra("gpio"):
        import gpiozero
    try:
        with warnings.catch_warnings(action="ignore"):  # of each pin library that it passes over
            device: contextlib.AbstractContextManager[Any] = gpiozero.OutputDevice(number)
    except Exception as error:  # each pin library has exceptions of its own
        raise UserError(
            f"setting {setting}: cannot use GPIO {number} ({error}). "
            "It needs a free pin of a Raspberry Pi, lgpio, and a user in the group gpio"
        ) from None
    return device
