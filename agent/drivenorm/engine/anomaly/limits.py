"""From a vehicle's stored days to the limits that it is judged by."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivenorm.engine.anomaly.kpis import KPIS, N_BINS, N_KPIS
from drivenorm.engine.anomaly.rules.sustained import POPULATION_RATE
from drivenorm.engine.anomaly.table import Cell, deviations, merged
from drivenorm.engine.anomaly.vehicle import Parameters
from drivenorm.engine.history import Day, History
from drivenorm.kernels.jit import kernel
from drivenorm.kernels.structs import Array, Floats, Records
from drivenorm.physics import MPH
from drivenorm.prior import Moments, shipped_prior
from drivenorm.settings import Method

MATURE_S = 1800.0  # of driving; by then the common speeds rest mostly on a driver's own samples
MIN_SAMPLES = 30  # in a cell, for the published rule to judge by it

_DEVIATIONS = np.array([4.0, 4.0, 4.0, 4.0, 12.0, 12.0, 12.0, 12.0])
_CAP = 1.25  # times the floor
_CLASS_SCALES = {"car": 1.0, "bus": 14 / 21, "truck": 14 / 21}
_FULL_STEERING_SPEED = 8.0  # m/s; below it, quick steering is how one parks

_USUAL_FLOOR, _USUAL_CAP, _USUAL_DEVIATIONS = 2.0, 3.5, 1.5
ACUTE_SCALES = {1: 1.3, 2: 1.12, 3: 1.0, 4: 0.9, 5: 0.8}

_DOUBT, _DOUBT_HALVED_S = 0.15, 300.0  # how much wider a new driver's usual limits are
_LEAST_RATE, _MOST_RATE = 0.002, 0.04

# What a prior is worth against one's own driving: in a bin, in briskness and in rate of excess.
_PRIOR_SAMPLES, _PRIOR_TOWN_SAMPLES, _PRIOR_S = 500.0, 6000.0, 600.0
_TOWN_BINS = 45
_BINS = np.arange(N_BINS)
_REACH = 3  # bins on either side that share their samples


class Tuning(NamedTuple):
    """The acute rule's fitted constants. `python3 run.py bench tuning` chooses them."""

    braking: float = 4.4  # these three are a car's floors, in m/s² and m/s³
    braking_jerk: float = 12.0
    lateral_jerk: float = 10.0
    lengthwise_noise: float = 18.0  # these two times the unit's mean jerk are limits too
    yaw_noise: float = 25.0
    knock_turn: float = 3.0  # the step in yaw rate that bears out a knock at speed
    knock_shake: float = 0.5  # the step in `ay` that does so at walking pace

    @property
    def floors(self) -> Floats:
        """By KPI. The others lie near the limit of grip, where the data cannot constrain them."""
        lateral = [self.lateral_jerk] * 2
        return np.array([6.5, self.braking, 8.0, 8.0, 22.0, self.braking_jerk, *lateral])


TUNING = Tuning()


class RollingDays(NamedTuple):
    own: list[Day]
    others: list[Day]  # the same vehicle under its other drivers


class Limits(NamedTuple):
    outlier: Floats  # by bin and KPI
    mature: bool
    usual: Floats | float = math.nan  # by bin and acceleration KPI; the rest is for sustained flags
    usual_rate: float = math.nan
    history_s: float = 0.0

    @property
    def everyday(self) -> Floats:
        """The edge of everyday driving: the usual limits, where the preset has them."""
        return self.outlier if isinstance(self.usual, float) else self.usual


class Spread(NamedTuple):
    """The first two moments, by bin and KPI."""

    mean: Floats
    mean_square: Floats

    def beyond(self, deviations: Floats | float) -> Floats:
        return self.mean + deviations * np.sqrt(np.maximum(self.mean_square - self.mean**2, 0))


def parameters_of(method: Method) -> Parameters:
    scale = ACUTE_SCALES[method.sensitivity]
    return Parameters.new(
        sensitivity=method.sensitivity,
        n_v=method.n_v,
        n_s=method.n_s,
        n_s_kpis=method.n_s_kpis,
        noise_multiples=(scale * TUNING.lengthwise_noise, scale * TUNING.yaw_noise),
        knock_turn=TUNING.knock_turn,
        knock_shake=TUNING.knock_shake,
    )


def rolling_days(
    history: History, vehicle: str, driver: str, last: int, count: int, least_s: float
) -> RollingDays:
    """The `count` calendar days up to `last`. With no driver's key, all of them are `own`.

    Older days are added while there is less driving than `least_s`, as after weeks parked.
    """
    first = last - count + 1
    days = history.days(vehicle, first, last)

    def is_own(day: Day) -> bool:
        return driver in ("", day.driver)

    driven = sum(day.moving_s for day in days if is_own(day))
    older = history.days(vehicle, -1, first - 1) if driven < least_s else []
    while older and driven < least_s:
        days.insert(0, older.pop())
        driven += days[0].moving_s * is_own(days[0])
    return RollingDays(list(filter(is_own, days)), [day for day in days if not is_own(day)])


def outlier_limits(table: Records, method: Method) -> Floats:
    """The magnitude beyond which a sample is an outlier (Module 3); NaN where a cell is thin."""
    limits = table["mean"] + method.n_std * deviations(table)
    return np.where(table["n"] >= MIN_SAMPLES, limits, np.nan)


def published_limits(window: RollingDays, method: Method) -> Limits:
    limits = outlier_limits(merged(day.table for day in window.own or window.others), method)
    return Limits(limits, mature=not np.isnan(limits).all())


def default_limits(window: RollingDays, method: Method) -> Limits:
    # Each of population, vehicle and driver is the prior of the next.
    prior = method.prior or shipped_prior()
    spread = _spread_of(tuple(prior.kpis[kpi] for kpi in KPIS))
    briskness, rate = prior.mean_square_ax, POPULATION_RATE
    prior_share = np.ones((N_BINS, len(KPIS)))
    for days in filter(None, (window.others, window.own)):
        table = merged(day.table for day in days)
        n, total, squares = smoothed_sums(table)
        spread = Spread(
            _posterior_mean(spread.mean, total, n), _posterior_mean(spread.mean_square, squares, n)
        )
        prior_share *= _PRIOR_SAMPLES / (n + _PRIOR_SAMPLES)
        samples, squares_ax = town_ax_squares(table)
        briskness = (squares_ax + _PRIOR_TOWN_SAMPLES * briskness) / (samples + _PRIOR_TOWN_SAMPLES)
        rate = (sum(day.excess for day in days) + _PRIOR_S * rate) / (_driven(days) + _PRIOR_S)

    scale = _CLASS_SCALES[method.vehicle_class]
    floors = scale * _floors_of(TUNING)
    # The shipped prior is of cars, and must not lift a heavy vehicle's limits to their caps.
    for_class = 1 if method.prior else 1 - (1 - scale) * prior_share
    limits = np.minimum(np.maximum(for_class * spread.beyond(_DEVIATIONS), floors), _CAP * floors)

    usual_floor = scale * _USUAL_FLOOR * (briskness / prior.mean_square_ax) ** 0.25
    usual = np.maximum(spread.beyond(_USUAL_DEVIATIONS)[:, :4], usual_floor)
    benefit_of_doubt = 1 + _DOUBT / (1 + _driven(window.own) / _DOUBT_HALVED_S)
    return Limits(
        limits * ACUTE_SCALES[method.sensitivity],
        mature=_driven(window.own) >= MATURE_S,
        usual=np.minimum(usual, scale * _USUAL_CAP) * benefit_of_doubt,
        usual_rate=min(max(rate, _LEAST_RATE), _MOST_RATE),
        history_s=_driven(window.own),
    )


def usual_of_prior(_: Records, method: Method) -> Floats:
    """The usual limits of a driver who is just like the prior."""
    return np.asarray(default_limits(RollingDays([], []), method).usual / (1 + _DOUBT))


def smoothed_sums(table: Records) -> Floats:
    """Count, sum and sum of squares, each bin with a share of the three on either side."""
    sums = np.zeros((3, N_BINS, len(KPIS)))
    _smooth(table, sums)
    return sums


@kernel
def _smooth(table: Array[Cell], sums: Array[float]) -> None:
    for source in range(N_BINS):
        for kpi in range(N_KPIS):
            cell = table[source, kpi]
            if not cell.n:
                continue
            for near in range(max(source - _REACH, 0), min(source + _REACH + 1, len(table))):
                share = 1 - abs(near - source) / (_REACH + 1)
                sums[0, near, kpi] += share * cell.n
                sums[1, near, kpi] += share * cell.n * cell.mean
                sums[2, near, kpi] += share * (cell.m2 + cell.n * cell.mean**2)


@functools.lru_cache(8)
def _spread_of(moments: tuple[Moments, ...]) -> Spread:
    mean = np.column_stack([np.take(each.mean, _BINS, mode="clip") for each in moments])
    std = np.column_stack([np.take(each.std, _BINS, mode="clip") for each in moments])
    return Spread(mean, mean**2 + std**2)


@functools.lru_cache(8)
def _floors_of(tuning: Tuning) -> Floats:
    floors = tuning.floors * np.ones((N_BINS, 1))
    floors[:, 6:] /= np.clip((_BINS[:, None] + 0.5) * MPH / _FULL_STEERING_SPEED, 0.25, 1)
    return floors


def town_ax_squares(table: Records) -> tuple[float, float]:
    """The count and the sum of squares of `ax` below 45 mph, which tell how brisk a driver is."""
    cells = table[:_TOWN_BINS, :2]
    return cells["n"].sum(), (cells["m2"] + cells["n"] * cells["mean"] ** 2).sum()


def _posterior_mean(prior: Floats, total: Floats, n: Floats) -> Floats:
    """The mean of `n` samples that sum to `total`, shrunk toward the prior."""
    return (total + _PRIOR_SAMPLES * prior) / (n + _PRIOR_SAMPLES)


def _driven(days: Sequence[Day]) -> float:
    return sum(day.moving_s for day in days)
