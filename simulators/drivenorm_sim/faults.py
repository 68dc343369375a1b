"""Sensor faults to inject into a simulated or recorded drive."""

from collections.abc import Callable

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.kernels.structs import Floats

Fault = Callable[[Floats], Floats | float]


def damaged(batch: Batch, field: str, fault: Fault, first_row: int = 0) -> Batch:
    copy = batch[np.arange(len(batch))]
    column = copy.column(field)[first_row:]
    column[:] = fault(column)
    return copy


def stuck(value: float) -> Fault:
    return lambda _: value


def scaled(gain: float, bias: float = 0.0) -> Fault:
    return lambda values: values * gain + bias


def spiky(value: float, every: int = 37, length: int = 1) -> Fault:
    return lambda values: np.where(np.arange(len(values)) % every >= every - length, value, values)


def noisy(spread: float) -> Fault:
    return lambda values: values + np.random.default_rng(0).normal(0, spread, len(values))


def stepped(rows: int = 10) -> Fault:
    return lambda values: values[np.arange(len(values)) // rows * rows]
