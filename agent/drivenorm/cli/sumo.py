"""The command that turns SUMO's simulated traffic into BSMs."""

import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from drivenorm.cli import options
from drivenorm.cli.files import WireFormat
from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.bsm import Batch

TABLE_START = 1_704_067_200  # 2024-01-01 UTC: fixed, so that a seed always gives the same table


def sumo(
    sumocfg: Annotated[Path, Argument(metavar="CONFIG.sumocfg", help="The SUMO scenario.")],
    broker: options.BrokerUrl = None,
    speed: Annotated[float, Option(metavar="X", help="Times real time; inf for no pauses.")] = 1.0,
    wire_format: Annotated[WireFormat, Option("--format")] = WireFormat.MSGPACK,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write a table, and publish nothing.")
    ] = None,
    noise: Annotated[
        float, Option(metavar="METRES", help="GPS-like error: its standard deviation on each axis.")
    ] = 0.0,
    seed: Annotated[
        int | None, Option(metavar="N", help="For SUMO, the noise and the temporary ids.")
    ] = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Run a SUMO scenario, and publish its simulated vehicles as BSMs."""
    import asyncio

    from drivenorm.mqtt.broker import local_broker
    from drivenorm.mqtt.topics import Topics
    from drivenorm_sim.replay import replay
    from drivenorm_sim.sumo_scenario import Scenario
    from drivenorm_sim.sumo_trace import program, steps
    from drivenorm_sim.sumo_units import broadcast

    program("sumo")  # its absence is the first thing to say
    if not speed > 0:
        raise UserError("--speed must be above 0")
    if not 0 <= noise < math.inf:
        raise UserError("--noise must be 0 or more")
    if out and out.suffix != ".csv":
        raise UserError(f"--out takes a name that ends in .csv, not {out}")
    settings = options.settings_from(config, overrides, broker=broker)
    scenario = Scenario(sumocfg)
    start = TABLE_START if out else round(time.time())
    batches = broadcast(steps(scenario, seed), scenario, start, noise, seed or 0)
    if out:
        _write_table(batches, out)
    else:
        target, topics = local_broker(settings), Topics(settings.prefix)
        asyncio.run(replay(batches, target, topics, speed, wire_format))


def _write_table(batches: Iterable["Batch"], path: Path) -> None:
    from drivenorm.formats.tables.writer import to_frame

    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            to_frame(batch).write_csv(file, include_header=not number)
