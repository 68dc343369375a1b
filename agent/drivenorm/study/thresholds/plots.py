"""The first paper's Figures 3 to 7."""

from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from drivenorm.engine.anomaly.kpis import KPIS
from drivenorm.physics import MPH
from drivenorm.study.figures import DANGEROUS_COLOUR, GREY, NORMAL_COLOUR, new_figure, save
from drivenorm.study.thresholds.checks import LAGS, Checks
from drivenorm.study.thresholds.validation import EXPECTED_SHARE

if TYPE_CHECKING:
    from drivenorm.study.thresholds.outliers import Detection

_PARAMETERS = {
    "n_v": "KPIs in one second, n_v",
    "n_s": "Successive seconds, n_s",
    "n_std": "Deviations, n_std",
    "n_d": "Days of history, n_d",
}
_QUANTILES = [NormalDist().cdf(z) for z in np.linspace(-3.5, 3.5, 57)]


def plot_sweep(folder: Path, table: pl.DataFrame) -> None:
    figure, panels = new_figure("Sensitivity to each parameter", 2, 2, (4.5, 3))
    for panel, (name, title) in zip(panels, _PARAMETERS.items(), strict=True):
        rows = table.filter(parameter=name)
        panel.plot(rows["value"], 100 * rows["abnormal_share"], "o-")
        panel.axhline(100 * EXPECTED_SHARE, color=GREY, linestyle=":")
        panel.set(xlabel=title, ylabel="Abnormal seconds (%)", xticks=rows["value"], ylim=(0, None))
    save(figure, folder / "sensitivity.png")


def plot_checks(folder: Path, sample: pl.DataFrame, checks: Checks) -> None:
    figure, panels = new_figure("Acceleration against speed", 1, 2)
    for panel, name, title in zip(panels, ("ax", "ay"), ("Longitudinal", "Lateral"), strict=True):
        speed, values = sample.select("speed", name).drop_nulls().to_numpy().T
        if len(values):
            panel.hexbin(
                speed / MPH, values, gridsize=70, bins="log", cmap="Blues", mincnt=1, vmin=0.1
            )
        panel.set(title=title, xlabel="Speed (mph)", ylabel="m/s²")
    save(figure, folder / "acceleration-by-speed.png")

    figure, panels = new_figure("Each KPI against a normal distribution", 2, 4, (3, 2.8))
    normal = list(map(NormalDist().inv_cdf, _QUANTILES))
    for panel, (kpi, deviations) in zip(panels, checks.deviations.items(), strict=True):
        panel.plot(normal, normal, color=GREY, linestyle=":")
        if len(deviations):
            panel.plot(normal, np.quantile(deviations, _QUANTILES), ".")
        panel.set(title=kpi, xlabel="Normal quantile", ylabel="Deviations")
    save(figure, folder / "q-q.png")

    figure, (panel,) = new_figure("Autocorrelation", panel_inches=(7, 4))
    for quantity, values in checks.autocorrelations.items():
        panel.semilogx(np.divide(LAGS, 10), np.array(values, float), ".-", label=quantity)
    panel.set(xlabel="Lag (s)")
    panel.legend(frameon=False)
    save(figure, folder / "autocorrelation.png")

    figure, (panel,) = new_figure("Correlation between KPIs, by second", panel_inches=(6.5, 5.5))
    panel.imshow(matrix := checks.correlations.to_numpy(), cmap="RdBu", vmin=-1.5, vmax=1.5)
    for (row, column), value in np.ndenumerate(matrix):
        panel.text(column, row, "" if np.isnan(value) else f"{value:.2f}", ha="center", va="center")
    panel.set_xticks(range(len(KPIS)), KPIS)
    panel.set_yticks(range(len(KPIS)), KPIS)
    panel.grid(visible=False)
    save(figure, folder / "kpi-correlation.png")


def plot_validation(folder: Path, table: pl.DataFrame) -> None:
    figure, (panel,) = new_figure("Abnormal seconds of each driver", panel_inches=(8, 4))
    rows = table.drop_nulls("crash_share").sort("crash_share")
    panel.plot(100 * rows["crash_share"], "o", color=DANGEROUS_COLOUR, label="Crash trips")
    panel.plot(100 * rows["ordinary_share"], "s", color=NORMAL_COLOUR, label="Ordinary driving")
    panel.axhline(100 * EXPECTED_SHARE, color=GREY, linestyle=":")
    panel.set(xlabel="Drivers", ylabel="Share of judged seconds (%)", xticks=[])
    panel.legend(frameon=False)
    save(figure, folder / "validation.png")


def plot_outliers(folder: Path, detections: Sequence["Detection"]) -> None:
    columns = len({each.algorithm for each in detections})
    figure, panels = new_figure(
        "Generic outlier detectors", len(detections) // columns, columns, (3, 2.8)
    )
    for panel, each in zip(panels, detections, strict=True):
        for chosen, colour in ((~each.outliers, NORMAL_COLOUR), (each.outliers, DANGEROUS_COLOUR)):
            panel.scatter(
                each.points[chosen, 0] / MPH, each.points[chosen, 1], 2, colour, linewidths=0
            )
        panel.set(title=each.algorithm, xlabel="Speed (mph)", ylabel=f"{each.measure} (m/s²)")
    save(figure, folder / "outliers.png")
