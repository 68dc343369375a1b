"""Chooses the acute rule's constants, and cross-validates that choice over vehicles."""

import functools
import zlib
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.detection import vehicles
from benchmarks.fitting import ascend
from drivenorm.engine.anomaly import limits
from drivenorm.engine.anomaly.limits import Tuning
from drivenorm.engine.runner import Runner
from drivenorm.settings import Method
from drivenorm.state.database import scratch_state
from support.drives import flags
from support.scores import CLIPS, DATA, ROWS_PER_HOUR, SPMD, any_between, is_noisy_unit

GRID = {
    "braking": (4.0, 4.2, 4.4),
    "braking_jerk": (12.0, 13.0, 15.0),  # less would flag a firm 3 m/s² that is applied at once
    "lateral_jerk": (9.0, 10.0, 11.0, 12.0),
    "lengthwise_noise": (10.0, 14.0, 18.0, 22.0),
    "yaw_noise": (15.0, 25.0),  # more would hide swerves, which no clip shows by yaw rate alone
    "knock_turn": (2.0, 3.0, 5.0),
    "knock_shake": (0.5, 0.75, 1.0),
}
FOLDS, RESAMPLES = 5, 2000
# Each figure is a count over an exposure. Its weight says what one unit of it is worth.
FIGURES = {
    "events flagged": 1.0,
    "crashes flagged": 0.25,
    "alerts an hour before events": -0.015,
    "  at sensitivity 5": -0.0075,  # five times as many, so they steer the fit more surely
    "alerts an hour of SPMD": -0.02,
    "  on its noisy units": -0.005,
}


@functools.cache
def alerts(name, tuning, sensitivity=3):
    method = Method(sensitivity=sensitivity)
    with mock.patch.object(limits, "TUNING", tuning), scratch_state(method) as state:
        scan = Runner(method, state.history).scan(vehicles(name).values())
        events = [event for found in scan for event in found]
    sudden = [(f.vehicle, f.t) for f in flags(events, "raised") if f.kind != "sustained"]
    return pl.DataFrame(sudden, {"vehicle": str, "t": float}, orient="row")


@functools.cache
def tallies(tuning):
    """Each vehicle's fold, and its count and exposure for each figure."""
    labels, on_clips = pl.read_csv(DATA / "100car/events.csv"), alerts(CLIPS, tuning)
    caught = any_between(on_clips, labels["vehicle"], labels["start"] - 1, labels["end"] + 2)
    early, early_at_5 = (
        any_between(found, labels["vehicle"], labels["clip_start"], labels["start"] - 3)
        for found in (on_clips, alerts(CLIPS, tuning, sensitivity=5))
    )
    calm = ((labels["start"] - 3 - labels["clip_start"]).clip(0) / 3600).to_numpy()
    is_crash, rows = (labels["severity"] == "Crash").to_numpy(), {}
    for place, name in enumerate(labels["vehicle"]):
        row = rows.setdefault(name.partition("-")[0], np.zeros((len(FIGURES), 2)))  # car, driver
        row[:4] += [
            (caught[place], 1),
            (caught[place] & is_crash[place], is_crash[place]),
            (early[place], calm[place]),
            (early_at_5[place], calm[place]),
        ]
    for name, batch in vehicles(SPMD).items():
        row = rows[f"SPMD {name}"] = np.zeros((len(FIGURES), 2))
        row[4] = alerts(SPMD, tuning).filter(vehicle=name).height, len(batch) / ROWS_PER_HOUR
        row[5] = row[4] * is_noisy_unit(int(name))
    folds = np.array([zlib.crc32(name.encode()) % FOLDS for name in rows])
    return folds, np.array(list(rows.values()))


def figures(rows):
    counts, exposures = rows.sum(axis=-3).T
    return (counts / exposures).T


def fit(is_training):
    def worth(tuning):
        return figures(tallies(tuning)[1][is_training]) @ list(FIGURES.values())

    return ascend(Tuning, GRID, worth)


def run(folder):
    """the acute rule's constants, with out-of-fold figures and 95% intervals over vehicles"""
    if not DATA.is_dir():
        yield "skipped", "the public data sets are not in ../shared/data"
        return
    folds, in_sample = tallies(limits.TUNING)
    held_out = np.zeros_like(in_sample)
    for fold in range(FOLDS):
        tuning = fit(folds != fold)
        held_out[folds == fold] = tallies(tuning)[1][folds == fold]
        yield f"without fold {fold}", tuple(tuning)
    yield "on all vehicles", tuple(fit(folds >= 0))
    yield "shipped", tuple(limits.TUNING)
    draws = np.random.default_rng(0).integers(len(folds), size=(RESAMPLES, len(folds)))
    low, high = np.nanpercentile(figures(held_out[draws]), [2.5, 97.5], axis=0)
    for name, *values in zip(
        FIGURES, figures(held_out), low, high, figures(in_sample), strict=True
    ):
        yield name, "{:.3f} ({:.3f} to {:.3f}); shipped, in sample: {:.3f}".format(*values)
