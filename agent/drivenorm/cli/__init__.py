"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from drivenorm import __version__
from drivenorm.cli import (
    evaluate,
    events,
    files,
    installation,
    live,
    profile,
    review,
    simulate,
    study,
    sumo,
)
from drivenorm.errors import UserError

app = typer.Typer(
    help="Flags unusual vehicle motion from Basic Safety Messages. Advisory only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    live.demo,
    live.run,
    live.cloud,
    live.monitor,
    review.dashboard,
    review.report,
    installation.doctor,
    installation.health,
    installation.record,
    files.replay,
    files.scan,
    files.convert,
    simulate.simulate,
    sumo.sumo,
    evaluate.evaluate,
):
    app.command()(command)
app.command("compile")(installation.compile_)
app.add_typer(profile.app, name="profile")
app.add_typer(events.app, name="events")
app.add_typer(study.app, name="study")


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
    atexit.register(gc.freeze)  # or the last collection would take a tenth of a second
    try:
        app(prog_name="drivenorm")
    except UserError as error:
        sys.exit(f"drivenorm: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"drivenorm: {where}{error.strerror or error}")
