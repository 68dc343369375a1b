"""Scores conflict warnings on the public data: in time to avoid a crash, or needless."""

import functools

import numpy as np
import polars as pl

from drivenorm.physics import METRES_PER_DEGREE
from support.scores import DATA, ROWS_PER_HOUR, raised

SETS = ("streets", "rear_end", "following", "arterials")
CRASHES = ("crossing", "pulling_out", "turning", "drifting", "rear_end")
HARMLESS, TRAFFIC = ("passing", "yielding"), ("following", "arterials")
REACTION_S, BRAKING, STEERING_S = 1.0, 6.0, 1.45
_PLACE_M = 300


@functools.cache
def rows_of(name, seed=0):
    """All but the streets have perfect positions, so each vehicle gets a steady error of 0.5 m."""
    rows = pl.read_csv(DATA / "conflicts" / f"{name}.csv.gz", infer_schema_length=None)
    if name == "streets":
        return rows
    _, codes = np.unique(rows["DevID"].to_numpy(), return_inverse=True)
    errors = np.random.default_rng(seed).normal(0, 0.5 / METRES_PER_DEGREE, (2, codes.max() + 1))
    north, east = errors[:, codes]
    east /= np.cos(np.radians(rows["Latitude"].to_numpy()))
    return rows.with_columns(pl.col("Latitude") + north, pl.col("Longitude") + east)


@functools.cache
def tracks_of(name):
    groups = rows_of(name).group_by("DevID", maintain_order=True)
    columns = "EpochT", "Speed", "Latitude", "Longitude"
    return {vehicle: rows.select(columns).to_numpy().T for (vehicle,), rows in groups}


def stops_short(track, warned, impact):
    t, speed = track[:2]
    ahead = speed[(warned <= t) & (t <= impact)]
    needed = len(ahead) and ahead[0] * REACTION_S + ahead[0] ** 2 / (2 * BRAKING)
    return len(ahead) > 0 and ahead[:-1].sum() / 10 >= needed


def stays_behind(follower, leader, warned):
    """The leader keeps its last speed from the moment of impact."""
    impact = follower[0, -1]
    t = np.arange(warned, impact + 8, 0.01)
    recorded, lead = (np.interp(t, *track[:2]) for track in (follower, leader))
    braked = np.interp(warned + REACTION_S, t, recorded) - BRAKING * (t - warned - REACTION_S)
    speed = np.where(t < warned + REACTION_S, recorded, braked.clip(0))
    gap = (recorded - lead)[t < impact].sum() / 100
    return (gap + np.cumsum(lead - speed) / 100).min() > 0


def warnings_in(events):
    return raised(events, type="conflict").select("vehicle", "t").rows()


def tally(warnings):
    """A row for each scene or vehicle: its `figure`, its `place`, a `count` and an `exposure`.

    `warnings` has, for each of SETS, the vehicle and the time of every raised warning.
    """
    first = {name: dict(reversed(warnings[name])) for name in SETS[:2]}
    streets, rows = tracks_of("streets"), []
    for scene, kind, impact in pl.read_csv(DATA / "conflicts/streets_scenes.csv").rows():
        warned = {
            v: first["streets"][v] for v in (f"A{scene}", f"B{scene}") if v in first["streets"]
        }
        if impact is None:
            count = bool(warned)
        elif kind == "drifting":
            count = any(impact - t >= STEERING_S for t in warned.values())
        else:
            count = any(stops_short(streets[v], t, impact) for v, t in warned.items())
        place = streets[f"A{scene}"][2:, -1] * METRES_PER_DEGREE // _PLACE_M
        rows.append((kind, str(place), count, 1))
    crashes = tracks_of("rear_end")
    for name in (name for name in crashes if name.startswith("F")):
        warned = first["rear_end"].get(name)
        in_time = bool(warned) and stays_behind(crashes[name], crashes[f"L{name[1:]}"], warned)
        rows.append(("rear_end", name, in_time, 1))
    for name in TRAFFIC:
        warned = [vehicle for vehicle, _ in warnings[name]]
        for vehicle, track in tracks_of(name).items():
            clip = f"{name} {track[0, 0] // 300}"
            rows.append((name, clip, warned.count(vehicle), track.shape[1] / ROWS_PER_HOUR))
    rows = [
        (figure, place, float(count), float(exposure)) for figure, place, count, exposure in rows
    ]
    return pl.DataFrame(rows, ["figure", "place", "count", "exposure"], orient="row")


def figures_of(tallied):
    sums = tallied.group_by("figure").agg(pl.sum("count") / pl.sum("exposure"))
    found = dict(sums.rows())
    return {name: found.get(name, np.nan) for name in (*CRASHES, *HARMLESS, *TRAFFIC)}
