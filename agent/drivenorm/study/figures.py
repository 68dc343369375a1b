"""The look that all figures share, and how they are saved."""

import warnings
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drivenorm.errors import UserError

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
NORMAL_COLOUR, DANGEROUS_COLOUR = PALETTE[0], PALETTE[5]
GREY = "#777777"


def new_figure(
    title: str, rows: int = 1, columns: int = 1, panel_inches: tuple[float, float] = (5.5, 3.8)
) -> tuple[Figure, list[Axes]]:
    """Returns the panels row by row."""
    width, height = panel_inches
    figure = Figure(figsize=(width * columns, height * rows + 0.4), layout="constrained")
    figure.suptitle(title, fontweight="bold", parse_math=False)
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=PALETTE)
        panel.set_axisbelow(True)
        panel.grid(axis="y", color="#E6E6E6")
    return figure, panels


def save(figure: Figure, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            # Characters that the font lacks are drawn as boxes, so the user can see the fault.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(path, dpi=150)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
