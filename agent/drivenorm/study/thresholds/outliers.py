"""The five generic outlier detectors of Table 2 and Figure 4, on speed and one acceleration."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyod.models.abod import ABOD
from pyod.models.cblof import CBLOF
from pyod.models.hbos import HBOS
from pyod.models.iforest import IForest
from pyod.models.knn import KNN

from drivenorm.engine.risk.features import Scaling
from drivenorm.errors import UserError
from drivenorm.kernels.structs import Floats, Mask

SHARE = 0.05
_MIN_ROWS = 100
DETECTORS: dict[str, Callable[[int], Any]] = {
    "ABOD": lambda seed: ABOD(SHARE),
    "CBLOF": lambda seed: CBLOF(contamination=SHARE, random_state=seed),
    "HBOS": lambda seed: HBOS(contamination=SHARE),
    "IF": lambda seed: IForest(contamination=SHARE, random_state=seed),
    "KNN": lambda seed: KNN(SHARE),
}


class Detection(NamedTuple):
    algorithm: str
    measure: str
    points: Floats  # speed and acceleration
    outliers: Mask
    threshold: float | None  # of the detector's own score; none if it failed


def detect(sample: pl.DataFrame, max_rows: int, seed: int) -> Iterator[Detection]:
    usable = {m: sample.select("speed", m).drop_nulls() for m in ("ax", "ay")}
    if not (usable := {m: rows for m, rows in usable.items() if rows.n_unique() >= _MIN_ROWS}):
        raise UserError(
            f"the detectors need {_MIN_ROWS} distinct rows with a speed and an acceleration"
        )
    for measure, rows in usable.items():
        points = rows.sample(min(max_rows, rows.height), seed=seed).to_numpy()
        for name, build in DETECTORS.items():
            yield Detection(
                name, measure, points, *_fit(build(seed), Scaling.of(points).apply(points))
            )


def table_of(detections: list[Detection]) -> pl.DataFrame:
    """A `mildest_outlier` near 0 shows that the detector sets no limit on acceleration."""
    rows = [
        {
            "algorithm": each.algorithm,
            "measure": each.measure,
            "instances": len(each.points),
            "outliers": int(each.outliers.sum()),
            "share": float(each.outliers.mean()),
            "threshold": each.threshold,
            "mildest_outlier": min(np.abs(each.points[each.outliers, 1]).tolist(), default=None),
        }
        for each in detections
    ]
    return pl.DataFrame(rows)


def _fit(detector: Any, scaled: Floats) -> tuple[Mask, float | None]:
    """ABOD finds no threshold if rows are equal, as at a standstill. It fails in the paper too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            detector.fit(scaled)
    except ValueError:  # CBLOF found no small cluster
        return np.zeros(len(scaled), bool), None
    threshold = float(detector.threshold_)
    return detector.labels_ == 1, threshold if np.isfinite(threshold) else None
