"""Commands for the operator and safety managers: the cloud service, and views of its events."""

import contextlib
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drivenorm.cli import options
from drivenorm.cli.outputs import refuse_overwriting
from drivenorm.cli.progress import progress, tell, tell_faults
from drivenorm.cli.signals import exit_on_sigterm, until_stopped
from drivenorm.errors import UserError


def cloud(flags: options.CloudFlags, state: options.EventStore = None) -> None:
    """Store every event, and keep each region's flag list."""
    exit_on_sigterm()
    settings = flags.settings(state=state)

    from drivenorm.cloud.service import run_cloud

    until_stopped(run_cloud(settings))


def monitor(flags: options.CloudFlags, region: options.Region = None) -> None:
    """Watch vehicles, their status and their events. Into a pipe, print events as JSON Lines."""
    from drivenorm.cloud.monitor import Board, watch
    from drivenorm.mqtt.broker import cloud_broker
    from drivenorm.mqtt.topics import Topics

    settings = flags.settings(region=region)
    source = cloud_broker(settings)
    board = Board(Topics(settings.prefix, settings.region), f"{source}, region {settings.region}")
    until_stopped(watch(source, board))


def dashboard(
    flags: options.Flags,
    state: options.EventStore = None,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8080; 0 picks one.")] = None,
    broker: Annotated[
        str | None, Option(metavar="URL", help="With BSMs, for the plan view.")
    ] = None,
    vehicle: Annotated[str | None, Option(metavar="ID", help="The plan view's host.")] = None,
) -> None:
    """Serve the web view of the events that 'drivenorm cloud' stores."""
    settings = flags.settings(state=state, dashboard_port=port, broker=broker, vehicle=vehicle)

    from drivenorm.web.server import run_dashboard

    until_stopped(run_dashboard(settings, lambda address: tell(f"The dashboard is at {address}")))


def report(
    selection: options.SelectionFlags,
    flags: options.PresetFlags,
    out: Annotated[Path, Option(metavar="FILE.html", help="One page that needs nothing else.")],
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Recorded BSMs.")
    ] = None,
    state: options.EventStore = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write every event.")] = None,
    geojson: Annotated[Path | None, Option(metavar="FILE", help="Those with a position.")] = None,
    places_csv: Annotated[
        Path | None, Option(metavar="FILE", help="Also write every place.")
    ] = None,
    places_geojson: Annotated[Path | None, Option(metavar="FILE", help="The same places.")] = None,
    days: Annotated[
        int | None, Option(metavar="N", min=1, max=36_500, help="The N days before today.")
    ] = None,
    conflicts: options.Conflicts = False,
) -> None:
    """Write a report for a period, from BSM files or from the cloud's store."""
    from drivenorm.cloud.store.database import open_store, scratch_store
    from drivenorm.cloud.store.queries import Scope, clamp_to_data, totals
    from drivenorm.cloud.store.writes import StoreSink
    from drivenorm.formats.files.source import Selection, Source
    from drivenorm.scanning.scanner import Scanner
    from drivenorm.state.database import scratch_state
    from drivenorm.web import exports, periods
    from drivenorm.web.report import Recording, write_report

    if files and state:
        raise UserError("pass either files or --state")
    if days and (selection.start or selection.end):
        raise UserError("pass either --days, or --from and --to")
    settings = flags.settings(state=state)
    extras = {
        "--csv": (csv, exports.as_csv),
        "--geojson": (geojson, exports.as_geojson),
        "--places-csv": (places_csv, exports.places_as_csv),
        "--places-geojson": (places_geojson, exports.places_as_geojson),
    }
    outputs = {"--out": out} | {option: path for option, (path, _) in extras.items() if path}
    refuse_overwriting(outputs, [*(files or []), *flags.files()], settings)
    zone = settings.time_zone
    span = periods.days_before(time.time(), days, zone) if days else selection.span(zone)
    asked = Scope(*span, selection.vehicles)
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(scratch_store() if files else open_store(settings.state))
        tables = stack.enter_context(scratch_state(settings)) if files else None
        # Earlier driving is read too, since the limits are learned from it.
        source = Source(files or [], Selection(asked.vehicles, end=asked.end), settings)
        if tables:
            scanner = Scanner(settings, None, conflicts, settings.max_vehicles)
            scanner.run(source, tables, tables.history, StoreSink(db), progress)
        if not (scope := clamp_to_data(db, asked)):
            raise UserError("there is no event to report yet")
        faults = source.faults.counts
        recording = Recording(files, tables, faults, conflicts) if files and tables else None
        # A file's name need not be valid UTF-8.
        out.write_text(write_report(db, scope, settings, recording), "utf-8", "replace")
        is_empty = not totals(db, scope)
        for path, export in extras.values():
            if path:
                with path.open("wb") as file:
                    file.writelines(export(db, scope, zone))
    tell_faults(source)
    tell(f"Wrote {', '.join(map(str, outputs.values()))}.")
    if is_empty:
        choice = "--days, which counts back from yesterday" if days else "--from and --to"
        tell(
            f"It holds no driving: check {choice}{', and --vehicle' if selection.vehicle else ''}."
        )
