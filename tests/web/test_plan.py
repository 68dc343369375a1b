import itertools
import json

import pytest

from drivenorm.mqtt.topics import Topics
from drivenorm.web.plan.agents import Agents
from drivenorm.web.plan.drawing import RADIUS, draw
from drivenorm.web.plan.traffic import Sighting, Traffic
from drivenorm_sim.driving import Drive, Pose
from drivenorm_sim.scenarios import beside
from support.drives import NOON
from support.stores import conflict


def test_vehicles_are_brought_to_one_moment_and_a_far_threat_is_still_drawn():
    traffic = Traffic()
    for name, north, count in [("car", 0, 10), ("follower", -62, 8), ("far", 130, 10)]:
        batch = Drive(31).cruise(2).batch(name, NOON, beside(Pose(), east=0, north=north))
        traffic.take(batch[:count], 100.0)
    assert [each.name for each in traffic.around("car", 80, set(), 100.0)] == ["car", "follower"]
    seen = traffic.around("car", 80, {"far"}, 100.05)
    assert [each.ahead for each in seen] == pytest.approx([0, -62, 130], abs=1.5)
    threat = draw(seen, 80)[1]
    assert (threat.role, threat.label, round(threat.y)) == ("threat", "far", -RADIUS)
    traffic.forget_quiet(102.0)
    assert (traffic.hosts, traffic.around("car", 80, set(), 102.0)) == ([], [])


def test_labels_in_a_jam_do_not_overprint():
    places = itertools.product((0, -3.5, 3.5), (0, -6, 6, 12))
    jam = [
        Sighting(f"car-{n:02}", x, y, 0, 4.5, 1.8, 0, "id" * (n == 11))
        for n, (x, y) in enumerate(places)
    ]
    labelled = [mark for mark in draw(jam, 80) if mark.label]
    assert labelled[0].role == "threat"
    assert len(labelled) > 2
    for a, b in itertools.combinations(labelled, 2):
        dx, dy = a.x + a.label_x - b.x - b.label_x, a.y + a.label_y - b.y - b.label_y
        assert abs(dx) >= 44 or abs(dy) >= 13


def test_a_fleets_warnings_end_with_its_own_agent_and_no_other():
    agents = Agents(Topics())
    agents.take("drivenorm/health/fleet", b'{"online": true}', 0)
    agents.take("drivenorm/health/van", b'{"online": true, "status": "normal"}', 0)
    agents.take("drivenorm/warnings/car", json.dumps(conflict("car", NOON, "raised")).encode(), 0)
    for stopped, left in ("van", 1), ("fleet", 0):
        agents.take(f"drivenorm/health/{stopped}", b'{"online": false}', 1)
        assert len(agents.warnings_of("car")) == left


@pytest.mark.parametrize(
    ("topic", "ending"), [("warnings", conflict("car", NOON)), ("health", {"online": False})]
)
def test_a_warning_is_open_until_it_clears_or_its_agent_stops(topic, ending):
    agents = Agents(Topics())
    agents.take("drivenorm/warnings/car", json.dumps(conflict("car", NOON, "raised")).encode(), 0)
    agents.take("drivenorm/health/car", b'{"online": true}', 60)
    assert agents.health_of("car", 61)
    assert not agents.health_of("van", 61)
    assert (len(agents.warnings_of("car")), agents.warnings_of("van")) == (1, [])
    agents.take(f"drivenorm/{topic}/car", json.dumps(ending).encode(), 62)
    assert agents.warnings_of("car") == []
