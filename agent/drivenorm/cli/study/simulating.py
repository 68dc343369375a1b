"""The command that makes up tracks to study."""

import sys
from typing import Annotated

from typer import Option

from drivenorm.cli.progress import tell
from drivenorm.cli.study import inputs


def simulate(
    vehicles: Annotated[int, Option(metavar="N", min=1, max=100_000)] = 9000,
    seed: inputs.Seed = 0,
) -> None:
    """Print simulated highway tracks as CSV, in NGSIM's columns and feet."""
    from drivenorm_sim.highway import simulate_highway

    simulate_highway(vehicles, seed).write_csv(sys.stdout.buffer)
    tell(f"{vehicles:,} simulated tracks.")
