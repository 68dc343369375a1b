"""Conflicts with what real units send: odd clocks, shared ids, poor elevations and no gear."""

import numpy as np
import pytest

import drivenorm
from drivenorm.bsm import Batch, Categorical
from drivenorm_sim.driving import Drive, interleave
from drivenorm_sim.scenarios import OTHER, Scenario, scenarios
from support.drives import NOON, rows
from support.meetings import conflicts


def is_other(batch):
    return np.array(batch.sender.tolist()) == OTHER


def backing(heading, with_gear):
    """The other is 20 m ahead of a standing host, and travels on `heading`, tail first."""
    batch = Scenario(Drive(0).cruise(5), Drive(3).cruise(5), 0, 20, heading).batch(NOON)
    batch.column("heading")[is_other(batch)] = (heading + 180) % 360
    if with_gear:
        batch.column("reverse")[:] = is_other(batch)
    return batch


@pytest.mark.parametrize("with_gear", [True, False])
def test_a_car_is_warned_of_if_it_reverses_into_the_host_and_not_if_away(with_gear):
    assert [event.geometry for event in conflicts(backing(180, with_gear))] == ["rear_end"] * 2
    assert conflicts(backing(0, with_gear)) == []


@pytest.mark.parametrize("skew", [-60, -1.6, -0.5, 0.5, 5])
@pytest.mark.parametrize("name", ["crossing", "braking leader", "clears the junction first"])
def test_a_neighbours_clock_changes_no_warning(name, skew):
    batch = scenarios()[name].batch(NOON)
    expected = [event.start for event in conflicts(batch)]
    batch.t[is_other(batch)] += skew
    assert [event.start for event in conflicts(batch)] == pytest.approx(expected, abs=0.25)


def test_two_neighbours_with_one_id_are_two_vehicles():
    danger, harmless = (scenarios()[name].batch(NOON) for name in ("crossing", "oncoming"))
    values = np.vstack([danger.values, harmless.values[is_other(harmless)]])
    senders = np.array(danger.sender.tolist() + [OTHER] * is_other(harmless).sum())
    both = Batch(values, Categorical.of(senders.tolist()), Categorical.repeat("0000", len(values)))
    found = conflicts(both[np.argsort(both.t, kind="stable")])
    assert [event.t for event in found] == [event.t for event in conflicts(danger)]


def test_two_standing_neighbours_with_one_id_are_told_apart_a_lane_from_each_other():
    danger = scenarios()["stopped in the lane"].batch(NOON)
    beside = Scenario(Drive(0).cruise(6), Drive(0).cruise(6), 3.7, 155).batch(NOON + 0.03)
    both = interleave([danger, beside[is_other(beside)]])
    both = Batch(both.values, both.sender, Categorical.repeat("0000", len(both)))
    assert [event.t for event in conflicts(both)] == [event.t for event in conflicts(danger)]


def test_a_host_that_reverses_slowly_into_the_car_behind_is_warned():
    batch = Scenario(Drive(3).cruise(5), Drive(0).cruise(5), 0, 20, 180).batch(NOON)
    batch.column("heading")[:], batch.column("reverse")[:] = 180, ~is_other(batch)
    assert [event.geometry for event in conflicts(batch)] == ["rear_end"] * 2


def test_unrated_elevations_20_m_apart_hide_no_crash():
    batch = scenarios()["crossing"].batch(NOON)
    batch.column("elev")[is_other(batch)] += 20
    assert len(conflicts(batch)) == 2


def test_an_oncoming_car_that_holds_its_line_is_in_its_lane_unless_the_fixes_are_good():
    batch = scenarios()["head-on"].batch(NOON)
    batch.column("accuracy")[:] = 1.5
    assert conflicts(batch) == []


def test_a_collision_clears_as_high_with_the_others_path_in_the_hosts_frame():
    raised, cleared = conflicts(scenarios()["crossing"].batch(NOON))
    assert (raised.path, cleared.severity, cleared.pair) == (None, "high", raised.pair)
    path = cleared.path
    left = 6 - (raised.start - NOON) - np.array(path.offset_s)
    assert path.x == pytest.approx(14 * left, abs=2)
    assert path.y == pytest.approx(-14 * left, abs=2)
    assert path.speed + path.other_speed == pytest.approx([14] * 2 * len(left), abs=0.3)


def scanned(data, name):
    events = drivenorm.scan(data / "field" / name, conflicts=True, seconds=False).events
    return events.filter(type="conflict")


def test_opposite_left_turns_that_clear_raise_nothing(data):
    assert scanned(data, "opposite_left_turns.jsonl.gz").is_empty()


def test_a_crash_between_two_senders_of_one_id_is_warned_of(data):
    assert scanned(data, "crash_same_id.hex").height >= 2


def test_a_crowd_that_has_left_is_forgotten_and_those_present_are_not():
    danger = scenarios()["crossing"].batch(NOON)
    crowd = rows(np.full(1100, NOON + 4), lat=10 + np.arange(1100) / 100, lon=0.0, heading=0.0)
    crowd = Batch(crowd.values, Categorical.of([f"far{n}" for n in range(1100)]))
    later = scenarios()["oncoming"].batch(NOON + 100)
    first, rest = danger[danger.t < NOON + 4], danger[danger.t >= NOON + 4]
    found = conflicts(Batch.concat([first, crowd]), Batch.concat([rest, later]))
    assert found == conflicts(danger, later)
