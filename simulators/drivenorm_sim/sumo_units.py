"""Gives each of SUMO's vehicles a simulated on-board unit, which reports it in BSMs."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from drivenorm.bsm import FIELDS, Batch, Categorical
from drivenorm.names import MAX_NAME_LENGTH, is_name
from drivenorm.physics import METRES_PER_DEGREE
from drivenorm_sim.driving import STEP_S, Pose
from drivenorm_sim.sumo_scenario import SumoScenario
from drivenorm_sim.sumo_trace import FcdRecord, Step

ORIGIN = Pose()  # of a net that has no projection
ID_LIFE_S = 300
_WANDER_S = 30.0  # the correlation time of a receiver's error
_WHITE_SHARE = 0.1  # of the error's standard deviation
_BEST_ACCURACY = 0.05  # m, the least that J2735 can report: 0 would mean unavailable
_BATCH_ROWS = 500


class SimulatedBsm(NamedTuple):
    sender: str
    id: str
    values: list[float]  # of FIELDS


class GpsError:
    """The error along one axis: a slow Gauss-Markov wander, and a little white noise."""

    _CORRELATION = math.exp(-STEP_S / _WANDER_S)

    def __init__(self, metres: float, rng: random.Random) -> None:
        self._gauss = rng.gauss
        self._white = metres * _WHITE_SHARE
        spread = math.sqrt(metres**2 - self._white**2)
        self._wander = self._gauss(0, spread)
        self._drift = spread * math.sqrt(1 - self._CORRELATION**2)

    def step(self) -> float:
        self._wander = self._CORRELATION * self._wander + self._gauss(0, self._drift)
        return self._wander + self._gauss(0, self._white)


class OnBoardUnit:
    def __init__(self, vehicle: str, scenario: SumoScenario, noise: float, seed: int) -> None:
        self._sender = "".join(c if is_name(c) else "_" for c in vehicle[:MAX_NAME_LENGTH])
        self._scenario = scenario
        self._rng = random.Random(f"{seed} {vehicle}")
        self._east_error, self._north_error = (GpsError(noise, self._rng) for _ in "xy")
        self._accuracy = max(noise, _BEST_ACCURACY)
        self._id = self._new_id()
        # Units were switched on at different times, so they do not all change ids together.
        self._id_steps_left = self._rng.randint(1, round(ID_LIFE_S / STEP_S))
        self._angle = math.nan

    def report(self, t: float, record: FcdRecord) -> SimulatedBsm:
        size = self._scenario.size_of(record.vehicle_type)
        lat, lon = self._bumper(record)
        heading = record.angle + self._scenario.grid_north(lat, lon)
        east = self._east_error.step() - size.length / 2 * math.sin(math.radians(heading))
        north = self._north_error.step() - size.length / 2 * math.cos(math.radians(heading))
        lat, lon = _moved(lat, lon, east, north)
        yaw = math.remainder(record.angle - self._angle, 360) / STEP_S
        self._angle = record.angle
        fields = size._asdict() | {
            "t": round(t, 3),
            "lat": round(lat, 7),
            "lon": round(lon, 7),
            "elev": record.z,
            "speed": record.speed,
            "heading": round(heading, 3) % 360,
            "ax": record.acceleration,
            "ay": round(record.speed * math.radians(yaw), 3),
            "yaw": round(yaw, 3),
            "accuracy": self._accuracy,
        }
        return SimulatedBsm(
            self._sender, self._next_id(), [fields.get(f, math.nan) for f in FIELDS]
        )

    def _bumper(self, record: FcdRecord) -> tuple[float, float]:
        if self._scenario.is_on_earth:
            return record.y, record.x
        return _moved(ORIGIN.lat, ORIGIN.lon, record.x, record.y)

    def _next_id(self) -> str:
        if not self._id_steps_left:
            self._id, self._id_steps_left = self._new_id(), round(ID_LIFE_S / STEP_S)
        self._id_steps_left -= 1
        return self._id

    def _new_id(self) -> str:
        return self._rng.randbytes(4).hex().upper()


def broadcast(
    steps: Iterable[Step], scenario: SumoScenario, start: float, noise: float, seed: int
) -> Iterator[Batch]:
    """Every vehicle's BSMs in time order. `start` is the Unix time of SUMO's second 0."""

    def reports() -> Iterator[SimulatedBsm]:
        units: dict[str, OnBoardUnit] = {}
        for t, records in steps:
            units = {
                s.vehicle: units.get(s.vehicle) or OnBoardUnit(s.vehicle, scenario, noise, seed)
                for s in records
            }
            yield from (units[record.vehicle].report(start + t, record) for record in records)

    remaining = reports()
    while part := list(itertools.islice(remaining, _BATCH_ROWS)):
        senders, ids, values = zip(*part, strict=True)
        yield Batch(np.array(values), Categorical.of(senders), Categorical.of(ids))


def _moved(lat: float, lon: float, east: float, north: float) -> tuple[float, float]:
    eastward = east / (METRES_PER_DEGREE * math.cos(math.radians(lat)))
    return lat + north / METRES_PER_DEGREE, math.remainder(lon + eastward, 360)
