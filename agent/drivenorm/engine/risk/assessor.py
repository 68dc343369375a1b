"""Gives a model's verdict on each window of driving, as an event."""

from collections.abc import Callable

import numpy as np

from drivenorm import __version__
from drivenorm.bsm import Motion
from drivenorm.engine.risk.features import FEATURES
from drivenorm.engine.risk.model import DANGEROUS_ABOVE, Model
from drivenorm.engine.risk.windows import Window, WindowCutter
from drivenorm.events import SCHEMA, Risk, stable_id
from drivenorm.kernels.structs import Ints, Records


class Assessor:
    def __init__(
        self, model: Model, capacity: int, identify: Callable[[int], tuple[str, str]]
    ) -> None:
        assert model.window_frames
        self._model, self._identify = model, identify
        self._features = FEATURES[model.features]
        self._cutter = WindowCutter(model.window_frames, capacity)
        self._load_kernels()

    def _load_kernels(self) -> None:
        self.feed(np.empty(0, np.int32), Motion.zeros(0))
        self._model.scores(np.empty((0, self._features.size)))

    def feed(self, slots: Ints, rows: Records) -> list[Risk]:
        return [
            self._verdict(window, score)
            for windows, series in self._cutter.cut(slots, rows)
            for window, score in zip(
                windows,
                self._model.scores(self._features.of(series)).tolist(),
                strict=True,
            )
        ]

    def forget(self, slot: int) -> None:
        self._cutter.forget(slot)

    def _verdict(self, window: Window, score: float) -> Risk:
        (vehicle, driver), start = self._identify(int(window.slot)), float(window.start)
        return Risk(
            schema=SCHEMA,
            event_id=stable_id(vehicle, f"risk {self._model.name}", start),
            vehicle=vehicle,
            driver=driver or None,
            t=float(window.t),
            release=__version__,
            start=round(start, 3),
            score=score,
            dangerous=score > DANGEROUS_ABOVE,
            mor3=round(float(window.mor3), 4),
            model=self._model.name,
        )
