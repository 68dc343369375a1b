"""The commands that help to fit the agent to a unit."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from drivenorm.cli import options
from drivenorm.cli.live import until_stopped
from drivenorm.cli.progress import tell

Host = Annotated[str | None, Option("--vehicle", metavar="ID", help="The host's name.")]


def doctor(
    vehicle: Host = None,
    broker: options.BrokerUrl = None,
    cloud: options.CloudUrl = None,
    state: Annotated[Path | None, Option(metavar="DIR", help="The state folder.")] = None,
    preset: options.Preset = None,
    seconds: Annotated[float, Option(metavar="N", min=1, max=3600, help="How long to listen.")] = 5,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Check an installation and listen to its feed. Exits with 1 if anything fails."""
    from drivenorm.logs import configure_logs
    from drivenorm.vehicle.doctor import examine

    flags = {"vehicle": vehicle, "broker": broker, "cloud": cloud, "state": state, "preset": preset}
    settings = options.settings_from(config, overrides, **flags)
    configure_logs("error")  # the findings say it better
    levels = set()

    async def report() -> None:
        async for level, subject, fact, advice in examine(settings, seconds):
            levels.add(level)
            print(f"{level:5} {subject:8} {fact}" + f"\n{'':15}{advice}" * bool(advice), flush=True)

    until_stopped(report())
    raise typer.Exit("fail" in levels)


def health(
    vehicle: Host = None,
    broker: options.BrokerUrl = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Print the running daemon's health. Exits with 1 unless it is online."""
    from drivenorm.logs import configure_logs
    from drivenorm.vehicle.health import probe

    settings = options.settings_from(config, overrides, vehicle=vehicle, broker=broker)
    configure_logs("error")
    until_stopped(probe(settings))


def compile_() -> None:
    """Compile the daemon's kernels into the cache, so that its first start is quick."""
    from drivenorm.vehicle.compiling import compile_kernels

    compile_kernels()


def record(
    out: Annotated[Path, Option(metavar="FILE", help="JSON Lines; gzipped if it ends in .gz.")],
    max_mb: Annotated[
        float, Option(metavar="N", min=0.001, max=1e9, help="Stop at this size.")
    ] = 1000,
    seconds: Annotated[
        float | None, Option(metavar="N", min=0, help="Stop after this long.")
    ] = None,
    vehicle: Host = None,
    broker: options.BrokerUrl = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Save the live feed for `replay` and `scan`. The file holds positions."""
    from drivenorm.errors import UserError
    from drivenorm.vehicle.recorder import Recorder

    settings = options.settings_from(config, overrides, vehicle=vehicle, broker=broker)
    recorder = Recorder(out, round(max_mb * 1e6))
    until_stopped(recorder.run(settings, math.inf if seconds is None else seconds))
    if not recorder.saved:
        raise UserError("no BSM was saved; 'drivenorm doctor' checks the feed")
    tell(
        f"Saved {recorder.saved:,} BSMs in {recorder.size / 1e6:.2f} MB"
        + ", the limit" * recorder.full
        + "."
    )
