"""The commands that run the first paper's analyses."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import progress, tell, tell_faults
from drivenorm.cli.study import shared
from drivenorm.errors import needs_extra

if TYPE_CHECKING:
    import polars as pl

    from drivenorm.bsm import Batch
    from drivenorm.formats.files.source import Source


def sweep(inputs: options.Recordings, flags: options.Flags, plots: shared.Plots = None) -> None:
    """Print the published rule's abnormal share as n_v, n_s, n_std and n_d vary, as CSV."""
    from drivenorm.settings import Method
    from drivenorm.study.thresholds.sweep import sweep

    settings = flags.settings(preset="paper")
    with _by_vehicle(inputs.source(settings)) as batches:
        table = sweep(batches, settings.only(Method))
    if plots:
        from drivenorm.study.thresholds.plots import plot_sweep

        plot_sweep(plots, table)
    _print(table)


def checks(
    inputs: options.Recordings,
    flags: options.Flags,
    plots: shared.Plots = None,
    seed: shared.Seed = 0,
) -> None:
    """Print each KPI's real share beyond two deviations, and its correlations, as CSV."""
    from drivenorm.study.thresholds.checks import check, sample_of

    source = inputs.source(flags.settings())
    with _by_vehicle(source) as batches:
        sample = sample_of(batches, seed)
    found = check(sample)
    tell(f"Checked {sample.height:,} of {source.rows['selected']:,} rows.")
    tell("Of a normal distribution, 2.3% lies beyond two deviations on one side.")
    if plots:
        from drivenorm.study.thresholds.plots import plot_checks

        plot_checks(plots, sample, found)
    _print(found.table())


def validate(
    inputs: options.Recordings,
    flags: options.Flags,
    crashes: Annotated[Path, Option(metavar="FILE", help="A table of vehicle, start and end.")],
    around: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0, help="Count only this near a crash, not its whole trip."),
    ] = None,
    preset: options.Preset = "paper",
    plots: shared.Plots = None,
) -> None:
    """Print each driver's abnormal share on crash trips and on ordinary ones, as CSV."""
    from drivenorm.formats.tables.small import read_labels
    from drivenorm.study.thresholds.validation import EXPECTED_SHARE, KINDS, validate

    settings = flags.settings(preset=preset)
    labels = read_labels(crashes, settings)
    with _by_vehicle(inputs.source(settings)) as batches:
        table = validate(batches, settings, labels, around)
    tell(
        f"{table.height:,} drivers have {table['crashes'].sum():,} of the {len(labels):,} crashes."
    )
    for kind in KINDS:
        shares, seconds = table[f"{kind}_share"], table[f"{kind}_s"]
        if not seconds.sum():
            tell(f"No {kind} driving was judged.")
            continue
        tell(
            f"{kind.capitalize()}: {(shares > EXPECTED_SHARE).sum()} of {shares.count()} drivers "
            f"with judged seconds are over {EXPECTED_SHARE:.0%}; in all, "
            f"{float((shares * seconds).sum()) / float(seconds.sum()):.1%} of {seconds.sum():,} s."
        )
    if plots:
        from drivenorm.study.thresholds.plots import plot_validation

        plot_validation(plots, table)
    _print(table)


def outliers(
    inputs: options.Recordings,
    flags: options.Flags,
    rows: Annotated[
        int, Option(metavar="N", min=100, max=10**6, help="The sample's size.")
    ] = 20_000,
    plots: shared.Plots = None,
    seed: shared.Seed = 0,
) -> None:
    """Print what five generic outlier detectors make of speed and acceleration, as CSV."""
    from drivenorm.study.thresholds.checks import sample_of

    with needs_extra("study"):
        from drivenorm.study.thresholds.outliers import detect, table_of

    source = inputs.source(flags.settings())
    with _by_vehicle(source) as batches:
        sample = sample_of(batches, seed)
    detections = list(detect(sample, rows, seed))
    for each in detections:
        if each.threshold is None:
            tell(f"{each.algorithm} finds no threshold for {each.measure}.")
    if plots:
        from drivenorm.study.thresholds.plots import plot_outliers

        plot_outliers(plots, detections)
    _print(table_of(detections))


@contextlib.contextmanager
def _by_vehicle(source: "Source") -> Iterator[Iterator["Batch"]]:
    from drivenorm.bsm import MOTION_FIELDS
    from drivenorm.formats.files.sorting import in_order

    with in_order(source, MOTION_FIELDS, progress, "studying", by_vehicle=True) as batches:
        yield batches
    tell_faults(source)


def _print(table: "pl.DataFrame") -> None:
    import polars as pl

    from drivenorm.formats.tables.writer import to_csv

    sys.stdout.buffer.write(to_csv(table.with_columns(pl.col(pl.Float64).round_sig_figs(9))))
