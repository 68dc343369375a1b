"""The command that feeds a broker with simulated traffic."""

import contextlib
import time
from typing import Annotated

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.live import until_stopped


def simulate(
    broker: options.BrokerUrl = None,
    seconds: Annotated[
        float | None, Option(metavar="N", min=0, help="Stop after this long.")
    ] = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Publish the demo's four simulated vehicles. sim-erratic swerves once a minute."""
    import asyncio

    from drivenorm.mqtt.broker import local_broker
    from drivenorm.mqtt.topics import Topics
    from drivenorm_sim.demo_traffic import traffic
    from drivenorm_sim.replay import replay

    settings = options.settings_from(config, overrides, broker=broker)
    target, topics = local_broker(settings), Topics(settings.prefix)

    async def publish() -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await replay(traffic(time.time()), target, topics, 1.0, "msgpack")

    until_stopped(publish())
