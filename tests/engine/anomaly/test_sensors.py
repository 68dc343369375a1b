import math

import numpy as np
import pytest

from drivenorm.events import Status
from drivenorm_sim.driving import Drive, Habits
from drivenorm_sim.faults import damaged, noisy, scaled, spiky, stepped, stuck
from support.drives import DEFAULT, NOON, feed, flags, judge, rows, running, ticks


def drive_then(manoeuvre):
    """Ten ordinary minutes, then a manoeuvre; and the time at which that begins."""
    drive = Drive(seed=3).commute(Habits(), 600).change_speed(15, 1).cruise(5)
    start = NOON + drive.seconds
    return manoeuvre(drive).cruise(5).batch("car", NOON), start


# The field, what goes wrong with it, and what health then says of it.
FAULTS = {
    "no ay": ("ay", stuck(math.nan), "unavailable"),
    "ay stuck at the rail": ("ay", stuck(-9.89), "stuck"),
    "ay stuck near zero": ("ay", stuck(0.01), "stuck"),
    "ay reversed": ("ay", scaled(-1), "reversed"),
    "ay biased": ("ay", scaled(1, 0.8), None),
    "ay noisy": ("ay", noisy(2.5), "noisy"),
    "no ax": ("ax", stuck(math.nan), "unavailable"),
    "ax stuck at the rail": ("ax", stuck(-9.89), "stuck"),
    "ax stuck at zero": ("ax", stuck(0), "stuck"),
    "ax reversed": ("ax", scaled(-1), "reversed"),
    "ax in g": ("ax", scaled(1 / 9.81), "unresponsive"),
    "ax biased": ("ax", scaled(1, -0.8), None),
    "ax spikes": ("ax", spiky(-9.89), None),
    "ax double spikes": ("ax", spiky(-9.89, length=2), None),
    "ax dropouts": ("ax", spiky(math.nan, length=2), None),
    "ax somewhat noisy": ("ax", noisy(0.7), None),
    "ax dead but for noise": ("ax", lambda values: noisy(0.05)(0 * values), "unresponsive"),
    "ay dead but for noise": ("ay", lambda values: noisy(0.05)(0 * values), "unresponsive"),
    "no yaw": ("yaw", stuck(math.nan), "unavailable"),
    "yaw stuck": ("yaw", stuck(0), "stuck"),
    "yaw wild": ("yaw", stuck(87), "implausible"),
    "yaw reversed": ("yaw", scaled(-1), "reversed"),
    "no speed": ("speed", stuck(math.nan), "unavailable"),
    "speed stuck": ("speed", stuck(0), "stuck"),
    "speed in steps": ("speed", stepped(), None),
    "speed spikes": ("speed", spiky(80), None),
}


@pytest.mark.parametrize("first_row", [0, 500])
@pytest.mark.parametrize(("field", "fault", "condition"), FAULTS.values(), ids=FAULTS)
def test_a_fault_raises_no_flag_is_named_and_hides_no_emergency_stop(
    field, fault, condition, first_row
):
    drive, start = drive_then(lambda drive: drive.change_speed(0, 8))
    drive = damaged(drive, field, fault, first_row)
    with running(DEFAULT) as (runner, _):
        assert runner.feed(drive[drive.t < start]) == []
        status = runner.status("car", 0.0)
        (raised,) = flags(feed(runner, drive[drive.t >= start]), "raised")
    assert raised.t < start + 2.5
    assert {reason.kpi for reason in raised.reasons} <= {"ax_neg", "jx_neg"}
    if condition:
        assert status.sensor_fault[field] == condition
    harmless = condition in (None, "reversed") or (
        condition == "unavailable" and field in ("ay", "yaw")
    )
    assert harmless or status.status == Status.SENSOR_FAULT


@pytest.mark.parametrize(
    "name", [name for name, (field, *_) in FAULTS.items() if field in ("ay", "yaw")]
)
def test_either_lateral_sensor_covers_for_the_other(name):
    field, fault, _ = FAULTS[name]
    drive, start = drive_then(lambda drive: drive.swerve(6))
    (raised,) = flags(judge(damaged(drive, field, fault), method=DEFAULT), "raised")
    assert raised.t > start
    assert {reason.kpi for reason in raised.reasons} <= {"ay_pos", "jy_pos"}


@pytest.mark.parametrize("name", [name for name, (field, *_) in FAULTS.items() if field == "yaw"])
def test_a_faulty_yaw_rate_alone_raises_no_flag(name):
    drive, _ = drive_then(lambda drive: drive)
    drive = damaged(damaged(drive, "ay", stuck(math.nan)), "yaw", FAULTS[name][1], 500)
    assert flags(judge(drive, method=DEFAULT)) == []


@pytest.mark.parametrize("fault", [stepped(), noisy(0.4), spiky(0, every=900, length=20)])
def test_a_poor_speed_still_stands_in_for_ax(fault):
    drive, start = drive_then(lambda drive: drive.change_speed(25, 1).change_speed(0, 8))
    drive = damaged(damaged(drive, "ax", stuck(math.nan)), "speed", fault)
    (raised,) = flags(judge(drive, method=DEFAULT), "raised")
    assert raised.t > start


@pytest.mark.parametrize("field", ["ax", "ay"])
def test_raw_hundredths_raise_no_flag(field):
    drive = damaged(drive_then(lambda drive: drive)[0], field, scaled(100))
    drive.column(field)[abs(drive.column(field)) > 20] = np.nan  # as the range check would
    assert flags(judge(drive, method=DEFAULT)) == []


def test_doubled_rows_do_not_carry_a_spike_through_the_filter():
    drive = damaged(drive_then(lambda drive: drive)[0], "ax", spiky(-9.89))
    doubled = drive[np.repeat(np.arange(len(drive)), 2)]
    doubled.t[1::2] += 0.015
    doubled.column("ax")[1::2] += 0.01
    assert flags(judge(doubled, method=DEFAULT)) == []


def test_a_noiseless_stop_is_told_from_a_stuck_sensor_by_the_speed():
    ax = np.repeat([0.0, -7.0, 0.0], [100, 20, 50])
    real = rows(ticks(NOON, 17), speed=20 + np.cumsum(ax) / 10, ax=ax, ay=0)
    assert len(flags(judge(real, method=DEFAULT), "raised")) == 1
    assert flags(judge(damaged(real, "speed", stuck(20)), method=DEFAULT)) == []
