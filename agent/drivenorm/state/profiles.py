"""Reads a state's tables: one vehicle's as `profile show` gives it, or all as a prior."""

import datetime
from dataclasses import dataclass

import numpy as np

from drivenorm.engine.anomaly.kpis import KPIS, SIGNS
from drivenorm.engine.anomaly.limits import (
    MATURE_S,
    Spread,
    rolling_days,
    smoothed_sums,
    town_ax_squares,
)
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.anomaly.table import deviations, empty_table, merged
from drivenorm.engine.history import Day, date_of, day_number
from drivenorm.errors import UserError
from drivenorm.kernels.structs import Records
from drivenorm.prior import Moments, Prior
from drivenorm.state.database import State

_MIN_SAMPLES = 300  # in a bin, for a prior


@dataclass(frozen=True)
class Threshold:
    bin: int
    kpi: str
    n: int
    mean: float
    std: float | None  # none for a single sample
    limit: float | None  # none where there are too few samples to judge by
    usual: float | None  # the limit behind sustained flags, for the acceleration KPIs


@dataclass(frozen=True)
class ProfileView:
    vehicle: str
    days: list[datetime.date]
    table: list[Threshold]


def stored_days(state: State, vehicle: str, driver: str = "") -> list[Day]:
    if days := [day for day in state.history.days(vehicle) if driver in ("", day.driver)]:
        return days
    whose = f"{driver!r} in {vehicle!r}" if driver else repr(vehicle)
    raise UserError(
        f"there is no profile of {whose}; 'drivenorm profile list' shows those there are"
    )


def view_profile(state: State, vehicle: str, driver: str = "") -> ProfileView:
    days, columns = _view(state, vehicle, driver)
    # None in place of NaN, which is the one value that differs from itself.
    lists = (np.where(c == c, c.astype(object), np.array(None)).tolist() for c in columns.values())
    return ProfileView(vehicle, days, list(map(Threshold, *lists)))


def table_columns(state: State, vehicle: str, driver: str) -> dict[str, Records]:
    return _view(state, vehicle, driver)[1]


def _view(
    state: State, vehicle: str, driver: str
) -> tuple[list[datetime.date], dict[str, Records]]:
    """The table over the window that ends with the day of the latest message."""
    stored, method = stored_days(state, vehicle, driver), state.method
    checkpoint = state.history.checkpoint(vehicle)
    last = (
        day_number(checkpoint.t, method.day_ends_at)
        if checkpoint and checkpoint.t
        else stored[-1].number
    )
    last = max(last, stored[0].number)  # an imported table may be newer than any message
    preset = PRESETS[method.preset]
    window = rolling_days(state.history, vehicle, driver, last, method.n_d, preset.least_history_s)
    table = merged(day.table for day in window.own)
    limits, usual = preset.limits(window, method), np.full(table.shape, np.nan)
    usual[:, :4] = limits.usual
    cells = bins, kpis = table["n"].nonzero()
    columns = {
        "bin": bins,
        "kpi": np.array(KPIS)[kpis],
        "n": table["n"][cells].astype(np.int64),
        "mean": (table["mean"] * SIGNS)[cells],
        "std": np.where(table["n"] > 1, deviations(table), np.nan)[cells],
        "limit": (limits.outlier * SIGNS)[cells],
        "usual": (usual * SIGNS)[cells],
    }
    return sorted({date_of(day.number) for day in window.own}), columns


def derive_prior(state: State, source: str, leave_out: frozenset[str] = frozenset()) -> Prior:
    """Each vehicle's weight is capped at half an hour, so that busy ones do not dominate."""
    if not PRESETS[state.method.preset].uses_prior:
        raise UserError("a prior needs a state of the default detector, whose KPIs are conditioned")
    population, driven = empty_table(), []
    for vehicle in sorted({summary.vehicle for summary in state.history.summaries()} - leave_out):
        days = state.history.days(vehicle)
        if seconds := sum(day.moving_s for day in days):
            table = merged(day.table for day in days)
            for extensive in ("n", "m2"):
                table[extensive] *= min(MATURE_S / seconds, 1)
            population = merged([population, table])
            driven.append(seconds)

    n, total, squares = smoothed_sums(population)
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
