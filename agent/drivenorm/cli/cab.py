"""The command that sounds warnings in the cab."""

from typing import Annotated

from typer import Option

from drivenorm.cli.signals import exit_on_sigterm, until_stopped
from drivenorm.cli.vehicle import HostFlags
from drivenorm.errors import UserError
from drivenorm.vehicle.cab.cues import CUES

_PAUSE_S = 0.5  # between the sounds that a fitter tries


def cab(
    flags: HostFlags,
    trial: Annotated[
        str | None,
        Option("--try", metavar="SOUND", help=f"Play this and exit: all, {', '.join(CUES)}."),
    ] = None,
) -> None:
    """Sound the daemon's warnings for the driver, on a speaker, a buzzer or a lamp."""
    import asyncio

    from drivenorm.vehicle.cab.service import Devices, open_devices, run_cab

    async def try_out(devices: Devices) -> None:
        for name, cue in CUES.items():
            if trial in (name, "all"):
                print(f"{name}: {cue.phrase}", flush=True)
                await devices.play(cue)
                await asyncio.sleep(_PAUSE_S)

    exit_on_sigterm()
    settings = flags.settings()
    if trial not in (None, "all", *CUES):
        raise UserError(f"--try takes all, {', '.join(CUES)}")
    if not (trial or settings.vehicle):
        raise UserError("pass --vehicle ID, as for 'drivenorm run'")
    with open_devices(settings) as devices:
        until_stopped(
            try_out(devices) if trial else run_cab(settings, settings.vehicle or "", devices)
        )
