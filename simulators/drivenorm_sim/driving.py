"""Simulated drivers. A drive is a chain of manoeuvres, each a stretch of 10 Hz motion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from drivenorm.bsm import FIELDS, Batch, Categorical
from drivenorm.kernels.structs import Floats
from drivenorm.physics import METRES_PER_DEGREE

STEP_S = 0.1


@dataclass(frozen=True)
class Habits:
    """A driver's usual peaks in m/s², and usual cruising speed in m/s."""

    accelerating: float = 1.6
    braking: float = 1.9
    cornering: float = 1.8
    cruising: float = 15.0


@dataclass(frozen=True)
class Pose:
    lat: float = 42.28
    lon: float = -83.74
    heading: float = 0.0


class Drive:
    """Builds up a vehicle's motion. Each method adds a manoeuvre and returns the drive."""

    def __init__(self, speed: float = 0.0, seed: int = 0) -> None:
        self.speed = self._first_speed = speed
        self._random = np.random.default_rng(seed)
        self._ax: list[Floats] = []
        self._ay: list[Floats] = []
        self.seconds = 0.0

    def cruise(self, seconds: float) -> Self:
        still = np.zeros(round(seconds / STEP_S))
        return self._add(still, still)

    def change_speed(self, speed: float, peak: float) -> Self:
        ax = _pulse(2 * abs(speed - self.speed) / peak)
        return self._add(ax * (speed - self.speed) / (ax.sum() * STEP_S), 0 * ax)

    def turn(self, peak: float, seconds: float) -> Self:
        """To the right if `peak` is positive."""
        ay = peak * _pulse(seconds)
        return self._add(0 * ay, ay)

    def bend(self, radius: float, seconds: float) -> Self:
        """An arc, to the right if `radius` is positive."""
        ay = np.full(round(seconds / STEP_S), self.speed**2 / radius)
        return self._add(0 * ay, ay)

    def swerve(self, peak: float, seconds: float = 1.2) -> Self:
        return self.turn(peak, seconds).turn(-peak, seconds)

    def commute(self, habits: Habits, seconds: float) -> Self:
        """Ordinary town driving for at least this long: pull away, bends, slow down, a corner."""
        end, random = self.seconds + seconds, self._random

        def about(usual: float) -> float:
            return usual * random.uniform(0.7, 1.2)

        while self.seconds < end:
            self.change_speed(about(habits.cruising), about(habits.accelerating))
            for _ in range(random.integers(1, 4)):
                self.cruise(about(6)).turn(random.choice([-0.5, 0.5]) * about(habits.cornering), 6)
                self.change_speed(about(habits.cruising), about(habits.accelerating) / 2)
            if random.random() < 0.5:
                self.change_speed(0, about(habits.braking)).cruise(about(5))
            else:
                self.change_speed(about(6), about(habits.braking))
                self.turn(random.choice([-1, 1]) * about(habits.cornering), 6)
        return self

    def batch(self, sender: str, start: float, pose: Pose = Pose(), noise: float = 0.06) -> Batch:
        """The drive as an on-board unit sends it, with `noise` m/s² on the accelerometers."""
        ax, ay = np.concatenate(self._ax), np.concatenate(self._ay)
        speed = np.maximum(self._first_speed + np.cumsum(ax) * STEP_S, 0)
        yaw = np.degrees(ay / np.maximum(speed, 1))
        heading = pose.heading + np.cumsum(yaw) * STEP_S
        steps = speed * STEP_S / METRES_PER_DEGREE
        lat = pose.lat + np.cumsum(steps * np.cos(np.radians(heading)))
        lon = pose.lon + np.cumsum(steps * np.sin(np.radians(heading)) / np.cos(np.radians(lat)))

        def sensed(values: Floats, spread: float) -> Floats:
            return (values + self._random.normal(0, spread, len(values))).round(2)

        columns = {
            "t": (start + np.arange(len(ax)) * STEP_S).round(3),
            "speed": speed.round(2),
            "heading": heading.round(2) % 360,
            "ax": sensed(ax, noise),
            "ay": sensed(ay, noise),
            "yaw": sensed(yaw, 3 * noise),
            "lat": lat.round(7),
            "lon": ((lon + 180) % 360 - 180).round(7),
            "elev": 250.0,
            "length": 4.6,
            "width": 1.8,
        }
        values = np.column_stack(
            [np.broadcast_to(columns.get(f, math.nan), len(ax)) for f in FIELDS]
        )
        temporary_id = self._random.bytes(4).hex().upper()
        return Batch(
            values, Categorical.repeat(sender, len(ax)), Categorical.repeat(temporary_id, len(ax))
        )

    def _add(self, ax: Floats, ay: Floats) -> Self:
        self._ax.append(ax)
        self._ay.append(ay)
        self.speed += float(ax.sum()) * STEP_S
        self.seconds += len(ax) * STEP_S
        return self


def _pulse(seconds: float) -> Floats:
    """Rises smoothly from 0 to 1 and falls back. Its mean is a half."""
    steps = max(round(seconds / STEP_S), 2)
    return np.sin(np.pi * (np.arange(steps) + 0.5) / steps) ** 2


def interleave(batches: Sequence[Batch]) -> Batch:
    """Several vehicles' batches as one, in time order."""
    batch = Batch.concat(batches)
    return batch[np.argsort(batch.t, kind="stable")]
