"""The checks behind the method: the KPIs' normality and correlations (Figures 3 and 5)."""

import heapq
import itertools
import random
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from drivenorm.bsm import Batch, Motion
from drivenorm.engine.anomaly.kpis import KPIS, jerk, speed_bin
from drivenorm.engine.anomaly.limits import MIN_SAMPLES
from drivenorm.errors import UserError
from drivenorm.kernels.jit import kernel
from drivenorm.kernels.structs import Array, Floats

QUANTITIES = ("ax", "ay", "jx", "jy")
MAX_ROWS = 2_000_000


def sample_of(batches: Iterable[Batch], seed: int) -> pl.DataFrame:
    """`vehicle`, `t`, `speed`, `bin` and QUANTITIES, of whole batches drawn until MAX_ROWS."""
    draw, rows = random.Random(seed), 0
    kept: list[tuple[float, int, Batch]] = []
    for order, batch in enumerate(batches):
        with_speed = batch[~np.isnan(batch.column("speed"))]
        heapq.heappush(kept, (draw.random(), order, with_speed))
        rows += len(with_speed)
        while rows > MAX_ROWS and len(kept) > 1:
            rows -= len(heapq.heappop(kept)[2])
    if not rows:
        raise UserError("no row has a speed, which the paper's speed bins need")
    return pl.concat(_frame(batch) for _, _, batch in sorted(kept, key=lambda k: k[1]) if batch)


def _frame(batch: Batch) -> pl.DataFrame:
    derived = np.full((3, len(batch)), np.nan)
    _derive(batch.motion, derived)
    given = {name: batch.column(name) for name in ("t", "speed", "ax", "ay")}
    frame = pl.DataFrame(
        given | dict(zip(("bin", "jx", "jy"), derived, strict=True)), nan_to_null=True
    )
    return frame.with_columns(vehicle=pl.lit(batch.sender.first))


@kernel
def _derive(rows: Array[Motion], derived: Floats) -> None:
    for row in range(len(rows)):
        now, before = rows[row], rows[max(row - 1, 0)]
        derived[0, row] = speed_bin(now.speed)
        derived[1, row] = jerk(now.ax, before.ax, now.t - before.t)
        derived[2, row] = jerk(now.ay, before.ay, now.t - before.t)


LAGS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 450, 600)  # tenths of a second
_TABLED_LAGS = (1, 10, 100)


@dataclass(frozen=True)
class Checks:
    deviations: dict[str, Floats]  # each KPI's z-scores, within each vehicle and speed bin
    autocorrelations: dict[str, list[float | None]]  # by quantity, at LAGS
    correlations: pl.DataFrame  # of the KPIs' largest values in each second

    def table(self) -> pl.DataFrame:
        def row(kpi: str, z: Floats) -> dict[str, str | float | None]:
            lagged = self.autocorrelations[kpi.partition("_")[0]]
            return {
                "kpi": kpi,
                "samples": len(z),
                "beyond_two_deviations": float((z > 2).mean()) if len(z) else None,
                **{
                    f"autocorrelation_{lag / 10:g}s": lagged[LAGS.index(lag)]
                    for lag in _TABLED_LAGS
                },
            }

        table = pl.DataFrame(list(itertools.starmap(row, self.deviations.items())))
        return table.hstack(self.correlations.select(pl.all().name.prefix("correlation_")))


def check(sample: pl.DataFrame) -> Checks:
    magnitudes = {
        kpi: pl.when(sign * pl.col(kpi.partition("_")[0]) > 0).then(
            pl.col(kpi.partition("_")[0]).abs()
        )
        for kpi, sign in zip(KPIS, itertools.cycle((1, -1)))
    }
    kpis = sample.select("vehicle", "t", "bin", **magnitudes)
    return Checks(
        {kpi: _deviations(kpis, kpi) for kpi in KPIS},
        {quantity: _autocorrelations(sample, quantity) for quantity in QUANTITIES},
        _correlations(kpis),
    )


def _deviations(kpis: pl.DataFrame, kpi: str) -> Floats:
    """Z-scores. Bins with too few samples or no spread (a stuck sensor) are left out."""
    values, cell = pl.col(kpi), ("vehicle", "bin")
    cells = kpis.drop_nulls(kpi).filter(
        (pl.len() >= MIN_SAMPLES).over(cell), (values.std() > 1e-9).over(cell)
    )
    return np.asarray(
        cells.select(((values - values.mean()) / values.std()).over(cell)).to_series()
    )


def _autocorrelations(sample: pl.DataFrame, quantity: str) -> list[float | None]:
    centred = pl.col(quantity) - pl.col(quantity).mean().over("vehicle")
    rows = sample.select("t", own=pl.col("vehicle").rle_id(), value=centred)

    def at(lag: int) -> pl.Expr:
        unbroken = ((pl.col("t").diff(lag) - lag / 10).abs() < 0.05) & (
            pl.col("own").diff(lag) == 0
        )
        return pl.corr("value", pl.when(unbroken).then(pl.col("value").shift(lag))).alias(str(lag))

    return list(rows.select(map(at, LAGS)).fill_nan(None).row(0))


def _correlations(kpis: pl.DataFrame) -> pl.DataFrame:
    """If a second's samples all have one sign, the KPI of the other sign counts as 0."""
    seconds = kpis.group_by("vehicle", pl.col("t").floor(), maintain_order=True).agg(pl.max(*KPIS))
    seconds = seconds.with_columns(
        pl.when(pl.any_horizontal(pl.col(f"^{kpi[:2]}_.*$").is_not_null())).then(
            pl.col(kpi).fill_null(0)
        )
        for kpi in KPIS
    )
    rows = (seconds.select(pl.corr(a, b).alias(b) for b in KPIS) for a in KPIS)
    return pl.concat(rows).fill_nan(None)
