"""Scores the default detector on the public data sets in ../shared/data."""

import functools

import numpy as np
import polars as pl

from drivenorm.bsm import MOTION_FIELDS, Batch, Categorical
from drivenorm.clock import DAY_S
from drivenorm.engine.runner import Runner
from drivenorm.events import SEVERITIES
from drivenorm.formats.files.sorting import SortedRows
from drivenorm.formats.files.source import Source
from drivenorm.settings import Method
from drivenorm.state.database import scratch_state
from drivenorm.state.history import FrozenHistory
from drivenorm.state.profiles import derive_prior
from support.drives import NOON, PAPER, congested, cut, flags, in_bursts, in_whole_seconds
from support.scores import DATA, ROWS_PER_HOUR

POOR_FEEDS = {
    "whole seconds": in_whole_seconds,
    "bursts": in_bursts,
    "one message in three": lambda batch: batch[::3],
    "dense traffic": congested,
    "one message in ten": lambda batch: batch[::10],
}


@functools.cache
def vehicles(name):
    """Each vehicle's rows in a file."""
    found = {}
    with SortedRows(by_vehicle=True) as rows:
        rows.extend(Source([DATA / name]).batches(fields=MOTION_FIELDS))
        for batch in rows:
            found.setdefault(batch.sender.tolist()[0], []).append(batch.values)
    return {name: named(np.concatenate(parts), name) for name, parts in found.items()}


def named(values, name):
    return Batch(values, Categorical.repeat(name, len(values)))


def spmd():
    return vehicles("spmd/BsmP1.csv.gz")


@functools.cache
def priors():
    """For each SPMD vehicle, a prior derived without it."""
    with scratch_state(Method()) as state:
        list(Runner(Method(), state.history).scan(spmd().values()))
        return {name: derive_prior(state, "", frozenset({name})) for name in spmd()}


def cleared(batch, method, personal=True):
    """The finished flags of one vehicle. Without `personal`, it never gets a table of its own."""
    method = method.model_copy(update={"prior": priors().get(batch.sender.names[0])})
    with scratch_state(method) as state:
        runner = Runner(method, state.history if personal else FrozenHistory(state.db))
        return flags([event for events in runner.scan([batch]) for event in events], "cleared")


def acute(method, personal=True, feed=lambda batch: batch):
    """By least severity: recall, crash recall, and alerts an hour before events and in SPMD."""
    labels = pl.read_csv(DATA / "100car/events.csv")
    clips = vehicles("100car/clips.csv.gz")
    on_clips = {name: cleared(feed(batch), method, personal) for name, batch in clips.items()}
    ordinary = [f for batch in spmd().values() for f in cleared(feed(batch), method, personal)]
    calm_hours = (labels["start"] - 3 - labels["clip_start"]).clip(0).sum() / 3600
    hours = sum(map(len, spmd().values())) / ROWS_PER_HOUR
    for rank in range(len(SEVERITIES) if method.preset == "default" else 1):

        def counts(flag, rank=rank):
            return flag.kind != "sustained" and flag.severity in (None, *SEVERITIES[rank:])

        def any_between(first, last):
            spans = zip(labels["vehicle"], first, last, strict=True)
            return np.array(
                [any(counts(f) and a <= f.start <= b for f in on_clips[v]) for v, a, b in spans]
            )

        caught = any_between(labels["start"] - 1, labels["end"] + 2)
        early = any_between(labels["clip_start"], labels["start"] - 3).sum() / calm_hours
        crashes = caught[(labels["severity"] == "Crash").to_numpy()]
        yield caught.mean(), crashes.mean(), early, sum(map(counts, ordinary)) / hours


def hurried(trip, pace, bias, day):
    """The same path driven `pace` times as fast, on a day of its own. The hurry is synthetic."""
    fast = trip[np.arange(0, len(trip) - 1, pace).round().astype(int)]
    fast.t[:] = NOON + day * DAY_S + np.arange(len(fast)) / 10
    fast.column("speed")[:] *= pace
    fast.column("yaw")[:] *= pace
    fast.column("ax")[:] = (fast.column("ax") - bias) * pace**2 + bias
    fast.column("ay")[:] = np.nan
    return fast


def share_flagged(method, pace, personal=True, habit=1.0):
    """Of the later trips of the vehicles with three hours or more, after their earlier ones."""
    caught = []
    for name, rows in spmd().items():
        if len(rows) >= 3 * ROWS_PER_HOUR:
            trips = cut(rows, (np.flatnonzero(np.diff(rows.t) > 1) + 1).tolist())
            bias = np.nanmedian(rows.column("ax"))
            history = [hurried(trip, habit, bias, day).values for day, trip in enumerate(trips)]
            for day in range(len(trips) // 2, len(trips)):
                last = hurried(trips[day], habit * pace, bias, day)
                case = named(np.concatenate([*history[:day], last.values]), name)
                found = cleared(case, method, personal)
                caught.append(any(f.kind == "sustained" and f.start >= last.t[0] for f in found))
    return np.mean(caught)


def sustained(method, personal=True):
    found = [
        f for b in spmd().values() for f in cleared(b, method, personal) if f.kind == "sustained"
    ]
    hours = sum(map(len, spmd().values())) / ROWS_PER_HOUR
    shares = ", ".join(f"{share_flagged(method, pace, personal):.0%}" for pace in (1, 1.15, 1.25))
    return (
        f"{shares} at {len(found) / hours:.2f}/h ({sum(f.severity == 'high' for f in found)} high)"
    )


def run(folder):
    """recall, crash recall, alerts before events and in SPMD; trips at +0%, +15% and +25%"""
    if not DATA.is_dir():
        yield "skipped", "the public data sets are not in ../shared/data"
        return
    row = "{:.1%}, {:.0%} at {:.1f}/h and {:.2f}/h".format
    for severity, figures in zip(SEVERITIES, acute(Method()), strict=True):
        yield f"acute, at least {severity}", row(*figures)
    yield "acute, prior only", row(*next(acute(Method(), personal=False)))
    yield "the published rule", row(*next(acute(PAPER)))
    for name, feed in POOR_FEEDS.items():
        yield name, row(*next(acute(Method(), feed=feed)))
    for sensitivity in range(1, 6):
        yield (
            f"sensitivity {sensitivity}, acute",
            row(*next(acute(Method(sensitivity=sensitivity)))),
        )
        yield f"sensitivity {sensitivity}, sustained", sustained(Method(sensitivity=sensitivity))
    yield "sustained, prior only", sustained(Method(), personal=False)
    for who, habit, pace in (
        ("gentle driver, 15% faster", 0.87, 1.15),
        ("brisk driver, as ever", 1.15, 1),
    ):
        own, pooled = (share_flagged(Method(), pace, personal, habit) for personal in (True, False))
        yield f"sustained, {who}", f"{own:.0%} with a personal table, {pooled:.0%} without"
