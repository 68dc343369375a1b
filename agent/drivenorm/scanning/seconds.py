"""Every second's KPIs and verdict, as a table."""

from typing import IO, Any

import numpy as np
import polars as pl

from drivenorm.engine.anomaly.kpis import KPIS, SIGNS
from drivenorm.formats.tables.writer import to_csv
from drivenorm.kernels.structs import Records


def seconds_frame(vehicles: list[str], seconds: Records) -> pl.DataFrame:
    """A KPI's column has the second's most extreme value of that sign, or null if it had none."""
    extremes = np.where(seconds["extremes"] > 0, seconds["extremes"] * SIGNS, np.nan)
    verdicts = pl.Series(["not_judged", "normal", "abnormal"])
    columns: dict[str, Any] = {
        "vehicle": pl.Series(vehicles, dtype=pl.String),
        "t": seconds["start"].astype(np.int64),
        "speed": seconds["speed"].copy(),
        **{kpi: extremes[:, place].round(4) for place, kpi in enumerate(KPIS)},
        "outliers": seconds["outliers"].copy(),
        "sensor_fault": seconds["fault"].copy(),
        "verdict": verdicts.gather(np.where(seconds["abnormal"], 2, seconds["judged"])),
    }
    return pl.DataFrame(columns, nan_to_null=True)


class SecondsWriter:
    """Writes seconds to a CSV file as they are finished."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._started = False

    def __call__(self, vehicles: list[str], seconds: Records) -> None:
        self._file.write(to_csv(seconds_frame(vehicles, seconds), header=not self._started))
        self._started = True
