"""Where episodes began, and what each minute of a trip held."""

import numpy as np
import pytest

from drivenorm.engine.advice import problems_of
from drivenorm.engine.anomaly import checkpoint
from drivenorm.events import Conflict, Trip, to_json_lines
from drivenorm_sim.driving import Drive
from support.drives import DEFAULT, NOON, changed, emergency_stop, flags, judge, rows, running
from support.rig import close_call


def test_flags_and_conflicts_are_placed_where_they_began():
    batch = close_call(NOON)
    events = judge(batch, method=DEFAULT, host="car", conflicts=True)
    host = batch[np.array(batch.sender.tolist()) == "car"]
    episodes = [event for event in events if not isinstance(event, Trip)]
    assert flags(episodes)
    assert any(isinstance(event, Conflict) for event in episodes)
    for event in episodes:
        row = host[host.t <= event.start]
        assert (event.lat, event.lon) == pytest.approx(
            (row.column("lat")[-1], row.column("lon")[-1]), abs=1e-6
        )
        assert event.heading == pytest.approx(row.column("heading")[-1], abs=0.06)


def test_without_leave_no_position_is_told_or_saved(tmp_path):
    batch = close_call(NOON)
    with running(DEFAULT, tmp_path, host="car", conflicts=True, positions=False) as (runner, state):
        events = runner.feed(batch)
        (episode,) = checkpoint.unpack(state.history.checkpoint("car").record)["episodes"].values()
        events += runner.finish()
    assert episode["pose.lat"] == 0
    assert b"42.2" not in to_json_lines(events)
    assert b'"lat"' not in to_json_lines(events)


@pytest.mark.parametrize("value", [np.nan, 0.0])
def test_a_position_that_was_lost_is_not_reused(value):
    batch = emergency_stop(0)
    for name in ("lat", "lon"):
        batch.column(name)[30:] = value
    assert {flag.lat for flag in flags(judge(batch, method=DEFAULT))} == {None}


@pytest.mark.parametrize("allowed", [True, False])
def test_a_restart_keeps_the_minutes_and_the_place_if_it_is_still_allowed(tmp_path, allowed):
    batch = Drive(15).cruise(130).change_speed(0, 8).batch("car", NOON)
    with running(DEFAULT, tmp_path) as (runner, _):
        raised = flags(runner.feed(batch))[0]
        runner.save()
    with running(DEFAULT, tmp_path, positions=allowed) as (runner, _):
        runner.resume(0.0)
        cleared, trip = runner.finish()
    assert cleared.lat == (raised.lat if allowed else None)
    assert trip.minutes == judge(batch, method=DEFAULT)[-1].minutes


def test_minutes_show_a_stop_just_under_the_limit_and_leave_gaps_unknown():
    first = Drive(20).cruise(70).change_speed(5, 3).cruise(5).batch("car", NOON + 10)
    second = changed(Drive(8).cruise(20).batch("car", NOON + 185), ay=np.nan, yaw=np.nan)
    (trip,) = judge(first, second, method=DEFAULT)
    minutes = trip.minutes
    assert minutes.start == NOON
    assert minutes.speed == pytest.approx([20, 20, None, 8], abs=0.3)
    assert minutes.braking == pytest.approx([0, 3, None, 0], abs=0.4)
    assert 4 < minutes.braking_limit[1] < 6
    assert minutes.turning[2:] == [None, None]


def test_a_trip_of_over_a_day_has_its_last_day():
    t = NOON + np.arange(1500 * 60.0)
    (trip,) = judge(rows(t, speed=(t - NOON) // 60 / 10, ax=0.0))
    assert trip.minutes.start == NOON + 60 * 60
    assert trip.minutes.speed == pytest.approx(np.arange(60, 1500) / 10)


def test_a_slow_feed_without_a_position_names_both_causes():
    batch = changed(Drive(10).cruise(20).batch("car", NOON), lat=np.nan)[::10]
    with running(DEFAULT, host="car", conflicts=True) as (runner, _):
        runner.feed(batch, 10.0)
        causes = [problem.cause for problem in problems_of(runner.status("car", 10.0))]
    assert causes == ["low_rate", "no_position"]
