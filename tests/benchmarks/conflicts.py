import timeit

import polars as pl

from benchmarks.detection import DATA, ROWS_PER_HOUR
from support.contacts import contacts, random_bodies
from support.processes import printed


def warnings(name):
    events = printed("scan", DATA / "conflicts" / name, "--conflicts")
    raised = [e for e in events if e["type"] == "conflict" and e["state"] == "raised"]
    return [event for event in raised if event["vehicle"].startswith("F")]


def followers(name):
    return pl.read_csv(DATA / "conflicts" / name).filter(pl.col("DevID").str.starts_with("F"))


def run(folder):
    """time to collision, and warnings on rear-end crashes and in dense traffic"""
    bodies = random_bodies(301, spread=150, bends=True)
    contacts(bodies)
    seconds = min(timeit.repeat(lambda: contacts(bodies), number=200, repeat=5)) / 200
    yield "300 pairs within 150 m, with bends and braking", f"{seconds * 1e3:.3f} ms"
    if not DATA.is_dir():
        yield "skipped", "the public data sets are not in ../shared/data"
        return
    impacts = dict(followers("rear_end.csv.gz").group_by("DevID").agg(pl.max("EpochT")).rows())
    early = {
        e["vehicle"] for e in warnings("rear_end.csv.gz") if impacts[e["vehicle"]] - e["t"] >= 1.95
    }
    yield "crashes warned of 2 s ahead", f"{len(early) / len(impacts):.1%} of {len(impacts)}"
    hours = followers("following.csv.gz").height / ROWS_PER_HOUR
    yield "warnings an hour of dense traffic", f"{len(warnings('following.csv.gz')) / hours:.1f}"
