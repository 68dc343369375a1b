"""How well a labelling separates dangerous from normal driving (the paper's Eqs. 6 to 12)."""

import math

import numpy as np
from scipy.special import expit

from drivenorm.kernels.structs import Floats, Mask

HIGH = 0.5
LOW_BIN_EDGES = np.arange(1, 6) / 10


def detection_effect(scaled: Floats, dangerous: Mask) -> float:
    """Sums up to 3 for each measure; higher is better."""
    return sum(_effect(measure[~dangerous], measure[dangerous]) for measure in scaled.T)


def _effect(normal: Floats, dangerous: Floats) -> float:
    highest = float(normal.max(initial=0))
    ceiling = expit(1 / highest) if highest else 0.0
    return float(ceiling + expit(_occupied_low_bins(normal)) + expit(_high_to_low(dangerous)))


def _occupied_low_bins(values: Floats) -> int:
    return len(np.unique(np.digitize(values[values < HIGH], LOW_BIN_EDGES)))


def _high_to_low(values: Floats) -> float:
    high = int(np.count_nonzero(values >= HIGH))
    if not high:
        return 0.0
    low = len(values) - high
    return high / low if low else math.inf
