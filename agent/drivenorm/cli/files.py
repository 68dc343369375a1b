"""The commands that read recorded BSMs."""

import contextlib
import enum
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import progress, tell, tell_faults, tell_summary
from drivenorm.errors import UserError, needs_extra


class WireFormat(enum.StrEnum):
    MSGPACK = "msgpack"
    JSON = "json"
    UPER = "uper"


def scan(
    files: options.Files,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Start from the tables here, and add to them.")
    ] = None,
    preset: options.Preset = None,
    conflicts: options.Conflicts = False,
    model: options.RiskModel = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the files.")
    ] = None,
    learn: Annotated[bool, Option(help="With --no-learn, judge against --state unchanged.")] = True,
    seconds: Annotated[
        Path | None, Option(metavar="FILE", help="Write every second's KPIs and verdict as CSV.")
    ] = None,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Judge recorded BSMs with no broker, and print the events as JSON Lines."""
    from drivenorm.engine.risk.model import read_live_model
    from drivenorm.scanning.scanner import Output, Scanner
    from drivenorm.settings import Method
    from drivenorm.state.database import open_state, read_state, scratch_state
    from drivenorm.state.history import FrozenHistory, SharedHistory

    settings = options.settings_from(config, overrides, preset=preset, risk_model=model)
    source = options.source_from(files, vehicle, start, end, settings)
    scanner = Scanner(
        settings.only(Method),
        read_live_model(settings.risk_model),
        conflicts,
        settings.max_vehicles,
    )
    if not (learn or state):
        raise UserError("--no-learn needs --state, with the tables to judge against")
    if cluster and conflicts:
        raise UserError("a cluster judges vehicles apart, so it cannot find --conflicts")
    if cluster and not source.can_be_read_again and all(file.exists() for file in files):
        raise UserError("a cluster's workers cannot read a pipe: save it as a file first")
    options.refuse_overwriting(seconds, files, "--seconds")
    with contextlib.ExitStack() as stack:
        opener = open_state if learn else read_state
        store = stack.enter_context(opener(state, settings) if state else scratch_state(settings))
        history = SharedHistory(store.db) if learn else FrozenHistory(store.db)
        if seconds:
            seconds.touch()  # a name that cannot be written is reported before the work, not after
        output = Output(wants_seconds=bool(seconds))
        if cluster:
            with needs_extra("cluster"):
                from drivenorm.scanning.cluster import scan_on_cluster
            scan_on_cluster(cluster, scanner, source, history, output, progress)
        else:
            scanner.run(source, store, history, output, progress)
        output.deliver(
            sys.stdout.buffer, stack.enter_context(seconds.open("wb")) if seconds else None
        )
        store.commit()
    tell_faults(source)
    tell_summary(output.summary)
    for absent in sorted(source.selection.vehicles - output.summary.judged_s.keys()):
        tell(f"There is no message of {absent!r}.")


def replay(
    files: options.Files,
    broker: options.BrokerUrl = None,
    speed: Annotated[float, Option(metavar="X", help="Times real time; inf for no pauses.")] = 1.0,
    wire_format: Annotated[WireFormat, Option("--format")] = WireFormat.MSGPACK,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Publish recorded BSMs to a broker, vehicles merged by time, skipping idle gaps."""
    import asyncio

    from drivenorm.bsm import FIELDS
    from drivenorm.formats.files.sorting import in_order
    from drivenorm.mqtt.broker import local_broker
    from drivenorm.mqtt.topics import Topics
    from drivenorm_sim.replay import replay

    if not speed > 0:
        raise UserError("--speed must be above 0")
    settings = options.settings_from(config, overrides, broker=broker)
    source = options.source_from(files, vehicle, start, end, settings)
    with in_order(source, FIELDS, progress, "replaying", by_vehicle=False) as batches:
        topics = Topics(settings.prefix)
        asyncio.run(replay(batches, local_broker(settings), topics, speed, wire_format))
    tell_faults(source)
    tell(f"Published {source.rows['selected']:,} messages.")


def convert(
    files: options.Files,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Print any supported input as native BSMs, JSON Lines, in file order."""
    from drivenorm.formats.tables.writer import to_frame

    settings = options.settings_from(config, overrides)
    source = options.source_from(files, vehicle, start, end, settings)
    with progress("converting", prints=True) as report:
        for batch in source.batches(report):
            sys.stdout.buffer.write(to_frame(batch).write_ndjson().encode())
    tell_faults(source)
