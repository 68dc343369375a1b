"""Derives a population prior from the tables of a fleet."""

import numpy as np

from drivenorm.engine.anomaly.kpis import KPIS
from drivenorm.engine.anomaly.limits import MATURE_S, Spread, neighbourly_sums, town_ax_squares
from drivenorm.engine.anomaly.table import empty_table, merged
from drivenorm.errors import UserError
from drivenorm.prior import Moments, Prior
from drivenorm.state.database import State

_MIN_SAMPLES = 300


def derive_prior(state: State, source: str, leave_out: frozenset[str] = frozenset()) -> Prior:
    """No vehicle weighs more than half an hour, or the busiest would be the population."""
    if state.method.preset == "paper":
        raise UserError("a prior needs a state of the default detector, whose KPIs are conditioned")
    population, driven = empty_table(), []
    for vehicle in sorted({holding.vehicle for holding in state.history.holdings()} - leave_out):
        days = state.history.days(vehicle)
        if seconds := sum(day.moving_s for day in days):
            table = merged(day.table for day in days)
            for extensive in ("n", "m2"):
                table[extensive] *= min(MATURE_S / seconds, 1)
            population = merged([population, table])
            driven.append(seconds)

    n, total, squares = neighbourly_sums(population)
    spread = Spread(total / np.maximum(n, 1), squares / np.maximum(n, 1))
    kpis = {}
    for place, kpi in enumerate(KPIS):
        known = np.flatnonzero(n[:, place] >= _MIN_SAMPLES)
        if not len(known):
            raise UserError(f"this state has too little driving for a prior: {kpi} lacks samples")
        mean, std = (
            np.interp(np.arange(known[-1] + 1), known, column[known, place]).round(3).tolist()
            for column in (spread.mean, spread.beyond(1) - spread.mean)
        )
        kpis[kpi] = Moments(mean=mean, std=std)
    samples, squares_ax = town_ax_squares(population)
    if not samples:
        raise UserError("this state has no driving below 45 mph, which a prior needs")
    return Prior(
        format=1,
        source=source,
        vehicles=len(driven),
        hours=round(sum(driven) / 3600, 1),
        mean_square_ax=round(squares_ax / samples, 4),
        kpis=kpis,
    )
