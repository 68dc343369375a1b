"""Commands for pilot engineers on the bench: simulated or recorded traffic, with no vehicle."""

import contextlib
import enum
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from drivenorm.cli import options
from drivenorm.cli.outputs import refuse_overwriting
from drivenorm.cli.progress import progress, tell, tell_faults
from drivenorm.cli.signals import until_stopped
from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.bsm import Batch
    from drivenorm.settings import Settings

TABLE_START = 1_704_067_200  # of `sumo --out`; fixed, so that a seed always gives the same table


class WireFormat(enum.StrEnum):
    MSGPACK = "msgpack"
    JSON = "json"
    UPER = "uper"


@dataclass(kw_only=True)
class Playback:
    """How fast messages are published, and in which format."""

    speed: Annotated[float, Option(metavar="X", help="Times real time; inf for no pauses.")] = 1.0
    wire_format: Annotated[WireFormat, Option("--format")] = WireFormat.MSGPACK

    def __post_init__(self) -> None:
        if not self.speed > 0:
            raise UserError("--speed must be above 0")

    async def publish(self, batches: Iterable["Batch"], settings: "Settings") -> None:
        from drivenorm.mqtt.broker import local_broker
        from drivenorm.mqtt.topics import Topics
        from drivenorm_sim.replay import replay

        topics = Topics(settings.prefix)
        await replay(batches, local_broker(settings), topics, self.speed, self.wire_format)


def demo(
    flags: options.ConfigFile,
    seconds: Annotated[
        float | None, Option(metavar="N", min=0, help="Stop N seconds after it is ready.")
    ] = None,
) -> None:
    """Show a flag on simulated traffic. Needs no data, broker or network."""
    from drivenorm.config import read_password
    from drivenorm.logs import configure_logs
    from drivenorm_sim.demo import run_demo

    password = read_password(flags.settings(), "dashboard")  # the one setting that it takes
    configure_logs("error")
    until_stopped(run_demo(math.inf if seconds is None else seconds, password))


def simulate(flags: options.BrokerFlags, seconds: options.StopAfter = None) -> None:
    """Publish the demo's four simulated vehicles. sim-erratic swerves once a minute."""
    import asyncio

    from drivenorm_sim.demo_traffic import traffic

    settings = flags.settings()

    async def publish() -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await Playback().publish(traffic(time.time()), settings)

    until_stopped(publish())


def replay(inputs: options.Recordings, playback: Playback, flags: options.BrokerFlags) -> None:
    """Publish recorded BSMs to a broker, vehicles merged by time, skipping idle gaps."""
    import asyncio

    from drivenorm.bsm import FIELDS
    from drivenorm.formats.files.sorting import in_order

    settings = flags.settings()
    source = inputs.source(settings)
    with in_order(source, FIELDS, progress, "replaying", by_vehicle=False) as batches:
        asyncio.run(playback.publish(batches, settings))
    tell_faults(source)
    tell(f"Published {source.rows['selected']:,} messages.")


def sumo(
    playback: Playback,
    flags: options.BrokerFlags,
    sumocfg: Annotated[Path, Argument(metavar="CONFIG.sumocfg", help="The SUMO scenario.")],
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write a table, and publish nothing.")
    ] = None,
    noise: Annotated[
        float, Option(metavar="METRES", help="GPS-like error: its standard deviation on each axis.")
    ] = 0.0,
    seed: Annotated[
        int | None, Option(metavar="N", help="For SUMO, the noise and the temporary ids.")
    ] = None,
) -> None:
    """Run a SUMO scenario, and publish its simulated vehicles as BSMs."""
    import asyncio

    from drivenorm_sim.sumo_scenario import SumoScenario
    from drivenorm_sim.sumo_trace import program, steps
    from drivenorm_sim.sumo_units import broadcast

    program("sumo")  # report a missing SUMO before any fault in the scenario
    if not 0 <= noise < math.inf:
        raise UserError("--noise must be 0 or more")
    if out and out.suffix != ".csv":
        raise UserError(f"--out takes a name that ends in .csv, not {out}")
    settings = flags.settings()
    refuse_overwriting({"--out": out}, [sumocfg, flags.config], settings)
    scenario = SumoScenario(sumocfg)
    start = TABLE_START if out else round(time.time())
    batches = broadcast(steps(scenario, seed), scenario, start, noise, seed or 0)
    if out:
        _write_table(batches, out)
    else:
        asyncio.run(playback.publish(batches, settings))


def _write_table(batches: Iterable["Batch"], path: Path) -> None:
    from drivenorm.formats.tables.writer import to_frame

    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            to_frame(batch).write_csv(file, include_header=not number)
