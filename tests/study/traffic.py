"""Vehicles on straight lines, as BSMs in the paper's columns."""

import numpy as np
import polars as pl

START = 1_700_000_000
LAT, LON = 42.0, -83.0
NORTH_M, EAST_M = 111_073.3, 82_850.8  # in a degree there


def drive(name, x, y, heading, speed, seconds, start=0.0, step=0.1, **more):
    """A car of 4 m by 2 m, which is at `x` metres east and `y` north at `start`."""
    t = np.arange(round(seconds / step) + 1) * step
    columns = {
        "EpochT": (START + start + t).round(3),
        "Latitude": LAT + (y + speed * t * np.cos(np.radians(heading))) / NORTH_M,
        "Longitude": LON + (x + speed * t * np.sin(np.radians(heading))) / EAST_M,
    }
    fixed = {"DevID": name, "Speed": float(speed), "Heading": float(heading)}
    return pl.DataFrame(columns).with_columns(
        **{
            key: pl.lit(value)
            for key, value in (fixed | {"Length": 4.0, "Width": 2.0} | more).items()
        }
    )


def town(vehicles, seed=0):
    """A car a second, each for 20 s on one of four streets that cross. None gives way."""
    random = np.random.default_rng(seed)
    for number in range(vehicles):
        heading = random.integers(4) * 90 + 20 + random.normal(0, 1)
        sin, cos = np.sin(np.radians(heading)), np.cos(np.radians(heading))
        lane = random.choice([2, 5.6])
        x, y = lane * cos - 120 * sin, -lane * sin - 120 * cos
        yield drive(f"car{number}", x, y, heading, random.uniform(8, 16), 20, number)
