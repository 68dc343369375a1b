"""A wrong or jumping clock erases no history and causes no flag."""

import numpy as np
import pytest

from drivenorm_sim.driving import Drive, Habits
from support.drives import (
    DAY,
    DEFAULT,
    NOON,
    PAPER,
    commute,
    emergency_stop,
    feed,
    flags,
    judge,
    running,
)

YEAR = 365 * DAY
JUMPS = [-1, -0.5, -3, -7, -18, -3600, -NOON, 0.3, 1, 18, 3600, 40 * YEAR]


def brisk(day):
    drive = Drive(20, seed=3).cruise(12)
    for _ in range(2):
        drive.change_speed(4, 3.6).change_speed(20, 2.6).turn(3, 2).turn(-3, 2)
    return drive.batch("car", NOON + day * DAY)


@pytest.mark.parametrize("jump", JUMPS)
def test_a_jump_at_any_moment_of_brisk_driving_causes_no_flag(jump):
    assert not flags(judge(brisk(0), method=DEFAULT))
    for row in range(110, 330, 7):
        drive = brisk(0)
        drive.t[row:] += jump
        assert not flags(judge(drive, method=DEFAULT)), row


@pytest.mark.parametrize("method", [DEFAULT, PAPER])
@pytest.mark.parametrize("wrong", [-NOON, 40 * YEAR])
def test_weeks_by_a_wrong_clock_erase_no_day_of_the_right_one(method, wrong):
    with running(method) as (runner, state):
        feed(runner, *(commute(day, 30) for day in range(30)))
        before = [(day.number, day.table.tobytes()) for day in state.history.days("car")]
        for day in range(25):
            (drive := commute(day, 30)).t[:] += wrong
            feed(runner, drive)
        after = [(day.number, day.table.tobytes()) for day in state.history.days("car")]
    assert set(before) < set(after)


def test_one_message_from_the_far_future_changes_nothing():
    drive = commute(0, 60, habits=Habits())
    stray = drive[np.r_[:300, 299 : len(drive)]]
    stray.t[300] += 40 * YEAR
    assert judge(stray, method=DEFAULT) == judge(drive, method=DEFAULT)


def test_events_dated_from_a_boot_in_1970_say_so():
    (booted := emergency_stop(0)).t[:] -= NOON - 60
    assert {event.clock_unsynchronised for event in judge(booted, method=DEFAULT)} == {True}
    assert not any(event.clock_unsynchronised for event in judge(emergency_stop(0), method=DEFAULT))
