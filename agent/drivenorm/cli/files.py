"""The commands that read recorded BSMs."""

import contextlib
import enum
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import progress, tell, tell_faults, tell_summary
from drivenorm.cli.reading import in_order, tracked
from drivenorm.errors import UserError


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
    conflicts: Annotated[bool, Option("--conflicts", help="Every vehicle is also a host.")] = False,
    model: options.RiskModel = None,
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
    from drivenorm.analysis.scan import Summary, scan, scan_together
    from drivenorm.analysis.seconds import SecondsWriter
    from drivenorm.engine import Engine
    from drivenorm.events import to_json_lines
    from drivenorm.risk.model import read_live_model
    from drivenorm.store.history import FrozenHistory, SharedHistory
    from drivenorm.store.state import open_state, read_state, scratch_state

    settings = options.settings_from(config, overrides, preset=preset, risk_model=model)
    source = options.source_from(files, vehicle, start, end, settings)
    risk_model = read_live_model(settings.risk_model)
    if not (learn or state):
        raise UserError("--no-learn needs --state, with the tables to judge against")
    options.refuse_overwriting(seconds, files, "--seconds")
    summary = Summary()
    with contextlib.ExitStack() as stack:
        opener = open_state if learn else read_state
        store = stack.enter_context(opener(state, settings) if state else scratch_state(settings))
        writer = SecondsWriter(stack.enter_context(seconds.open("wb"))) if seconds else None
        rows = stack.enter_context(in_order(source, by_vehicle=not conflicts))
        history = SharedHistory(store.db) if learn else FrozenHistory(store.db)
        engine = Engine(
            settings,
            history,
            capacity=settings.max_vehicles if conflicts else 1,
            conflicts=conflicts,
            model=risk_model,
            on_seconds=writer,
        )
        for events in (scan_together if conflicts else scan)(tracked(rows, "judging"), engine):
            sys.stdout.buffer.write(to_json_lines(events))
            summary.add(events)
        if engine.dropped:
            raise UserError("too many vehicles drive at once: raise the setting max_vehicles")
        sys.stdout.flush()
        store.commit()
    tell_faults(source)
    tell_summary(summary)
    for absent in sorted(source.selection.vehicles - summary.vehicles.keys()):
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

    from drivenorm.links.broker import local_broker
    from drivenorm.links.topics import Topics
    from drivenorm_sim.replay import check_senders, replay

    if not speed > 0:
        raise UserError("--speed must be above 0")
    settings = options.settings_from(config, overrides, broker=broker)
    source = options.source_from(files, vehicle, start, end, settings)
    with in_order(source, by_vehicle=False) as rows:
        check_senders(rows.senders)
        batches, topics = tracked(rows, "replaying", prints=False), Topics(settings.prefix)
        asyncio.run(replay(batches, local_broker(settings), topics, speed, wire_format))
    tell_faults(source)
    tell(f"Published {len(rows):,} messages.")


def convert(
    files: options.Files,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Print any supported input as native BSMs, JSON Lines, in file order."""
    from drivenorm.formats.tables import to_frame

    settings = options.settings_from(config, overrides)
    source = options.source_from(files, vehicle, start, end, settings)
    with progress("converting", prints=True) as report:
        for batch in source.batches(report):
            sys.stdout.buffer.write(to_frame(batch).write_ndjson().encode())
    tell_faults(source)
