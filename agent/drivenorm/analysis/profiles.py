"""A vehicle's threshold table, as `profile show` presents it."""

import datetime
from dataclasses import dataclass

import numpy as np

from drivenorm.anomaly.days import Day, date_of, day_number
from drivenorm.anomaly.kpis import KPIS, SIGNS
from drivenorm.anomaly.table import deviations, merged, outlier_limits
from drivenorm.errors import UserError
from drivenorm.store.state import State


@dataclass(frozen=True)
class Threshold:
    bin: int
    kpi: str
    n: int
    mean: float
    std: float | None  # none for a single sample
    limit: float | None  # none where there are too few samples to judge by


@dataclass(frozen=True)
class ProfileView:
    vehicle: str
    days: list[datetime.date]
    table: list[Threshold]


def stored_days(state: State, vehicle: str) -> list[Day]:
    if days := state.history.days(vehicle):
        return days
    raise UserError(
        f"there is no profile of {vehicle!r}; 'drivenorm profile list' shows those there are"
    )


def window(state: State, vehicle: str) -> list[Day]:
    """The `n_d` days that end with that of the latest message."""
    days, method = stored_days(state, vehicle), state.method
    bookmark = state.history.bookmark(vehicle)
    last = day_number(bookmark.t, method.day_ends_at) if bookmark else days[-1].number
    last = max(last, days[0].number)  # an imported table may be newer than any message
    return [day for day in days if last - method.n_d < day.number <= last]


def view_profile(state: State, vehicle: str) -> ProfileView:
    days = window(state, vehicle)
    table = merged(day.table for day in days)
    spread, limits = deviations(table), outlier_limits(table, state.method.n_std) * SIGNS
    thresholds = [
        Threshold(
            bin=bin_,
            kpi=KPIS[kpi],
            n=int(table["n"][bin_, kpi]),
            mean=float(table["mean"][bin_, kpi] * SIGNS[kpi]),
            std=float(spread[bin_, kpi]) if table["n"][bin_, kpi] > 1 else None,
            limit=None if np.isnan(limits[bin_, kpi]) else float(limits[bin_, kpi]),
        )
        for bin_, kpi in np.argwhere(table["n"]).tolist()
    ]
    return ProfileView(vehicle, [date_of(day.number) for day in days], thresholds)
