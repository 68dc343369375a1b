import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import drivenorm
from benchmarks.detection import vehicles
from drivenorm.events import Status
from drivenorm.formats.tables.writer import to_frame
from drivenorm_sim.driving import Drive, Habits
from drivenorm_sim.faults import damaged, noisy, scaled, stuck
from support import scores
from support.drives import DEFAULT, NOON, flags, judge, rows, running, ticks

AT = 100  # the row of the blow


def struck(speed, after=15, **pulses):
    """A steady drive in which each given field takes those values."""
    drive = Drive(speed).cruise(AT / 10 + after).batch("car", NOON)
    for field, values in pulses.items():
        drive.column(field)[AT : AT + len(values)] = values
    return drive


def crash(speed, speeds, after=15, **pulses):
    drive = struck(speed, after, **pulses)
    drive.column("speed")[AT:] = np.pad(speeds, (0, len(drive)), "edge")[: len(drive) - AT]
    drive.column("lat")[AT:] = np.nan  # or the positions would drive on
    return drive


def driven(speed, ax, **pulses):
    return crash(speed, np.maximum(speed + np.cumsum(ax) / 10, 0), ax=ax, **pulses)


def impacts(drive, state="raised"):
    return [flag for flag in flags(judge(drive, method=DEFAULT), state) if flag.kind == "impact"]


@pytest.mark.parametrize(
    ("drive", "direction", "delta_v", "aftermath"),
    [
        (crash(14, [7, 0], ax=[-20, -20]), "front", 14, "stood"),
        (crash(14, [7, 0], 0.2, ax=[-20, -20]), "front", 14, "silent"),
        (crash(14, [14] * 8 + [0], ax=[-35, -60]), "front", 14, "stood"),  # a late speed
        (crash(14, [11], ax=[-20]), "front", 3, "drove_on"),
        (crash(0, [1.5, 3, 2, 1, 0], ax=[15, 15, -4, -4, -4]), "rear", 3, "stood"),
        (crash(0, [0], ay=[18, 12], yaw=[25, 40, 10]), "left", 3, "stood"),
        (crash(12, [12], ay=[-16, -14]), "right", 3, "drove_on"),
        (crash(14, [14], 0.1, ax=[-20]), "front", 2, "silent"),  # the power went at once
        (crash(0, [0], ax=[-20, -20]), "front", 4, "stood"),
        (crash(0, [0], 0.2, ax=[19, 17]), "rear", 3.6, "silent"),
        (crash(14, [math.nan], ax=[27], ay=[5]), "rear", 2.7, None),
    ],
)
def test_a_blow_is_one_flag_within_a_second(drive, direction, delta_v, aftermath):
    raised, cleared = flags(judge(drive, method=DEFAULT))
    assert (raised.kind, raised.severity, raised.direction) == ("impact", "high", direction)
    assert 0 <= raised.t - drive.t[AT] < 1
    assert cleared.delta_v == pytest.approx(delta_v, abs=0.5)
    assert cleared.aftermath == aftermath
    assert cleared.reasons[0].text.startswith(f"Impact from the {direction}")
    for field in ("ax", "ay"):
        peak = max(abs(value or 0) for value in getattr(cleared.trace, field))
        assert peak == pytest.approx(abs(drive.column(field)).max(), abs=0.3)


@pytest.mark.parametrize(
    "drive",
    [
        driven(25, ax=[-3, -6, *[-8] * 10, 11, 10, *[-8] * 10]),  # hit from behind while braking
        damaged(crash(14, [7, 0], ax=[-20, -20]), "ax", noisy(2)),
        crash(14, [0], ax=[-7]),  # the peak fell between two samples
        crash(14, [14] * 12 + [0], ax=[-20, -20]),
        crash(14, [14, 0], ax=[-19])[np.r_[: AT + 1, AT + 11 : AT + 50]],
    ],
)
def test_a_blow_that_is_hard_to_see_is_an_impact(drive):
    assert len(impacts(drive)) == 1


@given(
    delta_v=st.floats(3, 25),
    seconds=st.floats(0.06, 0.2),
    degrees=st.floats(-60, 60),
    phase=st.floats(0, 0.1),
)
def test_a_simulated_crash_pulse_is_an_impact_wherever_the_samples_fall(
    delta_v, seconds, degrees, phase
):
    share = np.clip((np.arange(5) / 10 - phase) / seconds, 0, 1)
    lost = delta_v * (share - np.sin(2 * np.pi * share) / (2 * np.pi))
    along, across = lost * math.cos(math.radians(degrees)), lost * math.sin(math.radians(degrees))
    ax, ay = (np.clip(10 * np.diff(change), -20, 20) for change in (-along, across))
    assert len(impacts(crash(28, 28 - along[1:], ax=ax, ay=ay))) == 1


@pytest.mark.parametrize("speed", [0, 14])
@pytest.mark.parametrize("size", [-300, -20, -9.89, 15])
@pytest.mark.parametrize("field", ["ax", "ay"])
def test_a_lone_spike_raises_nothing(speed, field, size):
    assert flags(judge(struck(speed, **{field: [size]}), method=DEFAULT)) == []


@pytest.mark.parametrize(
    "drive",
    [
        struck(14, ax=[-20, -20]),
        struck(14, ax=[-9, 5], ay=[4]),
        struck(14, ax=[-13, 8], ay=[4]),
        driven(20, ax=[-4, -9, -8, -3], ay=[0, 3.5, 4, 2]),
        driven(30, ax=[-3, -6, -9, *[-9.5] * 9], ay=[0, 2, 5, 7.5, 7.5, 5, 2]),
        driven(30, ax=[-2, -4, -6, -8, -10, -11, -12.8, -11, -10.5, -10]),
        driven(16.3, ax=[*[-4.8] * 10, *[-11.5] * 10]),
        damaged(struck(14, 600), "ax", noisy(3)),
        struck(14, ax=[-20], ay=[20]),
        crash(14, [0, 14], ax=[-20]),
        damaged(struck(14), "ay", stuck(-20), AT),
        damaged(struck(14), "ax", stuck(-20), AT),
        damaged(struck(14), "ay", scaled(100, 30), AT),
        Drive(25).cruise(10).change_speed(0, 11).cruise(3).batch("car", NOON),
        Drive(25).cruise(10).swerve(9).cruise(3).batch("car", NOON),
        crash(20, 20 - 1.15 * np.arange(1, 16), ax=[-11.5] * 15),
    ],
)
def test_a_failing_sensor_or_the_hardest_driving_is_no_impact(drive):
    assert impacts(drive) == []


def test_lone_spikes_in_ordinary_driving_are_no_impact():
    drive = Drive(seed=5).commute(Habits(), 900).batch("car", NOON)
    drive.column("ax")[50::301], drive.column("ay")[200::301] = -20, 20
    assert impacts(drive) == []


@pytest.mark.usefixtures("data")
def test_lone_spikes_in_real_driving_are_no_impact():
    for drive in vehicles(scores.SPMD).values():
        goes_on = np.append(np.diff(drive.t) < 1, False)  # silence after a spike is a witness
        is_spike = (np.arange(len(drive)) % 600 == 300) & goes_on
        spikes = damaged(drive, "ax", lambda ax, is_spike=is_spike: np.where(is_spike, -20, ax))
        assert impacts(spikes) == []


def test_a_crash_does_not_make_the_sensors_look_faulty():
    with running(DEFAULT) as (runner, _):
        runner.feed(crash(25, [18, 9, 3, 0], ax=[-20, -45, -20, -14], ay=[14, -20, 20, 13]))
        assert runner.status("car", 0.0).status == Status.LEARNING


def test_a_value_past_the_range_of_a_bsm_is_taken_from_a_live_feed():
    with drivenorm.Stream() as stream:
        (raised,) = stream.feed(to_frame(crash(14, [0], 1, ax=[-140])).to_dicts())
    assert raised.reasons[0].value == pytest.approx(-140, abs=0.2)


def test_a_kerb_is_flagged_and_a_pothole_is_not():
    kerb, pothole = struck(10, ay=[5], yaw=[8, 3]), struck(10, ax=[-4, 3], ay=[5])
    assert [flag.kind for flag in flags(judge(kerb, method=DEFAULT), "raised")] == ["acute"]
    assert flags(judge(pothole, method=DEFAULT)) == []


def test_the_published_rule_ignores_what_a_bsm_cannot_carry():
    with running() as (runner, state):
        runner.feed(rows(ticks(NOON, 0.4), ax=[1, 300, 1, 1]))
        runner.finish()
        assert state.history.days("car")[0].table["n"].sum() == 3
