"""The options that the study commands share, and the reading of their input."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from drivenorm.cli import options
from drivenorm.cli.progress import tell, tell_faults
from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.settings import Settings
    from drivenorm.study.cases import Cases

WindowSeconds = Annotated[
    float | None, Option(metavar="SECONDS", min=3, max=600, help="Study windows, not whole tracks.")
]
Smooth = Annotated[
    float, Option(metavar="SECONDS", min=0, max=10, help="Smooth speed and position first.")
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**31 - 1)]
Plots = Annotated[Path | None, Option(metavar="DIR", help="Write the figures here, as PNG.")]


@dataclass(kw_only=True)
class TrackFiles(options.Recordings):
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="NGSIM, highD, SUMO's FCD output, or BSMs.")
    ]
    min_frames: Annotated[
        int, Option(metavar="N", min=1, help="Leave out whole tracks with fewer frames at 10 Hz.")
    ] = 300  # as in the paper

    @contextlib.contextmanager
    def cases(self, settings: "Settings", window_s: float | None) -> Iterator["Cases"]:
        """Read the cases. Afterwards, report how many there were and what was left out."""
        from drivenorm.engine.risk.measures import RATE
        from drivenorm.study.cases import Cases
        from drivenorm.study.tracks import read_tracks

        source = self.source(settings)
        cases = Cases(
            read_tracks(source), round(window_s * RATE) if window_s else None, self.min_frames
        )
        yield cases
        tell_faults(source)
        unit = f"windows of {window_s:g} s" if window_s else "tracks"
        tell(
            f"{cases.table.height:,} {unit}, read as {cases.tracks.dialect}.",
            *cases.tracks.remarks,
            sep="\n",
        )


def check_choice(given: str, choices: Collection[str], flag: str) -> str:
    if given not in choices:
        raise UserError(f"{flag} takes {', '.join(choices)}, not {given!r}")
    return given
