"""Chooses the conflict rule's constants, and cross-validates that choice over places."""

import functools
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.fitting import ascend
from drivenorm.bsm import Batch
from drivenorm.engine.conflict import threat
from drivenorm.engine.conflict.threat import Tuning
from drivenorm.engine.conflict.watcher import Watcher
from drivenorm.formats.files.source import Source
from support import conflict_scores
from support.conflict_scores import CRASHES, SETS, figures_of, rows_of
from support.drives import cut
from support.scores import DATA

GRID = {
    "reaction_behind": (1.1, 1.2, 1.3),
    "reaction_across": (1.2, 1.3, 1.4),
    "lane": (1.7, 1.9, 2.1),
    "skew": (0.04, 0.06, 0.09),
    "margin_in_turns": (0.25, 0.5, 0.75),
    "swerve": (1.5, 2.0, 2.5),
    "drift": (1.5, 2.5, 3.5),
    "drift_m": (1.4, 1.8, 2.4),
}
FOLDS, ROWS = 5, 8192
SEEDS = range(3)  # of the position errors; one draw alone moves a figure by several points
# What one unit of each figure is worth.
WEIGHTS = {
    **dict.fromkeys(CRASHES, 1.0),
    "rear_end": 2.5,
    "passing": -8.0,
    "yielding": -4.0,
    "following": -0.04,
    "arterials": -0.015,
}


@functools.cache
def batch_of(name, seed):
    with tempfile.TemporaryDirectory() as folder:
        rows_of(name, seed).write_csv(path := Path(folder, "rows.csv"))
        batch = Batch.concat(list(Source([path]).batches()))
    return batch[np.argsort(batch.t, kind="stable")]


def warnings(batch):
    """Without the anomaly detector, whose flags would bring a few warnings forward."""
    names, found = batch.sender.names, []
    watcher, owners = Watcher(len(names)), {slot: (name, "") for slot, name in enumerate(names)}
    for part in cut(batch, range(ROWS, len(batch), ROWS)):
        found += watcher.feed(
            part, part.sender.codes, owners, np.zeros(len(part), bool), set(), 0.0
        )
    return [(event.vehicle, event.t) for event in found if event.state == "raised"]


@functools.cache
def tally(tuning):
    with mock.patch.object(threat, "TUNING", tuning):
        streets = {"streets": warnings(batch_of("streets", 0))}
        draws = [{name: warnings(batch_of(name, seed)) for name in SETS[1:]} for seed in SEEDS]
    rows = pl.concat(conflict_scores.tally(streets | found) for found in draws)
    return rows.with_columns(
        fold=pl.Series([zlib.crc32(p.encode()) % FOLDS for p in rows["place"]])
    )


def fit(held_out):
    def worth(tuning):
        found = figures_of(tally(tuning).filter(pl.col("fold") != held_out))
        return np.nansum([found[name] * weight for name, weight in WEIGHTS.items()])

    return ascend(Tuning, GRID, worth)


def run(folder):
    """warnings in time and needless ones, out of fold by place, with the constants of each fold"""
    if not DATA.is_dir():
        yield "skipped", "the public data sets are not in ../shared/data"
        return
    parts = []
    for fold in range(FOLDS):
        tuning = fit(fold)
        parts.append(tally(tuning).filter(fold=fold))
        yield f"without fold {fold}", tuple(tuning)
    yield "on all places", tuple(fit(-1))
    yield "shipped", tuple(threat.TUNING)
    in_sample = figures_of(tally(threat.TUNING))
    for name, value in figures_of(pl.concat(parts)).items():
        yield name, f"{value:.3f}; shipped, in sample: {in_sample[name]:.3f}"
