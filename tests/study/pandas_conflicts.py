"""Each pair's least TTC and PET and greatest DRAC, as one would write them with pandas.

It takes synchronous BSMs at 10 Hz in the paper's columns, and a flat Earth. The tests check the
kernels against it, and the benchmark times it.
"""

import itertools
import sys

import numpy as np
import pandas as pd

HORIZON_S, LAGS, CELL_M = 10, 50, 8


def load(path):
    rows = pd.read_csv(path)
    lat = np.radians(rows.Latitude.mean())
    squash = 1 - 0.00669438 * np.sin(lat) ** 2
    east, north = 6_378_137 * np.cos(lat) / squash**0.5, 6_335_439.3 / squash**1.5
    columns = {
        "id": rows.DevID.astype(str).astype("category").cat.as_ordered(),
        "tick": (rows.EpochT * 10).round().astype(int),
        "x": np.radians(rows.Longitude - rows.Longitude.mean()) * east,
        "y": (np.radians(rows.Latitude) - lat) * north,
        "dx": np.sin(np.radians(rows.Heading)),
        "dy": np.cos(np.radians(rows.Heading)),
    }
    return pd.DataFrame(columns).assign(v=rows.Speed, hl=rows.Length / 2, hw=rows.Width / 2)


def contact(p, vx, vy):
    """When the rectangles first touch at a relative velocity, by separating axes."""
    enters, leaves = np.zeros(len(p)), np.full(len(p), np.inf)
    for ux, uy in ((p.dx_a, p.dy_a), (-p.dy_a, p.dx_a), (p.dx_b, p.dy_b), (-p.dy_b, p.dx_b)):
        extent = sum(
            hl * abs(dx * ux + dy * uy) + hw * abs(dx * uy - dy * ux)
            for hl, hw, dx, dy in (
                (p.hl_a, p.hw_a, p.dx_a, p.dy_a),
                (p.hl_b, p.hw_b, p.dx_b, p.dy_b),
            )
        )
        offset, drift = (p.x_b - p.x_a) * ux + (p.y_b - p.y_a) * uy, vx * ux + vy * uy
        one, other = (-extent - offset) / drift, (extent - offset) / drift
        enters = np.maximum(enters, np.minimum(one, other))
        leaves = np.minimum(leaves, np.maximum(one, other))
    return enters.where((enters <= leaves) & (enters <= HORIZON_S))


def courses(rows):
    p = rows.merge(rows, on="tick", suffixes=("_a", "_b")).query("id_a < id_b")
    vx, vy = p.v_b * p.dx_b - p.v_a * p.dx_a, p.v_b * p.dy_b - p.v_a * p.dy_a
    speed = np.hypot(vx, vy)
    near = np.hypot(p.x_b - p.x_a, p.y_b - p.y_a) < speed * HORIZON_S + 2 * (p.hl_a + p.hl_b)
    ttc = contact(p[near], vx[near], vy[near]).dropna()
    drac = (speed[ttc.index] / (2 * ttc)).clip(upper=50).where(ttc > 0)
    return p.loc[ttc.index, ["id_a", "id_b"]].assign(min_ttc=ttc, max_drac=drac)


def trails(rows):
    rows = rows.assign(i=rows.x // CELL_M, j=rows.y // CELL_M, k=rows.tick // LAGS)
    for i, j, k in itertools.product((-1, 0, 1), (-1, 0, 1), (0, 1)):
        moved = rows.assign(i=rows.i + i, j=rows.j + j, k=rows.k + k)
        p = moved.merge(rows, on=["i", "j", "k"], suffixes=("_a", "_b"))
        p = p[(p.id_a != p.id_b) & (p.tick_b - p.tick_a).between(0, LAGS)]
        p = p[contact(p, 0.0, 0.0) == 0]
        ordered = p.id_a < p.id_b
        a, b = p.id_a.where(ordered, p.id_b), p.id_b.where(ordered, p.id_a)
        yield pd.DataFrame({"id_a": a, "id_b": b, "pet": (p.tick_b - p.tick_a) / 10})


def conflicts(path):
    rows = load(path)
    minutes = (courses(part) for _, part in rows.groupby(rows.tick // 600))  # to fit in memory
    found = pd.concat([*minutes, *trails(rows)]).groupby(["id_a", "id_b"], observed=True)
    return found.agg({"min_ttc": "min", "max_drac": "max", "pet": "min"})


if __name__ == "__main__":
    conflicts(sys.argv[1]).to_csv(sys.stdout)
