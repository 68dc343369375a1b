"""Judges SPMD's driving, and simulated hard stops, from their positions alone."""

import itertools

import numpy as np
import polars as pl
from scipy.signal import lfilter

import drivenorm
from drivenorm.formats.files.source import Source
from drivenorm.formats.tables.writer import to_frame
from drivenorm.physics import METRES_PER_DEGREE
from support.scores import DATA
from support.tracks import drive

STOPS = 40


def phone(random, count, rate):
    """3 m of drift over 30 s, 0.5 m of scatter, and every 2 minutes a 15 m shift that fades."""
    keep, shape = np.exp(-1 / rate / 30), (2, count)
    drift = lfilter([3 * np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=shape))
    shifts = random.normal(0, 15, shape) * (random.random(count) < 1 / rate / 120)
    return drift + random.normal(0, 0.5, shape) + lfilter([1], [1, -np.exp(-0.1 / rate)], shifts)


NOISES = {
    "none": lambda _, count, rate: np.zeros((2, count)),
    "phone": phone,
    "3 m of scatter": lambda random, count, _: random.normal(0, 3, (2, count)),
}


def judge(rows, rate, noise):
    """The vehicle of each flag, and the hours judged."""
    north, east = noise(np.random.default_rng(1), len(rows), rate) / METRES_PER_DEGREE
    lat, lon = rows["lat"], rows["lon"]
    moved = rows.select("sender", "t", lat=lat + north, lon=lon + east / lat.radians().cos())
    events = drivenorm.scan(moved, seconds=False).events.to_dicts()
    flagged = [event["vehicle"] for event in events if event.get("state") == "raised"]
    return flagged, sum(event.get("judged_s") or 0 for event in events) / 3600


def run(_):
    """Flags from positions alone."""
    real = pl.concat(map(to_frame, Source([DATA / "spmd/BsmP1.csv.gz"]).batches()))
    real = real.filter(pl.col("sender") != "-").unique(["sender", "t"]).sort("sender", "t")
    stop = pl.DataFrame(drive(10), ["t", "lat", "lon", "speed"], orient="row")
    for rate, (name, noise) in itertools.product((1, 10), NOISES.items()):
        step = 10 // rate
        flagged, hours = judge(real[::step], rate, noise)
        stops = [stop[n % step :: step].with_columns(sender=pl.lit(str(n))) for n in range(STOPS)]
        found = len(set(judge(pl.concat(stops), rate, noise)[0]))
        yield f"{rate} Hz, {name}", f"{len(flagged)} flags in {hours:.1f} h; {found}/{STOPS} stops"
