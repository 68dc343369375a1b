import numpy as np
import pytest

from drivenorm.bsm import Batch, Categorical
from drivenorm_sim.driving import Pose, interleave
from drivenorm_sim.scenarios import HOST, OTHER, as_received, scenarios
from support.drives import DEFAULT, NOON, cut, running, write_csv
from support.meetings import conflicts
from support.processes import printed

PLACES = {
    "Ann Arbor": Pose(),
    "far north": Pose(82.5, -62.3),
    "180th meridian": Pose(-16.8, -179.9996),
}


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", scenarios())
def test_one_warning_where_one_is_due_and_none_elsewhere(name, place, seed):
    scenario = scenarios()[name]
    batch = scenario.batch(NOON, PLACES[place])
    found = conflicts(batch if seed is None else as_received(batch, seed))
    expected = [(state, scenario.warns_of) for state in ("raised", "cleared") if scenario.warns_of]
    assert [(event.state, event.geometry) for event in found] == expected
    if found:
        assert found[0].ttc > min(1.5, 0.95 + batch.column("speed")[0] / 12)  # time to stop short
        assert found[0].other == found[1].other


def test_ttc_and_drac_match_the_sums_for_a_stopped_vehicle():
    raised, _ = conflicts(scenarios()["stopped in the lane"].batch(NOON))
    gap = 155 - 4.6 - 25 * (raised.t - NOON + 0.1)
    assert raised.ttc == pytest.approx(gap / 25, abs=0.03)
    assert raised.drac == pytest.approx(25**2 / (2 * gap), abs=0.1)


def test_a_flagged_neighbour_is_warned_of_earlier_as_a_near_crash():
    batch = scenarios()["crossing"].batch(NOON)
    plain, flagged = conflicts(batch)[0], conflicts(batch, flagged=batch.id.tolist())[0]
    assert (plain.near_crash, flagged.near_crash) == (False, True)
    assert flagged.t < plain.t - 0.5


def test_the_hosts_echo_is_no_neighbour():
    host = scenarios()["braking leader"].other.batch(HOST, NOON)
    echo = Batch(host.values.copy(), Categorical.repeat("rx", len(host)), host.id)
    both = interleave([host, echo])
    late = np.argsort(both.t + 0.25 * (np.array(both.sender.tolist()) == "rx"), kind="stable")
    assert conflicts(both) == conflicts(both[late]) == []


def test_batching_and_silence_change_no_event():
    batch = scenarios()["crossing"].batch(NOON)
    assert conflicts(*cut(batch, range(1, len(batch), 3))) == conflicts(batch)
    with running(DEFAULT, host=HOST, conflicts=True) as (runner, _):
        assert runner.feed(batch, 0.0) + runner.tick(5.0) == conflicts(batch)


def test_scan_makes_every_vehicle_a_host_and_knows_who_is_abnormal(tmp_path):
    scenes = [
        scenarios()[name].batch(NOON + 900 * n)
        for n, name in enumerate(["braking leader", "crossing"])
    ]
    events = printed("scan", write_csv(tmp_path / "d.csv", *scenes), "--conflicts")
    ended = [
        (e["vehicle"], e["geometry"], e["near_crash"])
        for e in events
        if e["type"] == "conflict" and e["state"] == "cleared"
    ]
    assert sorted(ended) == [
        (v, *how) for v in (HOST, OTHER) for how in (("crossing", False), ("rear_end", True))
    ]
    for vehicle in (HOST, OTHER):
        times = [event["t"] for event in events if event["vehicle"] == vehicle]
        assert times == sorted(times)


@pytest.mark.parametrize(("name", "count"), [("crossing", 2), ("parked beside the lane", 0)])
def test_a_missing_heading_comes_from_the_positions(name, count):
    batch = scenarios()[name].batch(NOON)
    batch.column("heading")[:] = np.nan
    assert len(conflicts(batch)) == count
