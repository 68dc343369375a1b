"""Scores of events on the public data sets, as the README and docs/results.md give them."""

from pathlib import Path

import numpy as np
import polars as pl

import drivenorm
from support.drives import DAY, NOON

DATA = Path(__file__).parents[3] / "shared" / "data"
ROWS_PER_HOUR = 36_000
SPMD, CLIPS = "spmd/BsmP1.csv.gz", "100car/clips.csv.gz"


def events_of(data, **options):
    """`data` is a frame, or the name of a public file."""
    source = DATA / data if isinstance(data, str) else data
    return drivenorm.scan(source, seconds=False, **options).events


def raised(events, **match):
    return events.filter(state="raised", **match)


def any_between(alerts, vehicles, first, last):
    """For each span of time, whether its vehicle had an alert in it."""
    times = {name: own["t"].to_numpy() for (name,), own in alerts.group_by("vehicle")}
    spans = zip(vehicles, first, last, strict=True)
    return np.array([any(a <= t <= b for t in times.get(v, ())) for v, a, b in spans])


def per_hour(alerts, events):
    return alerts.height * 3600 / events.filter(type="trip")["seconds"].sum()


def is_noisy_unit(spmd_id):
    """Their speed, acceleration and yaw rate seem to come from GNSS alone."""
    return spmd_id > 1000


def acute_scores(on_clips, on_spmd):
    labels = pl.read_csv(DATA / "100car/events.csv")
    alerts, ordinary = (
        raised(events, type="flag").filter(pl.col("kind") != "sustained")
        for events in (on_clips, on_spmd)
    )
    caught = any_between(alerts, labels["vehicle"], labels["start"] - 1, labels["end"] + 2)
    early = any_between(alerts, labels["vehicle"], labels["clip_start"], labels["start"] - 3)
    calm_hours = (labels["start"] - 3 - labels["clip_start"]).clip(0).sum() / 3600
    noisy = is_noisy_unit(pl.col("vehicle").cast(int))
    return {
        "events flagged": caught.mean(),
        "crashes flagged": caught[(labels["severity"] == "Crash").to_numpy()].mean(),
        "alerts an hour before events": early.sum() / calm_hours,
        "alerts an hour of SPMD": per_hour(ordinary, on_spmd),
        "alerts an hour of its noisy units": per_hour(
            ordinary.filter(noisy), on_spmd.filter(noisy)
        ),
    }


def impact_scores(on_impacts, on_clips, on_spmd):
    cases, labels = (pl.read_csv(DATA / f) for f in ("impacts/impacts.csv", "100car/events.csv"))
    pulses, clips, ordinary = (raised(e, kind="impact") for e in (on_impacts, on_clips, on_spmd))
    called = any_between(pulses, cases["vehicle"], cases["impact"] - 0.1, cases["impact"] + 1)
    hit = any_between(clips, labels["vehicle"], labels["clip_start"], labels["end"] + 10)
    is_crash = (labels["severity"] == "Crash").to_numpy()
    return {
        "crash pulses called an impact within 1 s": called.mean(),
        "100-Car's crashes called an impact": hit[is_crash].mean(),
        "its near-crashes called an impact": hit[~is_crash].mean(),
        "impacts in SPMD": ordinary.height,
    }


def long_histories():
    """The trips of each SPMD vehicle that has three hours or more."""
    columns = {0: "sender", 3: "t", 10: "speed", 11: "heading", 12: "ax", 15: "yaw"}
    rows = pl.read_csv(DATA / SPMD, has_header=False, infer_schema=False)
    rows = rows.select(pl.nth(i).cast(float).alias(name) for i, name in columns.items())
    rows = rows.filter(pl.len().over("sender") >= 3 * ROWS_PER_HOUR).with_columns(
        yaw=pl.when(pl.col("yaw").abs() < 300).then("yaw"),
        bias=pl.col("ax").median().over("sender"),
        trip=(pl.col("t").diff().abs() > 1e6).fill_null(False).cum_sum(),
    )
    return {int(name): own.partition_by("trip") for (name,), own in rows.group_by("sender")}


def hurried(trip, pace, day, name):
    """The same path driven `pace` times as fast, on a day of its own. The hurry is synthetic."""
    return trip[np.arange(0, len(trip) - 1, pace).round().astype(int)].select(
        "heading",
        sender=pl.lit(name),
        t=NOON + day * DAY + pl.int_range(pl.len()) / 10,
        speed=pl.col("speed") * pace,
        yaw=pl.col("yaw") * pace,
        ax=(pl.col("ax") - pl.col("bias")) * pace**2 + pl.col("bias"),
    )


def share_hurried(histories, pace, habit=1.0, **options):
    """The share of later trips that are flagged `sustained`, each after its earlier ones."""
    cases, starts = [], {}
    for vehicle, trips in sorted(histories.items()):
        for last in range(len(trips) // 2, len(trips)):
            name = f"{vehicle}-{last}"
            cases += [hurried(trips[day], habit, day, name) for day in range(last)]
            cases.append(hurried(trips[last], habit * pace, last, name))
            starts[name] = NOON + last * DAY
    alerts = raised(events_of(pl.concat(cases), **options), kind="sustained")
    return any_between(alerts, starts, starts.values(), [np.inf] * len(starts)).mean()
