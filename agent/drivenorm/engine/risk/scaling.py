"""Min-max scaling, with the training bounds kept."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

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
