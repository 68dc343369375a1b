"""What the cloud hears of a vehicle's stops and starts."""

import time

import pytest

from drivenorm.cloud.fleet import read_fleet
from drivenorm.cloud.store import queries
from drivenorm.cloud.store.database import open_store
from drivenorm_sim.driving import Drive
from support.drives import NOON
from support.processes import eventually


@pytest.mark.parametrize(("stands", "shown"), [(True, "parked"), (False, "lost")])
def test_a_store_knows_how_a_bus_was_left_when_its_power_went(rig, stands, shown):
    def in_store(read):
        with open_store(rig.state.with_name("store")) as db:
            return read(db)

    def go_on(standing, start):
        drive = Drive(0).cruise(3) if standing else Drive(0).change_speed(3, 1.5).cruise(1)
        rig.drive(drive.batch("car", start, noise=0))
        eventually(lambda: [d.health.standing for d in in_store(queries.daemons)] == [standing])
        return start + drive.seconds

    rig.start_store()
    rig.start()
    go_on(stands, go_on(not stands, NOON))
    rig.kill()
    eventually(lambda: in_store(lambda db: read_fleet(db, time.time()))[0].condition == shown)
