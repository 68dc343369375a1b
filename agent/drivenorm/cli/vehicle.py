"""Commands for pilot engineers in the vehicle: run the daemon, and check its installation."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import tell
from drivenorm.cli.signals import exit_on_sigterm, until_stopped
from drivenorm.errors import UserError


@dataclass(kw_only=True)
class HostFlags(options.BrokerFlags):
    vehicle: Annotated[str | None, Option(metavar="ID", help="The host's name.")] = None


@dataclass(kw_only=True)
class DaemonFlags(options.CloudFlags, options.PresetFlags):
    state: Annotated[
        Path | None,
        Option(metavar="DIR", help="For tables and the outbox. Default: your state folder."),
    ] = None
    shard: options.Shard = None
    region: options.Region = None
    risk_model: options.RiskModel = None


@dataclass(kw_only=True)
class DoctorFlags(HostFlags, options.CloudFlags, options.PresetFlags):
    state: Annotated[Path | None, Option(metavar="DIR", help="The state folder.")] = None


def run(
    flags: DaemonFlags,
    vehicle: Annotated[
        str | None, Option(metavar="ID", help="Judge this sender; the others are neighbours.")
    ] = None,
    fleet: Annotated[bool, Option("--fleet", help="Judge every sender.")] = False,
) -> None:
    """Run the daemon. Without --broker it starts an embedded one on loopback."""
    exit_on_sigterm()
    settings = flags.settings(vehicle=vehicle)
    if fleet or vehicle:  # either flag overrides both the `vehicle` and the `fleet` setting
        settings = settings.model_copy(update={"vehicle": vehicle, "fleet": fleet})
    if settings.fleet == bool(settings.vehicle):
        raise UserError("pass either --vehicle ID or --fleet")
    if settings.shard and not settings.fleet:
        raise UserError("--shard takes a share of a fleet, so it needs --fleet")
    if settings.fleet and (settings.host_topic or settings.host_udp_port or settings.gpsd):
        raise UserError("host_topic, host_udp_port and gpsd need --vehicle, to name the host")

    from drivenorm.clock import Clock
    from drivenorm.vehicle.daemon import run_daemon

    until_stopped(run_daemon(settings, Clock()))


def doctor(
    flags: DoctorFlags,
    seconds: Annotated[float, Option(metavar="N", min=1, max=3600, help="How long to listen.")] = 5,
) -> None:
    """Check an installation and listen to its feed. Exits with 1 if anything fails."""
    from drivenorm.logs import configure_logs
    from drivenorm.vehicle.doctor import examine

    settings = flags.settings()
    configure_logs("error")  # warnings would only repeat the findings
    levels = set()

    async def report() -> None:
        async for level, subject, fact, advice in examine(settings, seconds):
            levels.add(level)
            print(f"{level:5} {subject:8} {fact}" + f"\n{'':15}{advice}" * bool(advice), flush=True)

    until_stopped(report())
    raise typer.Exit("fail" in levels)


def health(flags: HostFlags) -> None:
    """Print the running daemon's health. Exits with 1 unless it is online."""
    from drivenorm.logs import configure_logs
    from drivenorm.vehicle.health import probe

    settings = flags.settings()
    configure_logs("error")
    until_stopped(probe(settings))


def record(
    flags: HostFlags,
    out: Annotated[Path, Option(metavar="FILE", help="JSON Lines; gzipped if it ends in .gz.")],
    max_mb: Annotated[
        float, Option(metavar="N", min=0.001, max=1e9, help="Stop at this size.")
    ] = 1000,
    seconds: options.StopAfter = None,
) -> None:
    """Save the live feed for `replay` and `scan`. The file holds positions."""
    from drivenorm.vehicle.recorder import Recorder

    settings = flags.settings()
    recorder = Recorder(out, round(max_mb * 1e6))
    until_stopped(recorder.run(settings, math.inf if seconds is None else seconds))
    if not recorder.saved:
        raise UserError("no BSM was saved; 'drivenorm doctor' checks the feed")
    tell(
        f"Saved {recorder.saved:,} BSMs in {recorder.size / 1e6:.2f} MB"
        + ", the limit" * recorder.full
        + "."
    )


def compile_() -> None:
    """Compile the daemon's kernels into the cache, so that its first start is quick."""
    from drivenorm.vehicle.compiling import compile_kernels

    compile_kernels()
