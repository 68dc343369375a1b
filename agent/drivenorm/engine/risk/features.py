"""The classifiers' features, computed from the speed and acceleration of a window or track."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from drivenorm.engine.risk.measures import RATE
from drivenorm.kernels.structs import Floats


class Scaling(BaseModel):
    """Maps each column's training range to 0 to 1. A constant column becomes 0."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(low=values.min(axis=0).tolist(), high=values.max(axis=0).tolist())

    def apply(self, values: Floats) -> Floats:
        spread = np.subtract(self.high, self.low)
        scaled: Floats = (values - self.low) / np.where(spread > 0, spread, np.inf)
        return scaled


COMPONENTS = 15
MIN_FRAMES = 2 * COMPONENTS

FeatureName = Literal["dft", "time"]


class FeatureSet(NamedTuple):
    size: int
    of: Callable[[Floats], Floats]  # from cases × (speed, acceleration) × frames, to cases × size


def _spectrum(series: Floats) -> Floats:
    """Eq. 13, divided by the length so that long and short tracks compare."""
    magnitudes: Floats = np.abs(np.fft.rfft(series, norm="forward")[:, :, :COMPONENTS])
    return magnitudes.reshape(len(series), 2 * COMPONENTS)


def _statistics(series: Floats) -> Floats:
    """Six time-domain statistics, as a baseline for the DFT features."""
    speed, ax = series[:, 0], series[:, 1]
    onset = ax[:, RATE // 2 :] - ax[:, : -RATE // 2]
    return np.column_stack(
        [speed.mean(1), speed.std(1), ax.min(1), ax.max(1), ax.std(1), np.abs(onset).max(1)]
    )


FEATURES: Mapping[FeatureName, FeatureSet] = {
    "dft": FeatureSet(2 * COMPONENTS, _spectrum),
    "time": FeatureSet(6, _statistics),
}
