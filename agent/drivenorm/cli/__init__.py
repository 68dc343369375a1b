"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from drivenorm import __version__
from drivenorm.cli import bench, cab, events, notify, operations, profile, research, study, vehicle
from drivenorm.cli.registration import SectionedHelp, add_commands
from drivenorm.errors import UserError

_VEHICLE = "For pilot engineers, in the vehicle"
_BENCH = "For pilot engineers, on the bench"
_OPERATIONS = "For the operator and safety managers"
_RESEARCH = "For researchers"

app = typer.Typer(
    cls=SectionedHelp,
    help="Flags unusual vehicle motion from Basic Safety Messages. Advisory only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain text, so that brackets in a user's input are not read as markup
)
add_commands(
    app,
    vehicle.run,
    cab.cab,
    vehicle.doctor,
    vehicle.health,
    vehicle.record,
    vehicle.compile_,
    section=_VEHICLE,
)
app.add_typer(profile.app, name="profile", rich_help_panel=_VEHICLE)
add_commands(app, bench.demo, bench.simulate, bench.replay, bench.sumo, section=_BENCH)
add_commands(
    app,
    operations.cloud,
    operations.monitor,
    operations.dashboard,
    operations.report,
    section=_OPERATIONS,
)
app.add_typer(events.app, name="events", rich_help_panel=_OPERATIONS)
app.add_typer(notify.app, name="notify", rich_help_panel=_OPERATIONS)
add_commands(app, research.scan, research.evaluate, research.convert, section=_RESEARCH)
app.add_typer(study.app, name="study", rich_help_panel=_RESEARCH)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"drivenorm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the release.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Nothing here multiplies large matrices, and idle BLAS threads cost memory and start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # imports, messages and events make many objects and few cycles
    atexit.register(gc.freeze)  # skips the garbage collection at exit, which takes 0.1 s
    try:
        app(prog_name="drivenorm")
    except UserError as error:
        sys.exit(f"drivenorm: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"drivenorm: {where}{error.strerror or error}")
