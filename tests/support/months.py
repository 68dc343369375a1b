"""Drives a daemon through many days, each with strangers that it has never met."""

import psutil

from drivenorm.state.database import DATABASE
from drivenorm.state.recovery import COPY
from drivenorm_sim.driving import Drive, Pose, interleave
from support.drives import DAY, NOON
from support.rig import close_call


def live_through(rig, days, seconds, strangers):
    """Returns the bytes of the daemon's memory and of its folder at the end."""
    for day in days:
        start = NOON + day * DAY
        passing = [
            Drive(10, seed=day * 1000 + n)
            .cruise(0.3)
            .batch(f"d{day}n{n}", start + n / 10, Pose(lon=-83.739 + n * 1e-5))
            for n in range(strangers)
        ]
        rig.drive(interleave([close_call(start, seconds, day), *passing]))
        rig.catch_up()
    memory = psutil.Process(rig.daemon.pid).memory_info().rss
    # The last good copy's draft and journal come and go.
    files = [*rig.state.glob(f"{DATABASE}*"), rig.state / COPY]
    return memory, sum(path.stat().st_size for path in files)
