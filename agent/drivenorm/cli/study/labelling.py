"""The commands that simulate tracks, measure their driving risk, and label the dangerous cases."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import progress, tell
from drivenorm.cli.study import shared
from drivenorm.errors import UserError, needs_extra

if TYPE_CHECKING:
    import polars as pl

    from drivenorm.study.labelling import Labelling


def simulate(
    vehicles: Annotated[int, Option(metavar="N", min=1, max=100_000)] = 9000,
    seed: shared.Seed = 0,
) -> None:
    """Print simulated highway tracks as CSV, in NGSIM's columns and feet."""
    from drivenorm_sim.highway import simulate_highway

    simulate_highway(vehicles, seed).write_csv(sys.stdout.buffer)
    tell(f"{vehicles:,} simulated tracks.")


def measures(
    inputs: shared.TrackFiles,
    flags: options.Flags,
    window: shared.WindowSeconds = None,
    smooth: shared.Smooth = 0,
) -> None:
    """Print MOR1 to MOR5 for each vehicle as CSV, unscaled, in SI units."""
    from drivenorm.formats.tables.writer import to_csv
    from drivenorm.study.measuring import measures_of

    settings = flags.settings()
    with inputs.cases(settings, window) as cases:
        table = measures_of(cases, smooth)
    for why, count in table["why_empty"].drop_nulls().value_counts(sort=True).rows():
        tell(f"Empty in {count:,} rows: {why}.")
    sys.stdout.buffer.write(to_csv(table))


def label(
    inputs: shared.TrackFiles,
    flags: options.Flags,
    labeller: Annotated[
        str | None, Option(metavar="NAME", help="Use this one, not the one with the best effect.")
    ] = None,
    share: Annotated[
        float | None,
        Option(metavar="X", min=0.001, max=0.5, help="Use this dangerous share, not the best."),
    ] = None,
    plots: shared.Plots = None,
    seed: shared.Seed = 0,
    window: shared.WindowSeconds = None,
    smooth: shared.Smooth = 0,
) -> None:
    """Label the dangerous cases in tracks, or in a table of their measures. Prints CSV."""
    from drivenorm.formats.tables.writer import to_csv
    from drivenorm.study.measuring import measures_of, read_measures, scale

    with needs_extra("study"):
        from drivenorm.study import labelling
        from drivenorm.study.plots import plot_labelling

    if labeller:
        shared.check_choice(labeller, labelling.LABELLERS, "--labeller")
    settings = flags.settings()
    if len(inputs.files) > 1 or (table := read_measures(inputs.files[0])) is None:
        with inputs.cases(settings, window) as cases:
            table = measures_of(cases, smooth)
    elif window or smooth or inputs.vehicle or inputs.start or inputs.end:
        raise UserError(
            "this file holds measures already: pass --window, --smooth, --vehicle, "
            "--from and --to to 'study measures' instead"
        )
    scaled, results = scale(table), []
    with progress("labelling") as report:
        for name in labelling.LABELLERS:
            results.append(labelling.label(scaled.values, name, share, seed))
            report(len(results) / len(labelling.LABELLERS))
    chosen = labelling.best([result for result in results if labeller in (None, result.labeller)])
    labels = scaled.rows.select("^(vehicle|start|class)$").with_columns(
        dangerous=chosen.dangerous.astype(int),
        **{r.labeller: r.dangerous.astype(int) for r in results},
    )
    for remark in scaled.remarks:
        tell(remark)
    _tell_results(results, scaled.names, chosen, labels)
    if plots:
        known = "class" in labels and labels["class"].is_not_null().any()
        classes = labels["class"].fill_null("unknown").to_list() if known else None
        plot_labelling(plots, results, scaled.values, scaled.names, classes)
    sys.stdout.buffer.write(to_csv(labels))


def _tell_results(
    results: Sequence["Labelling"],
    names: Sequence[str],
    chosen: "Labelling",
    labels: "pl.DataFrame",
) -> None:
    import polars as pl

    rhos = "".join(f"{'rho ' + name:>10}" for name in names)
    tell(f"{'labeller':18}{'dangerous':>10}{'share':>8}{'effect':>8}{'silhouette':>12}{rhos}")
    for result in results:
        rhos = "".join(f"{rho:9.2f}{'*' if p < 0.05 else ' '}" for rho, p in result.correlations)
        count, share = result.dangerous.sum(), result.dangerous.mean()
        scores = f"{result.effect:8.3f}{result.silhouette:12.3f}"
        tell(f"{result.labeller:18}{count:10,}{share:8.1%}{scores} {rhos}")
    tell(f"* is p < 0.05. The column `dangerous` is {chosen.labeller}'s.")
    if "class" in labels:
        by_class = labels.drop_nulls("class").group_by("class").agg(pl.len(), pl.mean("dangerous"))
        for name, count, share in by_class.sort("len", "class", descending=True).head(20).rows():
            tell(f"Class {name!r}: {share:.1%} of {count:,} are dangerous.")
