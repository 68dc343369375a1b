"""The classifiers' features, computed from the speed and acceleration of a window or track."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from drivenorm.engine.risk.measures import RATE
from drivenorm.kernels.structs import Floats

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
