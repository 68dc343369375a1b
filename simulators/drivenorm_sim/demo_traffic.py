"""The demo's four simulated drivers, and what they do."""

import itertools
from collections.abc import Iterator

from drivenorm.bsm import Batch
from drivenorm_sim.driving import Drive, Habits, Pose, interleave
from drivenorm_sim.scenarios import beside

DRIVERS = {
    "sim-gentle": Habits(accelerating=1.1, braking=1.3, cornering=1.2, cruising=13),
    "sim-average": Habits(),
    "sim-brisk": Habits(accelerating=2.3, braking=2.6, cornering=2.6, cruising=18),
    "sim-erratic": Habits(),
}
ERRATIC, FOLLOWER = "sim-erratic", "sim-average"
_CRUISING = 15.0
_ROUND_S = 60


def traffic(start: float) -> Iterator[Batch]:
    """Endless traffic. Each minute, one driver swerves and stops hard, and the next brakes late."""
    for number in itertools.count():
        batches = []
        for place, (name, habits) in enumerate(DRIVERS.items()):
            drive = Drive(_CRUISING, seed=10**6 + len(DRIVERS) * number + place).cruise(3)
            pose = beside(Pose(), east=2000 * (place + 1), north=0)
            if name == ERRATIC:
                drive.swerve(6, 0.6).turn(-6, 0.6).turn(6, 0.6).cruise(1.5).change_speed(
                    2, 8
                ).cruise(3)
                pose = beside(Pose(), east=0, north=45)
            elif name == FOLLOWER:
                drive.cruise(4.8).change_speed(2, 3.8)
                pose = Pose()
            drive.change_speed(_CRUISING, habits.accelerating).cruise(_ROUND_S)
            batches.append(drive.batch(name, start, pose)[: _ROUND_S * 10])
        yield interleave(batches)
        start += _ROUND_S
