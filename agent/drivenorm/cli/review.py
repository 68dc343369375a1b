"""The commands that show a safety manager what happened: the dashboard and the report."""

import contextlib
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drivenorm.cli import options
from drivenorm.cli.live import until_stopped
from drivenorm.cli.progress import progress, tell, tell_faults
from drivenorm.errors import UserError


def dashboard(
    state: options.EventStore = None,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8080; 0 picks one.")] = None,
    broker: Annotated[
        str | None, Option(metavar="URL", help="With BSMs, for the plan view.")
    ] = None,
    vehicle: Annotated[str | None, Option(metavar="ID", help="The plan view's host.")] = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Serve the web view of the events that 'drivenorm cloud' stores."""
    flags = {"state": state, "dashboard_port": port, "broker": broker, "vehicle": vehicle}
    settings = options.settings_from(config, overrides, **flags)

    from drivenorm.web.server import run_dashboard

    until_stopped(run_dashboard(settings, lambda address: tell(f"The dashboard is at {address}")))


def report(
    out: Annotated[Path, Option(metavar="FILE.html", help="One page that needs nothing else.")],
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Recorded BSMs.")
    ] = None,
    state: options.EventStore = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the events as CSV.")
    ] = None,
    days: Annotated[
        int | None, Option(metavar="N", min=1, max=36_500, help="The N days before today.")
    ] = None,
    preset: options.Preset = None,
    conflicts: options.Conflicts = False,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Write a report for a period, from BSM files or from the cloud's store."""
    from drivenorm.cloud.store.database import open_store, scratch_store
    from drivenorm.cloud.store.queries import Scope, totals, within_the_data
    from drivenorm.formats.files.source import Selection, Source
    from drivenorm.scanning.scanner import Scanner
    from drivenorm.state.database import scratch_state
    from drivenorm.web import periods
    from drivenorm.web.exports import as_csv
    from drivenorm.web.from_files import StoreSink
    from drivenorm.web.report import write_report

    if files and state:
        raise UserError("pass either files or --state")
    if days and (start or end):
        raise UserError("pass either --days, or --from and --to")
    for flag, path in {"--out": out, "--csv": csv}.items():
        options.refuse_overwriting(path, files or [], flag)
    settings = options.settings_from(config, overrides, state=state, preset=preset)
    zone = settings.time_zone
    span = (
        periods.days_before(time.time(), days, zone)
        if days
        else options.span_from(start, end, zone)
    )
    asked = Scope(*span, frozenset(vehicle or []))
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(scratch_store() if files else open_store(settings.state))
        tables = stack.enter_context(scratch_state(settings)) if files else None
        # Earlier driving is read too, since the limits are learned from it.
        source = Source(files or [], Selection(asked.vehicles, end=asked.end), settings)
        if tables:
            scanner = Scanner(settings, None, conflicts, settings.max_vehicles)
            scanner.run(source, tables, tables.history, StoreSink(db), progress)
        if not (scope := within_the_data(db, asked)):
            raise UserError("there is no event to report yet")
        page = write_report(
            db,
            scope,
            settings,
            state=tables,
            faults=source.faults.counts,
            has_conflicts=conflicts or not files,
        )
        out.write_text(page, "utf-8")
        is_empty = not totals(db, scope)
        if csv:
            with csv.open("wb") as file:
                file.writelines(as_csv(db, scope, zone))
    tell_faults(source)
    tell(f"Wrote {out}.")
    if is_empty:
        choice = "--days, which counts back from yesterday" if days else "--from and --to"
        tell(f"It holds no driving: check {choice}{', and --vehicle' if vehicle else ''}.")
