"""The command that lists the encounters between vehicles."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drivenorm.cli import options
from drivenorm.cli.progress import progress, tell, tell_faults
from drivenorm.cli.study import shared
from drivenorm.errors import UserError


@dataclass(kw_only=True)
class TrafficFiles(options.Recordings):
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="BSMs, NGSIM, highD or SUMO's FCD output.")
    ]


def conflicts(
    inputs: TrafficFiles,
    flags: options.Flags,
    ttc: Annotated[
        float, Option(metavar="SECONDS", min=0, max=60, help="List a time to collision up to this.")
    ] = 3,
    pet: Annotated[
        float,
        Option(metavar="SECONDS", min=0, max=60, help="List a post-encroachment time up to this."),
    ] = 5,
    drac: Annotated[
        float | None,
        Option(metavar="M/S2", min=0.01, max=50, help="Also list a DRAC of this or more."),
    ] = None,
    following: Annotated[
        bool, Option("--following", help="Let --pet list plain following too.")
    ] = False,
    length: Annotated[
        float | None, Option(metavar="METRES", min=0.4, max=100, help="Where the input has none.")
    ] = None,
    width: Annotated[
        float | None, Option(metavar="METRES", min=0.4, max=10, help="Where the input has none.")
    ] = None,
    max_height: Annotated[
        float | None,
        Option(metavar="METRES", min=0, help="BSMs further apart in elevation do not meet."),
    ] = None,
    plots: shared.Plots = None,
) -> None:
    """Print each pair's encounters as CSV, with time to collision, DRAC and PET."""
    from drivenorm.formats.tables.writer import to_csv
    from drivenorm.study.conflicts.inputs import Traffic
    from drivenorm.study.conflicts.search import Criteria
    from drivenorm.study.conflicts.table import list_encounters

    if any(math.isnan(given or 0) for given in (ttc, pet, drac, length, width, max_height)):
        raise UserError("a threshold or a size must be a number, not nan")
    height = math.inf if max_height is None else max_height
    traffic = Traffic(inputs.source(flags.settings()), length, width, progress)
    table = list_encounters(traffic, Criteria(ttc, pet, drac or math.inf, following, height))
    tell_faults(traffic.source)
    counts = f"{table.height:,} encounters among {len(traffic.names):,} vehicles"
    tell(f"{counts}, read as {traffic.dialect}.", *traffic.remarks, sep="\n")
    if overlaps := (table["min_ttc"] == 0).sum():
        tell(f"In {overlaps:,} the vehicles touch: a collision, or an error of position or size.")
    if plots:
        from drivenorm.study.conflicts.plots import plot_encounters

        plot_encounters(plots, table)
    sys.stdout.buffer.write(to_csv(table))
