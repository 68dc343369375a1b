from drivenorm.state.profiles import view_profile
from drivenorm_sim.driving import Drive
from support.drives import DAY, DEFAULT, NOON, commute, emergency_stop, feed, flags, running
from support.processes import printed


def drivers(events):
    return [event.driver for event in events]


def test_each_driver_has_a_table_and_a_newcomer_starts_from_the_vehicles():
    with running(DEFAULT) as (engine, state):
        for day, driver in enumerate(["ann", "ann", "bo"]):
            engine.sign_on("car", driver)
            assert drivers(feed(engine, commute(day))) == [driver]
        assert [len(view_profile(state, "car", key).days) for key in ("ann", "bo", "")] == [2, 1, 3]


def test_a_change_of_driver_ends_the_flag_and_the_trip_of_the_last_one():
    with running(DEFAULT) as (engine, _):
        engine.sign_on("car", "ann")
        stop = emergency_stop(0)
        events = engine.feed(stop) + engine.sign_on("car", "bo")
    assert drivers(events) == ["ann"] * 3
    assert [event.t for event in events[1:]] == [stop.t[-1]] * 2


def test_a_key_lapses_after_a_long_stop_even_across_a_restart(tmp_path):
    with running(DEFAULT, tmp_path) as (engine, _):
        engine.sign_on("car", "ann")
        feed(engine, commute(0))
    with running(DEFAULT, tmp_path) as (engine, _):
        assert set(drivers(feed(engine, emergency_stop(900 / DAY)))) == {"ann"}
        assert set(drivers(feed(engine, emergency_stop(1)))) == {None}
        assert engine.is_last_key("car", "ann", 0.0)


def test_a_key_lapses_while_the_engine_idles():
    drive = (
        Drive(5).cruise(5).change_speed(0, 1).cruise(1000).change_speed(15, 1).change_speed(0, 8)
    )
    with running(DEFAULT) as (engine, _):
        engine.sign_on("car", "ann")
        assert drivers(flags(feed(engine, drive.batch("car", NOON)))) == [None, None]


def test_a_fresh_key_outlasts_the_night_before_but_not_a_long_wait():
    for wait, expected in ((60.0, "bo"), (2000.0, None)):
        with running(DEFAULT) as (engine, _):
            engine.feed(commute(0))
            engine.sign_on("car", "bo", now=100.0)
            assert drivers(engine.feed(emergency_stop(1), 100.0 + wait)) == [expected]


def test_a_driver_column_names_the_driver_of_each_row(tmp_path):
    lines = [
        f"7,{NOON + row / 10},10,0.1,{key}" for row, key in enumerate(["ann"] * 30 + [""] * 30)
    ]
    (path := tmp_path / "d.csv").write_text("\n".join(["DevID,EpochT,Speed,Ax,Driver", *lines]))
    assert [(e.get("driver"), e["seconds"]) for e in printed("scan", path)] == [
        ("ann", 3),
        (None, 3),
    ]
