import functools
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivenorm.events import Status, Trip
from drivenorm.settings import NEIGHBOUR
from drivenorm.state.profiles import view_profile
from drivenorm_sim.driving import Drive, interleave
from support.drives import (
    DEFAULT,
    NOON,
    PAPER,
    commute,
    cut,
    emergency_stop,
    feed,
    flags,
    judge,
    running,
)

METHODS = pytest.mark.parametrize("method", [PAPER, DEFAULT], ids=lambda method: method.preset)


def history(sender="car"):
    return [commute(day, sender=sender) for day in range(3)]


@functools.cache
def week(sender="car"):
    return interleave([*history(sender), emergency_stop(3, sender), commute(4, sender=sender)])


@METHODS
@given(places=st.lists(st.integers(0, len(week())), max_size=30))
@settings(max_examples=20)
def test_events_do_not_depend_on_how_the_stream_is_cut(method, places):
    whole = judge(week(), method=method)
    assert flags(whole)
    assert judge(*cut(week(), places), method=method) == whole


@METHODS
@given(places=st.lists(st.integers(1, len(week())), min_size=1, max_size=4))
@settings(max_examples=10)
def test_a_restart_changes_nothing(method, places):
    with running(method) as (engine, state):
        expected = feed(engine, week()), view_profile(state, "car")
    during_the_flag = sum(map(len, history())) + len(emergency_stop(3)) - 5
    events = []
    with tempfile.TemporaryDirectory() as folder:
        for part in cut(week(), [*places, during_the_flag]):
            with running(method, Path(folder)) as (engine, _):
                events += engine.feed(part)
                engine.save("car")
        with running(method, Path(folder)) as (engine, state):
            engine.admit("car", 0.0)
            assert (events + engine.retire("car"), view_profile(state, "car")) == expected


@METHODS
def test_vehicles_in_a_fleet_do_not_affect_each_other(method):
    together = judge(interleave([week("a"), week("b")]), method=method, capacity=2)
    assert [event for event in together if event.vehicle == "b"] == judge(week("b"), method=method)


@METHODS
def test_silence_clears_a_flag_with_the_event_that_the_next_message_would(method):
    expected = judge(*history(), emergency_stop(3), commute(4), method=method)
    with running(method) as (engine, _):
        events = [e for batch in (*history(), emergency_stop(3)) for e in engine.feed(batch, 100.0)]
        assert statuses(engine, 100.0) == [Status.ABNORMAL]
        assert engine.tick(101.0) == []
        events += engine.tick(115.0)
        assert events[-1].state == "cleared"
        assert statuses(engine, 115.0) == [Status.NO_DATA]
        events += engine.tick(300.0)
    assert isinstance(events[-1], Trip)
    assert events == expected[: len(events)]


def statuses(engine, now):
    return [change.status for change in engine.status_changes(now)]


def test_status_goes_from_learning_to_normal():
    with running() as (engine, _):
        engine.feed(commute(0))
        assert statuses(engine, 0.0) == [Status.LEARNING]
        assert statuses(engine, 0.0) == []
        engine.feed(commute(1)[:3])
        assert statuses(engine, 0.0) == [Status.NORMAL]


def test_a_trip_has_its_length_and_distance():
    (trip,) = judge(Drive(10).cruise(100).batch("car", NOON))
    assert (trip.start, trip.end, trip.seconds, trip.distance_m) == (NOON, NOON + 99.9, 100, 999)


def test_neighbours_never_get_a_profile():
    with running(host="car") as (engine, state):
        feed(engine, commute(0, sender="other"), commute(0), commute(0, sender=NEIGHBOUR))
        assert [holding.vehicle for holding in state.history.holdings()] == ["car"]
        assert engine.dropped == 0


def test_a_full_engine_counts_what_it_drops_until_an_idle_vehicle_leaves():
    with running(capacity=1) as (engine, _):
        engine.feed(interleave([commute(0, sender="a")[:20], commute(0, sender="b")[:20]]))
        assert (engine.vehicles, engine.dropped) == (["a"], 20)
        engine.tick(200.0)
        assert engine.evict_idle(200.0) == ["a"]
        engine.feed(commute(0, sender="b"), 200.0)
        assert (engine.vehicles, engine.dropped) == (["b"], 20)
