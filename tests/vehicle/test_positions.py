import pytest

from support.drives import NOON
from support.processes import eventually
from support.rig import close_call


@pytest.mark.usefixtures("commit_first")
def test_events_that_waited_lose_their_position_once_sharing_is_off(rig):
    rig.link.cut()
    rig.start(share_position=True)
    rig.drive(close_call(NOON))
    eventually(lambda: {"flag", "conflict"} <= {w["type"] for w in rig.warnings() if "lat" in w})
    rig.catch_up()
    rig.kill()
    rig.link.mode = "up"
    rig.start()
    eventually(lambda: not rig.missing())
    assert not any({"lat", "lon", "heading"} & event.keys() for event in rig.events())
