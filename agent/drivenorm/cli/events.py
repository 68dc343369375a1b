"""The commands that export and erase what the cloud service has stored."""

import sys
from typing import Annotated, Literal

import typer
from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import tell
from drivenorm.cli.registration import add_commands
from drivenorm.errors import UserError

app = typer.Typer(help="Export and erase the events that 'cloud' has stored.", no_args_is_help=True)

Driver = Annotated[
    str, Option(metavar="KEY", callback=options.as_stored, help="Only this driver's.")
]


def export(
    selection: options.SelectionFlags,
    flags: options.Flags,
    state: options.EventStore = None,
    form: Annotated[
        Literal["jsonl", "csv", "geojson", "places-csv", "places-geojson", "labels"],
        Option(
            "--format",
            metavar="FORMAT",
            help="jsonl: every record. csv, geojson: each flag and conflict. "
            "places-csv, places-geojson: the ranked places. labels: for 'evaluate'.",
        ),
    ] = "jsonl",
    driver: Driver = "",
) -> None:
    """Print stored events, with their verdicts."""
    from drivenorm.cloud.store.database import open_store
    from drivenorm.cloud.store.queries import Scope
    from drivenorm.web import exports

    settings = flags.settings(state=state)
    scope = Scope(*selection.span(settings.time_zone), selection.vehicles, driver)
    with open_store(settings.state) as db:
        writers = {
            "jsonl": exports.as_json_lines(db, scope),
            "csv": exports.as_csv(db, scope, settings.time_zone),
            "geojson": exports.as_geojson(db, scope, settings.time_zone),
            "places-csv": exports.places_as_csv(db, scope, settings.time_zone),
            "places-geojson": exports.places_as_geojson(db, scope, settings.time_zone),
            "labels": exports.as_labels(db, scope),
        }
        sys.stdout.buffer.writelines(writers[form])


def erase(
    flags: options.ConfigFile,
    state: options.EventStore = None,
    vehicle: Annotated[str, Option(metavar="ID")] = "",
    driver: Annotated[str, Option(metavar="KEY")] = "",
    yes: options.Yes = False,
) -> None:
    """Erase every record of one vehicle or one driver."""
    from drivenorm.cloud.store import writes
    from drivenorm.cloud.store.database import open_store

    if bool(vehicle) == bool(driver):
        raise UserError("pass either --vehicle or --driver")
    with open_store(flags.settings(state=state).state) as db:
        options.confirm(f"Erase every record of {vehicle or driver!r}?", yes)
        count = writes.erase(db, "vehicle" if vehicle else "driver", vehicle or driver)
    tell(f"Erased {count:,} events of {vehicle or driver!r}.")


add_commands(app, export, erase)
