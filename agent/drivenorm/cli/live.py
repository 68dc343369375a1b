"""The commands that run until they are stopped."""

import math
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from drivenorm.cli import options
from drivenorm.errors import UserError


def run(
    vehicle: Annotated[
        str | None, Option(metavar="ID", help="Judge this sender; the others are neighbours.")
    ] = None,
    fleet: Annotated[bool, Option("--fleet", help="Judge every sender.")] = False,
    shard: options.Shard = None,
    broker: options.BrokerUrl = None,
    cloud: options.CloudUrl = None,
    state: Annotated[
        Path | None,
        Option(metavar="DIR", help="For tables and the outbox. Default: your state folder."),
    ] = None,
    preset: options.Preset = None,
    model: options.RiskModel = None,
    region: options.Region = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Run the daemon. Without --broker it starts an embedded one on loopback."""
    _exit_on_sigterm()
    flags = {"broker": broker, "cloud": cloud, "state": state, "preset": preset, "region": region}
    settings = options.settings_from(
        config, overrides, vehicle=vehicle, shard=shard, risk_model=model, **flags
    )
    if fleet or vehicle:  # either flag outranks both settings
        settings = settings.model_copy(update={"vehicle": vehicle, "fleet": fleet})
    if settings.fleet == bool(settings.vehicle):
        raise UserError("pass either --vehicle ID or --fleet")
    if settings.shard and not settings.fleet:
        raise UserError("--shard shares out a fleet, so it needs --fleet")
    if settings.fleet and (settings.host_topic or settings.host_udp_port):
        raise UserError("host_topic and host_udp_port need --vehicle, to name the host")

    from drivenorm.vehicle.daemon import run_daemon

    until_stopped(run_daemon(settings))


def cloud(
    cloud: options.CloudUrl = None,
    broker: options.BrokerUrl = None,
    state: options.EventStore = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Store every event, and keep each region's flag list."""
    _exit_on_sigterm()
    settings = options.settings_from(config, overrides, cloud=cloud, broker=broker, state=state)

    from drivenorm.cloud.service import run_cloud

    until_stopped(run_cloud(settings))


def monitor(
    broker: options.BrokerUrl = None,
    cloud: options.CloudUrl = None,
    region: options.Region = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Watch vehicles, their status and their events. Into a pipe, print events as JSON Lines."""
    from drivenorm.cloud.monitor import Board, watch
    from drivenorm.mqtt.broker import cloud_broker
    from drivenorm.mqtt.topics import Topics

    settings = options.settings_from(config, overrides, broker=broker, cloud=cloud, region=region)
    source = cloud_broker(settings)
    board = Board(Topics(settings.prefix, settings.region), f"{source}, region {settings.region}")
    until_stopped(watch(source, board))


def demo(
    seconds: Annotated[
        float | None, Option(metavar="N", min=0, help="Stop N seconds after it is ready.")
    ] = None,
) -> None:
    """Show a flag on simulated traffic. Needs no data, broker or network."""
    from drivenorm.logs import configure_logs
    from drivenorm_sim.demo import run_demo

    configure_logs("error")
    until_stopped(run_demo(math.inf if seconds is None else seconds))


def _exit_on_sigterm() -> None:
    """Until a service runs there is nothing to save."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def until_stopped(service: Coroutine[Any, Any, None]) -> None:
    """Run a service, and cancel it on SIGTERM or Ctrl-C so that it can finish in order."""
    import asyncio

    async def supervise() -> None:
        task = asyncio.ensure_future(service)
        for number in (signal.SIGTERM, signal.SIGINT):
            # Only once: a second signal must not cut the saving short.
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: task.cancelling() or task.cancel()
            )
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    try:
        asyncio.run(supervise())
    except ExceptionGroup as group:  # so that a closed pipe, say, is treated as anywhere else
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None
