import itertools
import os
import sys

import polars as pl

from benchmarks import polars_paper
from benchmarks.detection import DATA
from benchmarks.timing import against, cost
from support.cluster import dask_cluster
from support.processes import COMMAND

COPIES = 40


def repeat_sample(path, copies):
    """The SPMD sample under new ids, each copy 7 s after the last."""
    rows = pl.read_csv(DATA / "spmd" / "BsmP1.csv.gz", has_header=False, infer_schema=False)
    with path.open("wb") as file:
        for copy in range(copies):
            renamed = rows.with_columns(pl.nth(0, 2).cast(pl.Int64) + 100_000 * copy)
            renamed = renamed.with_columns(pl.nth(3).cast(pl.Int64) + 7_000_000 * copy)
            renamed.write_csv(file, include_header=False)
    os.sync()  # or the first commit of a state would wait for this file
    return rows.height * copies


def run(folder):
    """scan of a BsmP1 file, as a whole process that writes its events and state"""
    if not DATA.is_dir():
        yield "skipped", "the public data sets are not in ../shared/data"
        return
    path, states = folder / "BsmP1.csv", (folder / f"state{n}" for n in itertools.count())

    def scan(*options, repeat=2):
        return cost(
            lambda: [*COMMAND, "scan", path, "--state", next(states), *options],
            folder / "events",
            repeat,
        )

    for copies in (COPIES // 10, COPIES):
        rows = f"{repeat_sample(path, copies) / 1e6:.0f} million rows"
        paper, default = scan("--preset", "paper"), scan()
        peer = cost([sys.executable, polars_paper.__file__, path], repeat=2)
        yield f"{rows}, --preset paper", against(paper.seconds, peer.seconds, "polars")
        yield "  memory", f"{paper.megabytes:.0f} MB against {peer.megabytes:.0f} MB"
        yield "  the default detector", f"{default.seconds:.2f} s, {default.megabytes:.0f} MB"
    with dask_cluster(folder) as (address, _):
        shared = scan("--cluster", address)
    yield "  --cluster, two workers", against(shared.seconds, default.seconds, "a local scan")
    together = scan("--conflicts", repeat=1)
    yield "  --conflicts", f"{together.seconds:.0f} s, {together.megabytes:.0f} MB"
