"""The peer of `scan --preset paper`: the table and rule 1 in idiomatic polars, and nothing more."""

import sys

import polars as pl

COLUMNS = {1: "vehicle", 4: "gentime", 11: "speed", 13: "ax", 14: "ay"}


def abnormal_seconds(path):
    step = pl.col("t").diff().over("vehicle")
    rows = (
        pl.scan_csv(path, has_header=False, infer_schema_length=10_000)
        .select(pl.nth(place - 1).alias(name) for place, name in COLUMNS.items())
        .with_columns(t=pl.col("gentime") / 1e6, bin=(pl.col("speed") / 0.44704).cast(pl.Int16))
        .with_columns(pl.when(pl.col(a).abs() <= 20).then(a) for a in ("ax", "ay"))
        .with_columns(
            pl.when(step.is_between(0, 0.35, "right"))
            .then(pl.col(a).diff().over("vehicle") / step)
            .alias(a.replace("a", "j"))
            for a in ("ax", "ay")
        )
    )
    kpis = {
        f"{measure}_{side}": pl.when(sign * pl.col(measure) > 0).then(pl.col(measure).abs())
        for measure in ("ax", "ay", "jx", "jy")
        for side, sign in (("pos", 1), ("neg", -1))
    }
    limits = rows.group_by("vehicle", "bin").agg(
        (kpi.mean() + 2 * kpi.std()).alias(name) for name, kpi in kpis.items()
    )
    return (
        rows.join(limits, on=["vehicle", "bin"])
        .group_by("vehicle", second=pl.col("t").floor())
        .agg((kpi > pl.col(name)).any().alias(name) for name, kpi in kpis.items())
        .filter(pl.sum_horizontal(*kpis) >= 3)
        .collect()
    )


if __name__ == "__main__":
    print(abnormal_seconds(sys.argv[1]).height)
