"""The figure of a study's encounters: how near they came, and where."""

import math
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from drivenorm.study.conflicts.table import GEOMETRIES
from drivenorm.study.figures import PALETTE, new_figure, save

_LABELS = [name.replace("_", " ").capitalize() for name in GEOMETRIES]
_COLOURS = PALETTE[: len(GEOMETRIES)]


def plot_encounters(folder: Path, table: pl.DataFrame) -> None:
    figure, (ttc, pet, drac, where) = new_figure(f"{table.height:,} encounters", 2, 2)
    kinds = [table.filter(geometry=name) for name in GEOMETRIES]
    for panel, name, label in (
        (ttc, "min_ttc", "Least time to collision (s)"),
        (pet, "pet", "Post-encroachment time (s)"),
    ):
        values = [kind[name].drop_nulls().to_numpy() for kind in kinds]
        bins = np.linspace(0, math.ceil(np.concatenate(values).max(initial=1)), 21).tolist()
        panel.hist(values, bins, stacked=True, color=_COLOURS, label=_LABELS)
        panel.set(xlabel=label, ylabel="Encounters")
    figure.legend(*ttc.get_legend_handles_labels(), loc="outside lower center", ncols=len(kinds))
    _scatter(drac, kinds, "min_ttc", "max_drac")
    drac.set_yscale("symlog", linthresh=1)
    drac.set(xlabel="Least time to collision (s)", ylabel="Greatest DRAC (m/s²)", ylim=(0, None))
    if isinstance(lat := table["lat"].median(), float):
        _scatter(where, kinds, "lon", "lat")
        where.set_aspect(1 / max(math.cos(math.radians(lat)), 0.01), adjustable="datalim")
        where.ticklabel_format(useOffset=False)
        where.locator_params(nbins=5)
        where.set(xlabel="Longitude", ylabel="Latitude")
    else:
        _scatter(where, kinds, "t", "min_ttc")
        where.set(xlabel="Time (s)", ylabel="Least time to collision (s)")
    save(figure, folder / "conflicts.png")


def _scatter(panel: Axes, kinds: list[pl.DataFrame], x: str, y: str) -> None:
    for kind, colour in zip(kinds, _COLOURS, strict=True):
        panel.plot(kind[x].to_numpy(), kind[y].to_numpy(), ".", color=colour, alpha=0.6)
