"""A bounded, seeded sample of unbroken driving, with each row's accelerations and jerks."""

import heapq
import random
from collections.abc import Iterable

import numpy as np
import polars as pl

from drivenorm.bsm import Batch, Motion
from drivenorm.engine.anomaly.kpis import jerk, speed_bin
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
