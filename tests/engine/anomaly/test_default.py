import re

import numpy as np
import pytest

from drivenorm import __version__
from drivenorm.engine.anomaly.trace import MAX_POINTS
from drivenorm.events import Escalation, Flag, Status, Trip, to_json
from drivenorm.settings import Method
from drivenorm.state.profiles import derive_prior, view_profile
from drivenorm_sim.driving import Drive, Habits
from drivenorm_sim.faults import damaged, stuck
from support import reference, scores
from support.drives import (
    DAY,
    DEFAULT,
    NOON,
    commute,
    emergency_stop,
    feed,
    flags,
    judge,
    rows,
    running,
    ticks,
)

BRISK = Habits(accelerating=3.0, braking=3.2, cornering=3.0)


def braking(peak, day=0):
    return Drive(15).cruise(15).change_speed(0, peak).cruise(6).batch("car", NOON + day * DAY)


def kinds(events):
    return [flag.kind for flag in flags(events, "raised")]


def month(habits=None, first=0, days=8):
    return [commute(day, 900, habits=habits) for day in range(first, first + days)]


def test_ordinary_driving_raises_nothing():
    assert flags(judge(*month(), method=DEFAULT)) == []


def test_a_new_vehicle_is_covered_from_its_first_seconds_and_says_that_it_is_learning():
    with running(DEFAULT) as (runner, _):
        runner.feed(commute(0))
        status = runner.status("car", 0.0)
        assert status.status == Status.LEARNING
        assert 0.2 < status.progress < 0.4
    raised, cleared = flags(
        judge(Drive(15).cruise(1).change_speed(0, 8).batch("car", NOON), method=DEFAULT)
    )
    assert (raised.kind, raised.learning, raised.sensitivity, raised.release) == (
        "acute",
        True,
        3,
        __version__,
    )
    assert cleared.reasons[0].text.startswith("Hard stop from 3")


def test_a_table_of_its_own_ends_the_learning():
    with running(DEFAULT) as (runner, _):
        trips = [event for drive in month(days=5) for event in runner.feed(drive)]
        assert runner.status("car", 0.0).status == Status.NORMAL
    assert [trip.learning_s == trip.seconds for trip in trips] == [True, True, True, False]


def test_acute_flags_equal_the_plain_reference():
    drive = Drive(20)
    for peak in np.arange(3.0, 7, 0.5):
        drive.cruise(8).change_speed(10, peak).cruise(8).change_speed(20, 1.5).cruise(8).swerve(
            peak - 1
        )
    batch = drive.cruise(5).batch("car", NOON)
    expected = reference.acute_flags(batch.t, batch.column("ax"), batch.column("ay"))
    found = [
        flag.t for flag in flags(judge(batch, method=DEFAULT), "raised") if flag.kind == "acute"
    ]
    assert 6 < len(expected) < 16
    assert found == pytest.approx(expected, abs=0.25)  # the reference removes no bias


@pytest.mark.parametrize(
    ("peak", "severities"), [(3.5, []), (5, ["low"]), (7, ["medium"]), (9.5, ["high"])]
)
def test_severity_rises_with_harshness(peak, severities):
    assert [
        flag.severity for flag in flags(judge(braking(peak), method=DEFAULT), "cleared")
    ] == severities


@pytest.mark.parametrize(
    ("settings", "peak", "expected"),
    [
        ({"sensitivity": 5}, 3.8, ["acute"]),
        ({"sensitivity": 1}, 5, []),
        ({"vehicle_class": "bus"}, 3.5, ["acute"]),
    ],
)
def test_sensitivity_and_class_move_the_limits(settings, peak, expected):
    assert kinds(judge(braking(peak), method=Method(**settings))) == expected


def test_the_same_stop_is_unusual_for_one_driver_and_not_for_another():
    def flagged(habits, peak):
        return any(
            f.t > NOON + 8 * DAY
            for f in flags(judge(*month(habits), braking(peak, 8), method=DEFAULT))
        )

    assert flagged(Habits(), 4.7)
    assert not flagged(BRISK, 4.7)
    assert flagged(BRISK, 6)


def test_a_clear_carries_a_trace_from_ten_seconds_before():
    raised, cleared = flags(judge(braking(8), method=DEFAULT))
    trace = cleared.trace
    assert raised.trace is None
    assert trace.offset_s[0] == -10
    assert min(trace.ax) == pytest.approx(-8, abs=0.4)
    assert len(trace.speed) == len(trace.ay) == len(trace.limits["ax_neg"]) == len(trace.offset_s)


def test_minutes_of_hurry_raise_a_sustained_flag_with_a_bounded_trace():
    raised, cleared = flags(judge(*month(), commute(8, 1800, habits=BRISK), method=DEFAULT))
    assert (raised.kind, raised.learning, cleared.severity) == ("sustained", False, "high")
    assert raised.t > NOON + 8 * DAY + 30
    assert len(cleared.trace.offset_s) <= MAX_POINTS
    assert cleared.trace.offset_s[-1] > 1000


def test_a_flagged_manoeuvre_stays_out_of_the_table():
    with running(DEFAULT) as (runner, state):
        feed(runner, emergency_stop(0))
        table = view_profile(state, "car").table
    assert table
    assert max(abs(row.mean) for row in table) < 0.5


def test_a_month_of_harshness_does_not_become_normal():
    events = judge(*month(), *month(BRISK, first=8, days=45), method=DEFAULT)
    assert flags(events)[-1].t > NOON + 52 * DAY


def test_a_moderate_change_of_habit_is_absorbed():
    def limit(*days):
        with running(DEFAULT) as (runner, state):
            assert flags(feed(runner, *days))[-1:] == []
            return next(
                r.mean for r in view_profile(state, "car").table if (r.bin, r.kpi) == (15, "ax_pos")
            )

    firmer = Habits(accelerating=1.85)
    assert limit(*month(), *month(firmer, 8, 32)) == pytest.approx(
        limit(*month(firmer, 10, 30)), rel=0.01
    )


def test_after_months_parked_the_vehicle_still_has_its_own_table():
    raised, _ = flags(judge(*month(), braking(8, day=150), method=DEFAULT))
    assert raised.learning is False


def test_a_prior_from_ones_own_fleet_covers_its_new_vehicles():
    with running(DEFAULT) as (runner, state):
        feed(runner, *month(BRISK, days=3))
        fleet = Method(prior=derive_prior(state, "simulated"))
    assert kinds(judge(braking(4.7), method=DEFAULT)) == ["acute"]
    assert kinds(judge(braking(4.7), method=fleet)) == []


def test_a_dead_sensor_does_not_look_like_a_perfect_driver():
    drive = commute(0)
    drive.values[:, 1:] = np.nan
    (trip,) = judge(drive, method=DEFAULT)
    assert isinstance(trip, Trip)
    assert trip.judged_s == 0
    assert trip.fault_s > trip.seconds - 6


def step_stop(*decelerations, speed=18.8):
    """Each deceleration for a second, and the last until the vehicle stands."""
    ax = np.concatenate([np.zeros(100), np.repeat(decelerations, 10), [decelerations[-1]] * 80])
    speeds = np.maximum(speed - np.cumsum(ax) / 10, 0)
    return rows(ticks(NOON, len(ax) / 10), speed=speeds, ax=-ax * (speeds > 0), ay=0)


def test_an_episode_escalates_once_for_each_severity_with_its_trace_so_far():
    raised, medium, high, cleared, _ = judge(braking(9.5), method=DEFAULT)
    assert [type(event) for event in (raised, medium, high)] == [Flag, Escalation, Escalation]
    assert [event.severity for event in (raised, medium, high)] == ["low", "medium", "high"]
    assert raised.t < medium.t < high.t < cleared.t
    assert high.event_id == f"{raised.episode_id}-high"
    assert high.trace.ax[:-1] == cleared.trace.ax[: len(high.trace.ax) - 1]
    assert b'"state"' not in to_json(high)


@pytest.mark.parametrize(("unit", "words"), [("mph", "42 to 0 mph"), ("kph", "68 to 0 km/h")])
def test_the_worst_reason_leads_with_the_manoeuvre(unit, words):
    _, cleared = flags(judge(step_stop(6.1), method=Method(speed_unit=unit)))
    assert re.match(rf"Hard stop from {words} in 3\.[0-4] s: braking", cleared.reasons[0].text)


@pytest.mark.usefixtures("data")
def test_on_real_events_each_reason_has_the_limit_and_the_measure_that_the_trace_draws():
    found = scores.events_of(scores.CLIPS).filter(state="cleared")
    combined = 0
    for reasons, trace in found.select("reasons", "trace").rows():
        for reason in reasons:
            kpi, value, limit = reason["kpi"], reason["value"], reason["limit"]
            assert min(abs(drawn / limit - 1) for drawn in trace["limits"][kpi]) < 0.02
            assert len(trace[kpi[:2]]) == len(trace["offset_s"])
            assert (abs(value) < abs(limit)) == ("in combination" in reason["text"])
            combined += abs(value) < abs(limit)
    assert combined > 50


def test_a_unit_that_wobbles_is_flagged_for_a_hard_stop_but_not_for_its_wobble():
    drive = Drive(14).cruise(120).change_speed(0, 6.5).cruise(3).batch("car", NOON)
    wobble = np.sin(np.arange(len(drive)) * 0.6) * np.linspace(0.5, 3.5, len(drive)).clip(max=3)
    drive.column("yaw")[:1200] += np.degrees(wobble[:1200] / 14)
    drive.column("ax")[:1200] += wobble[:1200] / 2
    raised = flags(judge(damaged(drive, "ay", stuck(np.nan)), method=DEFAULT), "raised")
    assert [flag.t > NOON + 120 for flag in raised if flag.kind == "acute"] == [True]


def test_steps_in_a_log_of_speeds_are_no_manoeuvre(data):
    columns = {"sender": "temporaryId", "t": "timestamp_posix"}
    events = scores.events_of("field/mmitss_log.csv.gz", columns=columns)
    assert set(events["type"]) == {"trip"}
