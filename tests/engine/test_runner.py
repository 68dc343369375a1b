import functools
import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import drivenorm
from drivenorm.engine.anomaly import checkpoint
from drivenorm.engine.runner import Listener, Runner
from drivenorm.events import Status, Trip
from drivenorm.names import NEIGHBOUR
from drivenorm.state.profiles import view_profile
from drivenorm_sim.driving import Drive, interleave
from drivenorm_sim.scenarios import Scenario
from support import processes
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
    write_csv,
)

METHODS = pytest.mark.parametrize("method", [PAPER, DEFAULT], ids=lambda method: method.preset)


class Heard(Listener):
    def __init__(self):
        self.statuses, self.erased_names = [], []

    def status_changed(self, status):
        self.statuses.append(status.status)

    def erased(self, vehicle):
        self.erased_names.append(vehicle)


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
    with running(method) as (runner, state):
        expected = feed(runner, week()), view_profile(state, "car")
    during_the_flag = sum(map(len, history())) + len(emergency_stop(3)) - 5
    events = []
    with tempfile.TemporaryDirectory() as folder:
        for part in cut(week(), [*places, during_the_flag]):
            with running(method, Path(folder)) as (runner, _):
                events += runner.feed(part)
                runner.save()
        with running(method, Path(folder)) as (runner, state):
            runner.resume(0.0)
            assert (events + runner.finish(), view_profile(state, "car")) == expected


@METHODS
def test_vehicles_in_a_fleet_do_not_affect_each_other(method):
    together = judge(interleave([week("a"), week("b")]), method=method, capacity=2)
    assert [event for event in together if event.vehicle == "b"] == judge(week("b"), method=method)


@METHODS
def test_silence_clears_a_flag_with_the_event_that_the_next_message_would(method):
    expected = judge(*history(), emergency_stop(3), commute(4), method=method)
    with running(method, listener=(heard := Heard())) as (runner, _):
        events = [e for batch in (*history(), emergency_stop(3)) for e in runner.feed(batch, 100.0)]
        assert runner.tick(101.0) == []
        assert heard.statuses == [Status.ABNORMAL]
        events += runner.tick(115.0)
        assert events[-1].state == "cleared"
        assert heard.statuses == [Status.ABNORMAL, Status.NO_DATA]
        events += runner.tick(300.0)
    assert isinstance(events[-1], Trip)
    assert events == expected[: len(events)]


def test_status_goes_from_learning_to_normal_and_is_reported_once():
    with running(listener=(heard := Heard())) as (runner, _):
        runner.feed(commute(0))
        runner.tick(0.0), runner.tick(1.0)
        runner.feed(commute(1)[:3], 1.0)
        runner.tick(2.0)
    assert heard.statuses == [Status.LEARNING, Status.NORMAL]


def test_a_trip_has_its_length_and_distance():
    (trip,) = judge(Drive(10).cruise(100).batch("car", NOON))
    assert (trip.start, trip.end, trip.seconds, trip.distance_m) == (NOON, NOON + 99.9, 100, 999)


def test_neighbours_never_get_a_profile():
    with running(host="car") as (runner, state):
        feed(runner, commute(0, sender="other"), commute(0), commute(0, sender=NEIGHBOUR))
        assert [summary.vehicle for summary in state.history.summaries()] == ["car"]
        assert runner.dropped == 0


def test_a_full_engine_counts_what_it_drops_until_an_idle_vehicle_leaves():
    with running(capacity=1) as (runner, _):
        runner.feed(interleave([commute(0, sender="a")[:20], commute(0, sender="b")[:20]]))
        assert (runner.vehicles, runner.dropped) == (["a"], 20)
        runner.tick(200.0)
        assert runner.vehicles == []
        runner.feed(commute(0, sender="b"), 200.0)
        assert (runner.vehicles, runner.dropped) == (["b"], 20)


def test_a_vehicle_is_saved_every_45_s_while_it_drives():
    drive, learned_until = commute(0, 100)[:1000], []
    with running(DEFAULT) as (runner, state):
        for second in range(100):
            runner.feed(drive[10 * second : 10 * second + 10], second)
            runner.tick(second)
            learned_until += [day.coverage.intervals[-1][1] for day in state.history.days("car")]
    assert sorted({int(t - NOON) for t in learned_until}) == [45, 90]


def test_a_fleet_forgets_temporary_ids_but_no_vehicle_that_came_back_or_has_a_table():
    with running(DEFAULT, capacity=9, listener=(heard := Heard())) as (runner, state):
        regulars = commute(0, 5, "twice"), commute(2, 5, "twice"), commute(0, 2000, "once")
        feed(runner, *regulars)
        for day in range(100):
            runner.feed(commute(day, 5, f"id{day}"), 1000.0 * day)
            runner.tick(1000.0 * day + 200), runner.tick(1000.0 * day + 201)
        kept = set(state.history.vehicles())
    assert kept == {"twice", "once", *(f"id{day}" for day in range(70, 100))}
    assert heard.erased_names == [f"id{day}" for day in range(70)]


def test_a_clock_that_leaps_ahead_makes_a_fleet_forget_nobody():
    with running(DEFAULT, capacity=9) as (runner, state):
        for step, day in enumerate([*range(20), 5000, 20]):
            runner.feed(commute(day, 5, f"id{day}"), 1000.0 * step)
            runner.tick(1000.0 * step + 200), runner.tick(1000.0 * step + 201)
        assert len(state.history.vehicles()) == 22


def test_another_release_goes_on_from_the_record_alone():
    stop = emergency_stop(0)
    expected = judge(stop, method=DEFAULT)
    with running(DEFAULT) as (runner, state):
        events = runner.feed(stop[:-3])
        runner.save()
        saved = state.history.checkpoint("car")
        record = checkpoint.unpack(saved.record)
        record["snapshot"][0] += 1  # as if a kernel field had been renamed
        state.history.save_checkpoint("car", saved._replace(record=checkpoint.pack(record)))
        raised, *_, cleared, trip = events + feed(Runner(DEFAULT, state.history), stop[-3:])
        assert len(state.history.checkpoint("car").record) < 1000  # once it is parked
    assert (raised, trip.event_id, trip.seconds) == (expected[0], expected[-1].event_id, 15)
    assert (cleared.event_id, cleared.reasons) == (expected[-2].event_id, expected[-2].reasons)
    assert cleared.trace.ax[:50] == expected[-2].trace.ax[:50]


def test_the_documented_rule_plugs_in_and_marks_a_near_crash(tmp_path):
    package = shutil.copytree(Path(drivenorm.__file__).parent, tmp_path / "drivenorm")
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
    rules = package / "engine" / "anomaly" / "rules"
    (rules / "speeding.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    listed = (rules / "__init__.py").read_text().replace(" import ", " import speeding, ")
    (rules / "__init__.py").write_text(listed.replace("_RULES = (", "_RULES = (speeding.RULE, ", 1))
    scene = Scenario(Drive(40).cruise(6), Drive(0).cruise(6), 0, 250).batch(NOON)
    path = write_csv(tmp_path / "scene.csv", scene)
    printed = processes.drivenorm("scan", path, "--conflicts", cwd=tmp_path).stdout
    events = [event for event in map(json.loads, printed.splitlines()) if "state" in event]
    assert [e["severity"] for e in events if e.get("kind") == "speeding"] == ["medium"] * 2
    assert {e["near_crash"] for e in events if e["type"] == "conflict"} == {True}
