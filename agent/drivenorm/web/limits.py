"""Each driver's limits by speed, and the population's, from a state."""

from typing import NamedTuple

import numpy as np

from drivenorm.engine.anomaly.limits import Window, norms_of, population_usual
from drivenorm.engine.anomaly.table import empty_table, merged, outlier_limits
from drivenorm.kernels.structs import Floats
from drivenorm.state.database import State

TITLES = ("Braking", "Accelerating", "Turning")
_TOP_MPH = 80


class Limits(NamedTuple):
    name: str
    samples: float
    by_speed: Floats  # by mph and title; NaN where it has not driven


def limits_in(state: State) -> tuple[list[Limits], Floats]:
    """Those of everyday driving: the ones behind sustained flags, or the paper's."""
    method, found, pooled = state.method, [], empty_table()
    for vehicle, _, _, drivers in state.history.holdings():
        days = state.history.days(vehicle)
        pooled = merged([pooled, *(day.table for day in days)])
        for driver in drivers or [""]:
            own = [day for day in days if day.driver == driver]
            norms = norms_of(Window(own, [day for day in days if day.driver != driver]), method)
            limits = _by_title(
                norms.limits if method.preset == "paper" else np.asarray(norms.usual)
            )
            samples = merged(day.table for day in own)["n"].sum(axis=1)
            limits[samples[:_TOP_MPH] == 0] = np.nan
            found.append(
                Limits(f"{driver} in {vehicle}" if driver else vehicle, samples.sum(), limits)
            )
    is_paper = method.preset == "paper"
    return found, _by_title(
        outlier_limits(pooled, method.n_std) if is_paper else population_usual(method)
    )


def _by_title(limits: Floats) -> Floats:
    return np.column_stack([limits[:, 1], limits[:, 0], np.fmax(limits[:, 2], limits[:, 3])])[
        :_TOP_MPH
    ]
