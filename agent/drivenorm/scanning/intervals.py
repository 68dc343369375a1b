"""95% confidence intervals for shares and rates."""

import math
from typing import NamedTuple

_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share(hits: int, total: int) -> Estimate:
    """Wilson's interval."""
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return Estimate(hits / total, max(centre - margin, 0), min(centre + margin, 1))


def rate(count: int, hours: float) -> Estimate:
    """Byar's approximation to the exact Poisson interval."""

    def bound(n: int, z: float) -> float:
        return n and n * (1 - 1 / (9 * n) + z / (3 * math.sqrt(n))) ** 3 / hours

    return Estimate(count / hours, bound(count, -_Z), bound(count + 1, _Z))
