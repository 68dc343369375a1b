"""A vehicle's threshold table, as `profile show` presents it."""

import datetime
from dataclasses import dataclass

import numpy as np

from drivenorm.engine.anomaly.kpis import KPIS, SIGNS
from drivenorm.engine.anomaly.limits import norms_of, window_of
from drivenorm.engine.anomaly.table import deviations, merged
from drivenorm.engine.history import Day, date_of, day_number
from drivenorm.errors import UserError
from drivenorm.kernels.structs import Records
from drivenorm.state.database import State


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
    # NaN is the one value that differs from itself.
    lists = (np.where(c == c, c.astype(object), np.array(None)).tolist() for c in columns.values())
    return ProfileView(vehicle, days, list(map(Threshold, *lists)))


def table_columns(state: State, vehicle: str) -> dict[str, Records]:
    return _view(state, vehicle, "")[1]


def _view(
    state: State, vehicle: str, driver: str
) -> tuple[list[datetime.date], dict[str, Records]]:
    """The table over the window that ends with the day of the latest message."""
    stored, method = stored_days(state, vehicle, driver), state.method
    bookmark = state.history.bookmark(vehicle)
    last = day_number(bookmark.t, method.day_ends_at) if bookmark else stored[-1].number
    last = max(last, stored[0].number)  # an imported table may be newer than any message
    window = window_of(state.history, vehicle, driver, last, method)
    table = merged(day.table for day in window.own)
    norms, usual = norms_of(window, method), np.full(table.shape, np.nan)
    usual[:, :4] = norms.usual
    cells = bins, kpis = table["n"].nonzero()
    columns = {
        "bin": bins,
        "kpi": np.array(KPIS)[kpis],
        "n": table["n"][cells].astype(np.int64),
        "mean": (table["mean"] * SIGNS)[cells],
        "std": np.where(table["n"] > 1, deviations(table), np.nan)[cells],
        "limit": (norms.limits * SIGNS)[cells],
        "usual": (usual * SIGNS)[cells],
    }
    return sorted({date_of(day.number) for day in window.own}), columns
