"""Scripted meetings of two vehicles: those that must be warned of, and those that must not."""

import math
from dataclasses import dataclass

import numpy as np

from drivenorm.bsm import Batch, Categorical
from drivenorm.events import Geometry
from drivenorm.physics import METRES_PER_DEGREE
from drivenorm_sim.driving import Drive, Pose, interleave

HOST, OTHER = "host", "other"
_CAR, _BUS = (4.6, 1.8), (12.0, 2.5)


@dataclass(frozen=True)
class Scenario:
    """The host heads north from the origin. The other starts `east` and `north` metres from it."""

    host: Drive
    other: Drive
    east: float
    north: float
    heading: float = 0.0
    above: float = 0.0
    sizes: tuple[tuple[float, float], tuple[float, float]] = (_CAR, _CAR)
    warns_of: Geometry | None = None
    accuracy: float = math.nan  # metres, as both units report it

    def batch(self, start: float, origin: Pose = Pose()) -> Batch:  # noqa: B008
        pose = beside(origin, self.east, self.north, self.heading)
        host, other = (
            self.host.batch(HOST, start, origin),
            self.other.batch(OTHER, start + 0.04, pose),
        )
        other.column("elev")[:] += self.above
        for batch, (length, width) in zip((host, other), self.sizes, strict=True):
            batch.column("length")[:], batch.column("width")[:] = length, width
            batch.column("accuracy")[:] = self.accuracy
        return interleave([host, other])


def beside(origin: Pose, east: float, north: float, heading: float = 0.0) -> Pose:
    across = METRES_PER_DEGREE * math.cos(math.radians(origin.lat))
    return Pose(origin.lat + north / METRES_PER_DEGREE, origin.lon + east / across, heading)


def scenarios() -> dict[str, Scenario]:
    def steady(speed: float, seconds: float = 8.0) -> Drive:
        return Drive(speed).cruise(seconds)

    def opposite_on_bend(radius: float, lead_in_s: float) -> Scenario:
        """Both keep their lanes on a right-hand bend of 4 s, with straight road on either side."""
        angle, outer, straight = 20 * 4 / radius, radius + 3.5, 20 * lead_in_s
        east = radius - outer * math.cos(angle) + straight * math.sin(angle)
        north = straight + outer * math.sin(angle) + straight * math.cos(angle)
        host = steady(20, lead_in_s).bend(radius, 4).cruise(lead_in_s)
        other = steady(20, lead_in_s).bend(-outer, 4 * outer / radius).cruise(lead_in_s)
        return Scenario(host, other, east, north, 180 + math.degrees(angle))

    pulling_in = steady(10, 3).swerve(1.3, 2).change_speed(0, 2.4).cruise(2)
    return {
        "crossing": Scenario(steady(14, 6), steady(14, 6), -84, 84, 90, warns_of="crossing"),
        "head-on": Scenario(
            steady(20, 6), steady(20, 6), 0.3, 244, 180, warns_of="head_on", accuracy=0.3
        ),
        "stopped in the lane": Scenario(steady(25, 6), steady(0, 6), 0.2, 155, warns_of="rear_end"),
        "braking leader": Scenario(
            steady(20, 6.5), steady(20, 3).change_speed(0, 7), 0, 25, warns_of="rear_end"
        ),
        "merging": Scenario(steady(15, 6), steady(15, 6), -63.6, 26.4, 45, warns_of="lane_change"),
        "overpass": Scenario(steady(14), steady(14), -84, 84, 90, above=6, accuracy=0.3),
        "oncoming": Scenario(steady(20), steady(20), -3.5, 200, 180),
        "oncoming on a bend": opposite_on_bend(200, 4),
        "oncoming on a tight bend": opposite_on_bend(120, 4),
        "parked beside the lane": Scenario(steady(14), steady(0), 2.8, 80),
        "clears the junction first": Scenario(steady(14), steady(14), -63, 84, 90),
        "following": Scenario(steady(20), steady(20), 0, 20),
        "slow leader, with poor fixes": Scenario(
            steady(30), steady(15), 0.3, 125, warns_of="rear_end", accuracy=1.5
        ),
        "stopped on a bend": Scenario(
            Drive(14).bend(100, 8), steady(0), 59.1, 91.2, 65.9, warns_of="rear_end"
        ),
        "crossing at a sharp angle": Scenario(
            steady(14), steady(14), -47.3, 213.5, 155, warns_of="head_on"
        ),
        "slow crossing": Scenario(steady(4), steady(4), -32, 32, 90, warns_of="crossing"),
        "stopped, half in the lane": Scenario(
            steady(25, 6), steady(0, 6), 1.0, 155, warns_of="rear_end"
        ),
        "drifts into the oncoming lane": Scenario(
            steady(17, 8),
            steady(17, 4.5).bend(-250, 1).cruise(2.5),
            -3.2,
            272,
            180,
            warns_of="head_on",
        ),
        "bus heads for a waiting car, then turns": Scenario(
            steady(5, 4).bend(12, 3.8).cruise(4), steady(0, 12), 0, 42, 180, sizes=(_BUS, _CAR)
        ),
        "bus stops 1 m behind another": Scenario(
            steady(10, 3).change_speed(0, 2).cruise(2), steady(0, 10), 0, 93, sizes=(_BUS, _BUS)
        ),
        "parked outside a bend": Scenario(steady(11, 4).bend(50, 4), steady(0), -0.8, 58, 16),
        "bus turns at a junction": Scenario(
            steady(5, 4).bend(12, 3.8).cruise(4), steady(0, 12), 16, 36.5, 270, sizes=(_BUS, _CAR)
        ),
        "bus turns left past a waiting car": Scenario(
            steady(5, 4).bend(-12, 3.8).cruise(4), steady(0, 12), -20, 28.5, 90, sizes=(_BUS, _CAR)
        ),
        "bus pulls in behind another": Scenario(
            pulling_in, steady(0, 18), 2.6, 125.5, sizes=(_BUS, _BUS)
        ),
    }


def as_received(batch: Batch, seed: int) -> Batch:
    """With noise on positions and headings, messages lost and late, no sizes, and changing ids."""
    random, count = np.random.default_rng(seed), len(batch)
    rows = np.flatnonzero(random.random(count) > 0.1)
    batch = batch[rows[np.argsort(rows + 5 * (random.random(len(rows)) < 0.05), kind="stable")]]
    north, east = random.normal(0, 0.3 / METRES_PER_DEGREE, (2, len(batch)))
    batch.column("lat")[:] += north
    batch.column("lon")[:] += east / np.cos(np.radians(batch.column("lat")))
    batch.column("heading")[:] = (batch.column("heading") + random.normal(0, 0.3, len(batch))) % 360
    batch.column("length")[batch.column("length") < 5] = np.nan
    epochs = ((batch.t - batch.t.min()) // 4.3).astype(int).tolist()
    ids = [f"{sender}-{epoch}" for sender, epoch in zip(batch.sender.tolist(), epochs, strict=True)]
    return Batch(batch.values, batch.sender, Categorical.of(ids))
