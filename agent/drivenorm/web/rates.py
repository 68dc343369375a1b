"""Flags an hour, with their uncertainty."""

from collections import Counter
from dataclasses import dataclass

from drivenorm.scanning.intervals import Estimate, rate


@dataclass(frozen=True)
class Figures:
    """Of one driver, one vehicle or the fleet, from the ledger's totals."""

    name: str
    totals: Counter[str]
    least_hours: float

    @property
    def hours(self) -> float:
        return self.totals["seconds"] / 3600

    @property
    def counted(self) -> int:
        """A flag that was not the driver's fault, or was a sensor's, leaves the rate."""
        return self.totals["unreviewed"] + self.totals["confirmed"]

    @property
    def per_hour(self) -> Estimate | None:
        """Of the hours that were judged, since the others could raise no flag."""
        judged = self.totals["judged"] / 3600
        return rate(self.counted, judged) if judged and judged >= self.least_hours else None

    def share(self, amount: str) -> float:
        return self.totals[amount] / self.totals["seconds"] if self.totals["seconds"] else 0.0
