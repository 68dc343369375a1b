"""The second paper's Figures 2 to 6, and the classifiers' precision-recall curves."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from drivenorm.kernels.structs import Floats, Mask
from drivenorm.study.classifiers import CLASSIFIERS
from drivenorm.study.comparison import CrossValidation
from drivenorm.study.figures import (
    DANGEROUS_COLOUR,
    GREY,
    NORMAL_COLOUR,
    PALETTE,
    new_figure,
    save,
)
from drivenorm.study.labelling import LABELLER_TITLES, LABELLERS, Labelling

MAX_CLASSES = 6


def plot_labelling(
    folder: Path,
    labellings: Sequence[Labelling],
    scaled: Floats,
    measure_names: Sequence[str],
    classes: Sequence[str] | None,
) -> None:
    """`classes` holds each case's vehicle class."""
    figures = {
        "detection-effect": _effects(labellings),
        "dangerous-counts": _counts(labellings, classes),
        "silhouettes": _silhouettes(labellings),
        "correlations": _correlations(labellings, measure_names),
        "measures": _measures(labellings, scaled, measure_names),
    }
    for name, figure in figures.items():
        save(figure, folder / f"{name}.png")


def plot_precision_recall(
    folder: Path, results: Sequence[CrossValidation], dangerous: Mask
) -> None:
    figure, (panel,) = new_figure("Precision and recall on held-out cases", panel_inches=(9, 5))
    styles = itertools.product(("solid", "dashed"), PALETTE)
    for result, (line, colour) in zip(results, styles, strict=False):
        precision, recall, _ = precision_recall_curve(dangerous, result.scores)
        name = f"{CLASSIFIERS[result.key].title} ({result.auprc.mean:.3f})"
        panel.step(recall, precision, where="post", color=colour, linestyle=line, label=name)
    chance = float(dangerous.mean())
    panel.axhline(chance, color=GREY, linestyle="dotted", label=f"Chance ({chance:.3f})")
    panel.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    figure.legend(loc="outside right center", title="Mean AUPRC over folds", frameon=False)
    save(figure, folder / "precision-recall.png")


def _effects(labellings: Sequence[Labelling]) -> Figure:
    figure, (curves, bars) = new_figure("Detection effect", columns=2)
    for each in labellings:
        shares, effects = np.reshape(sorted(each.sweep), (-1, 2)).T
        curves.plot(100 * shares, effects, color=_colour(each))
        curves.plot(100 * each.share, each.effect, "o", color=_colour(each), label=_title(each))
    curves.set(title="By share", xlabel="Dangerous share (%)", ylabel="Detection effect")
    figure.legend(loc="outside lower center", ncols=len(labellings), frameon=False)
    _bars(bars, labellings, [each.effect for each in labellings], "{:.2f}")
    bars.set_title("At the best share")
    return figure


def _counts(labellings: Sequence[Labelling], classes: Sequence[str] | None) -> Figure:
    figure, panels = new_figure("Cases labelled dangerous", columns=1 if classes is None else 2)
    _bars(panels[0], labellings, [int(each.dangerous.sum()) for each in labellings], "{:,.0f}")
    panels[0].set_ylabel(f"Cases, of {len(labellings[0].dangerous):,}")
    if classes is not None:
        _shares_by_class(panels[1], labellings, classes)
    return figure


def _shares_by_class(panel: Axes, labellings: Sequence[Labelling], classes: Sequence[str]) -> None:
    commonest = Counter(classes).most_common(MAX_CLASSES)
    members = [np.asarray(classes) == name for name, _ in commonest]
    positions, width = np.arange(len(commonest)), 0.8 / len(labellings)
    for order, each in enumerate(labellings):
        shares = [100 * each.dangerous[member].mean() for member in members]
        panel.bar(positions - 0.4 + (order + 0.5) * width, shares, width, color=_colour(each))
    names = [f"{name[:12]}\n({count:,})" for name, count in commonest]
    panel.set_xticks(positions, names, parse_math=False)
    panel.set_ylabel("Share of the vehicle class (%)")


def _silhouettes(labellings: Sequence[Labelling]) -> Figure:
    figure, (panel,) = new_figure("Silhouette coefficient")
    _bars(panel, labellings, [each.silhouette for each in labellings], "{:.3f}")
    return figure


def _correlations(labellings: Sequence[Labelling], measure_names: Sequence[str]) -> Figure:
    figure, (panel,) = new_figure("Correlation of label and measure", panel_inches=(8, 3.8))
    rho, p = np.array([each.correlations for each in labellings]).transpose(2, 0, 1)
    image = panel.imshow(rho, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(rho):
        text = f"{value:.2f}{'*' if p[row, column] < 0.05 else ''}"
        ink = "white" if abs(value) > 0.6 else "black"
        panel.text(column, row, text, ha="center", va="center", color=ink)
    _name_columns(panel, measure_names)
    panel.set_yticks(range(len(labellings)), map(_title, labellings))
    panel.grid(visible=False)
    figure.colorbar(image, label="Spearman's rho (* p < 0.05)")
    return figure


def _measures(
    labellings: Sequence[Labelling], scaled: Floats, measure_names: Sequence[str]
) -> Figure:
    figure, panels = new_figure("Measures of normal and dangerous cases", 2, 2)
    positions = np.arange(scaled.shape[1]) + np.random.default_rng(0).uniform(
        -0.13, 0.13, scaled.shape
    )
    for panel, each in zip(panels, labellings, strict=True):
        for name, side, shift, colour in (
            ("Normal", ~each.dangerous, -0.18, NORMAL_COLOUR),
            ("Dangerous", each.dangerous, 0.18, DANGEROUS_COLOUR),
        ):
            panel.scatter(
                positions[side] + shift,
                scaled[side],
                7,
                colour,
                alpha=0.6,
                linewidths=0,
                label=name,
            )
        _name_columns(panel, measure_names)
        panel.set(title=_title(each), ylabel="Scaled value")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=2, markerscale=3, frameon=False)
    return figure


def _bars(panel: Axes, labellings: Sequence[Labelling], values: list[float], form: str) -> None:
    bars = panel.bar(range(len(values)), values, 0.6, color=list(map(_colour, labellings)))
    panel.bar_label(bars, fmt=form, padding=2)
    panel.margins(y=0.1)
    _name_columns(panel, list(map(_title, labellings)))


def _name_columns(panel: Axes, names: Sequence[str]) -> None:
    wrapped = [textwrap.fill(name, 13) for name in names]
    panel.set_xticks(range(len(names)), wrapped, parse_math=False)


def _title(labelling: Labelling) -> str:
    return LABELLER_TITLES[labelling.labeller]


def _colour(labelling: Labelling) -> str:
    return PALETTE[LABELLERS.index(labelling.labeller)]
