import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import drivenorm
from drivenorm.bsm import Categorical
from drivenorm.engine.runner import Runner
from drivenorm.engine.sign_ons import SignOn, fill_blank_drivers
from drivenorm.events import Escalation, Trip
from drivenorm.formats.tables.writer import to_frame
from drivenorm.state.profiles import view_profile
from drivenorm_sim.driving import Drive, interleave
from support import processes
from support.drives import (
    DAY,
    DEFAULT,
    NOON,
    commute,
    cut,
    emergency_stop,
    feed,
    flags,
    rows,
    running,
    ticks,
)

ANN, BO = SignOn("car", "ann"), SignOn("car", "bo")


def drivers(events):
    return [event.driver for event in events if not isinstance(event, Escalation)]


def keyed(keys, sender="car"):
    batch = rows(ticks(NOON, len(keys) / 10), sender, ax=0.1)
    return replace(batch, driver=Categorical.of(keys))


def test_each_driver_has_a_table_and_a_newcomer_starts_from_the_vehicles():
    with running(DEFAULT) as (runner, state):
        for day, sign_on in enumerate([ANN, ANN, BO]):
            assert drivers(feed(runner, sign_on, commute(day))) == [sign_on.key]
        assert [len(view_profile(state, "car", key).days) for key in ("ann", "bo", "")] == [2, 1, 3]


def test_a_change_of_driver_ends_the_flag_and_the_trip_of_the_last_one():
    with running(DEFAULT) as (runner, _):
        events = feed(runner, ANN, stop := emergency_stop(0), BO)
    assert drivers(events) == ["ann"] * 3
    assert [event.t for event in events[-2:]] == [stop.t[-1]] * 2


def test_a_key_lapses_after_a_long_stop_even_across_a_restart(tmp_path):
    with running(DEFAULT, tmp_path) as (runner, _):
        feed(runner, ANN, commute(0))
    with running(DEFAULT, tmp_path) as (runner, _):
        assert set(drivers(feed(runner, emergency_stop(900 / DAY)))) == {"ann"}
        assert set(drivers(feed(runner, emergency_stop(1)))) == {None}


def test_a_key_lapses_while_the_engine_idles():
    drive = (
        Drive(5).cruise(5).change_speed(0, 1).cruise(1000).change_speed(15, 1).change_speed(0, 8)
    )
    with running(DEFAULT) as (runner, _):
        assert drivers(flags(feed(runner, ANN, drive.batch("car", NOON)))) == [None, None]


@pytest.mark.parametrize("drove_before", [False, True])
@pytest.mark.parametrize(("wait", "expected"), [(200.0, "bo"), (2000.0, None)])
def test_a_fresh_key_outlasts_a_power_cut_but_not_a_long_wait(
    tmp_path, drove_before, wait, expected
):
    with running(DEFAULT, tmp_path) as (runner, _):
        for item in [ANN, commute(0)] * drove_before:
            runner.feed(item)
        runner.feed(BO, now=100.0)
    with running(DEFAULT, tmp_path) as (runner, _):
        assert drivers(runner.feed(emergency_stop(1), 100.0 + wait)) == [expected]


def test_a_retained_key_counts_at_each_boot_but_not_at_a_reconnect(tmp_path):
    retained = ANN._replace(retained=True)
    for morning in (0, 2):
        with running(DEFAULT, tmp_path) as (runner, _):
            assert set(drivers(feed(runner, retained, emergency_stop(morning)))) == {"ann"}
            assert set(drivers(feed(runner, retained, emergency_stop(morning + 1)))) == {None}


@pytest.mark.parametrize("reopened_at", [1, 40, 86, 104, 120])
def test_reopening_a_stream_in_mid_trip_changes_nothing(tmp_path, reopened_at):
    bsms = [bsm | {"driver": "ann"} for bsm in to_frame(emergency_stop(0)).to_dicts()]
    with drivenorm.Stream() as stream:
        expected = stream.feed(bsms) + stream.finish()
    with drivenorm.Stream(state=tmp_path) as stream:
        events = stream.feed(bsms[:reopened_at])
    with drivenorm.Stream(state=tmp_path) as stream:
        events += stream.feed(bsms[reopened_at:]) + stream.finish()
    assert drivers(expected) == ["ann"] * 3
    assert events == expected


def test_a_key_from_a_file_does_not_pass_to_the_daemon():
    with running(DEFAULT) as (runner, _):
        list(runner.scan([keyed(["ann"] * 50)]))
        assert set(drivers(feed(runner, emergency_stop(300 / DAY)))) == {None}


def test_a_key_from_the_topic_does_not_pass_to_a_scan():
    with running(DEFAULT) as (runner, state):
        runner.feed(ANN, NOON)
        (_, (trip,)) = Runner(DEFAULT, state.history).scan([commute(30, 10)])
    assert trip.driver is None


@pytest.mark.parametrize("conflicts", [False, True])
@pytest.mark.parametrize(
    ("keys", "trips"),
    [
        (["ann"] * 30 + [""] * 30, [("ann", 3), (None, 3)]),
        (["", "ann", "", "", "ann"] * 20 + [""], [("ann", 11)]),
        (["ann"] * 10 + [""] * 200 + ["ann"] * 10, [("ann", 22)]),
        (["ann"] * 10 + [""] * 400 + ["ann"] * 10, [("ann", 1), (None, 40), ("ann", 1)]),
        (["ann"] * 15 + [""] * 5 + ["bo"] * 20, [("ann", 2), ("bo", 2)]),
    ],
)
def test_blank_cells_sign_off_only_if_they_last(keys, trips, conflicts):
    found = drivenorm.scan(to_frame(keyed(keys)), conflicts=conflicts).events
    assert found.select("driver", "seconds").rows() == trips


@given(st.integers(0, 99), st.lists(st.integers(1, 9000), max_size=20, unique=True))
def test_filling_blanks_does_not_depend_on_the_batches(seed, places):
    random = np.random.default_rng(seed)

    def keys():
        runs = random.choice(["", "", "ann", "bo"], 200), random.choice([1, 15, 250, 350], 200)
        return np.repeat(*runs)[:5000].tolist()

    batch = interleave([keyed(keys(), "a"), keyed(keys(), "b")])
    whole, parts = (
        [key for filled in fill_blank_drivers(batches) for key in filled.driver.tolist()]
        for batches in ([batch], cut(batch, places))
    )
    assert whole == parts != batch.driver.tolist()


def test_resetting_a_driver_leaves_none_of_her_times(tmp_path):
    with running(DEFAULT, tmp_path) as (runner, _):
        events = feed(runner, ANN, commute(0, 60), BO, commute(0.1, 60), ANN, commute(0.2, 60))
    processes.drivenorm("profile", "reset", "car", "--driver", "ann", "--state", tmp_path)
    exported = processes.drivenorm("profile", "export", "car", "--state", tmp_path).stdout
    (day,) = json.loads(exported)["days"]
    (own,) = (event for event in events if isinstance(event, Trip) and event.driver == "bo")
    assert day["coverage"] == [[own.start, own.end]]
    assert "needs a key" in processes.refusal(
        "profile", "reset", "car", "--driver", "", "--state", tmp_path
    )
