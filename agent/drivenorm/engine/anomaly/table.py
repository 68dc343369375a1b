"""The threshold table: a mergeable summary for each speed bin and KPI (Module 2)."""

from collections.abc import Iterable

import numpy as np

from drivenorm.engine.anomaly.kpis import N_BINS, N_KPIS
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Floats, Records, Struct


class Cell(Struct):
    n: float
    mean: float
    m2: float  # sum of squared deviations from the mean


def empty_table() -> Records:
    return Cell.zeros((N_BINS, N_KPIS))


@helper
def add(cell: Cell, value: float) -> None:
    """Welford's update. It is exact for a constant, so a stuck sensor never passes its limit."""
    cell.n += 1
    delta = value - cell.mean
    cell.mean += delta / cell.n
    cell.m2 += delta * (value - cell.mean)


def merged(tables: Iterable[Records]) -> Records:
    """One table from many, which may stop at their last occupied bin."""
    total = empty_table()
    for table in tables:
        _merge(total.ravel(), table.ravel())
    return total


@kernel
def _merge(totals: Array[Cell], parts: Array[Cell]) -> None:
    """Chan, Golub and LeVeque's pairwise update."""
    for i in range(len(parts)):
        total, part = totals[i], parts[i]
        if part.n:
            share = part.n / (total.n + part.n)
            delta = part.mean - total.mean
            total.m2 += part.m2 + delta * delta * total.n * share
            total.mean += delta * share
            total.n += part.n


def deviations(table: Records) -> Floats:
    """Sample standard deviations; 0 for a cell with fewer than two samples."""
    variances: Floats = table["m2"] / np.maximum(table["n"] - 1, 1)
    return np.sqrt(variances)


def occupied(table: Records) -> Records:
    """The table up to its last bin that has a sample."""
    bins = np.flatnonzero(table["n"].any(axis=1))
    return table[: bins[-1] + 1 if len(bins) else 0]
