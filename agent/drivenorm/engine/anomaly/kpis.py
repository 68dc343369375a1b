"""The eight KPIs and the speed bins (the paper's Module 1).

A KPI is one sign of one measure. Tables and limits hold magnitudes; the sign is the KPI's.
"""

import math
from typing import get_args

import numpy as np

from drivenorm.kernels.jit import helper
from drivenorm.physics import MPH
from drivenorm.prior import Kpi

KPIS: tuple[Kpi, ...] = get_args(Kpi)
N_KPIS = len(KPIS)
KPI_WORDS = (
    *("accelerating", "braking", "turning right", "turning left"),
    *("forward jerk", "braking jerk", "rightward jerk", "leftward jerk"),
)
SIGNS = np.array([1.0, -1.0] * 4)
AX, AY, JX, JY = range(4)

N_BINS = 160  # the last also takes whatever is faster
MAX_STEP_S = 0.35  # two lost messages in a row; anything longer is a gap


@helper
def kpi_of(measure: int, value: float) -> int:
    return 2 * measure + (value < 0)


@helper
def speed_bin(speed: float) -> int:
    return min(int(speed / MPH), N_BINS - 1)


@helper
def jerk(acceleration: float, previous: float, step: float) -> float:
    return (acceleration - previous) / step if 0 < step <= MAX_STEP_S else math.nan
