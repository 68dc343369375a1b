"""A hard stop is flagged, or the status says within 10 s that it could not have been."""

import zlib

import numpy as np
import pytest

from drivenorm.bsm import Batch, Categorical
from drivenorm.events import HINDRANCES, Status
from drivenorm_sim.driving import Drive
from support.drives import (
    DEFAULT,
    NOON,
    changed,
    congested,
    flags,
    in_bursts,
    in_whole_seconds,
    judge,
    running,
)

STOP_AT = 40


def hard_stop(seed=0):
    drive = Drive(18 + seed, seed).cruise(STOP_AT + seed / 7).change_speed(0, 8).cruise(12)
    return drive.batch("car", NOON)


def set_back(batch, seconds):
    return changed(batch, t=batch.t - seconds * (batch.t > NOON + STOP_AT - 3))


def with_another(batch, clock_offset):
    """The messages of a second vehicle, 200 m away, in turn with these and under the same name."""
    other = Drive(9, seed=99).cruise(len(batch) / 10 + 1).batch("car", NOON)[: len(batch)]
    other = changed(other, t=batch.t + clock_offset, lon=other.column("lon") + 0.0025)
    values = np.stack([batch.values, other.values], axis=1).reshape(2 * len(batch), -1)
    return Batch(values, Categorical.repeat("car", len(values)))


def picked(batch, places):
    return Batch(batch.values[places], Categorical.repeat("car", len(places)))


def at_rate(batch, hertz):
    t = np.arange(batch.t[0], batch.t[-1], 1 / hertz)
    values = np.column_stack([np.interp(t, batch.t, column) for column in batch.values.T])
    return changed(Batch(values, Categorical.repeat("car", len(t))), t=t.round(3))


def twice(batch, lag):
    """As two radios deliver it, one of them so many messages behind."""
    places = np.arange(len(batch))
    return picked(batch, np.argsort(np.r_[places, places + lag + 0.5]) % len(batch))


def chance(batch):
    return np.random.default_rng(0).random(len(batch))


def shuffled(batch):
    return picked(batch, np.argsort(np.arange(len(batch)) + 3 * chance(batch)))


ONE_SENDER = {
    "20 Hz, twice": lambda batch: twice(at_rate(batch, 20), 3),
    "50 Hz, twice, 3 s apart": lambda batch: twice(at_rate(batch, 50), 150),
    "50 Hz, shuffled": lambda batch: shuffled(at_rate(batch, 50)),
    "rough clock": lambda batch: changed(batch, t=batch.t + 0.25 * chance(batch)),
    "whole seconds, twice": lambda batch: twice(in_whole_seconds(batch), 0),
    "whole seconds, shuffled": lambda batch: shuffled(in_whole_seconds(batch)),
    "GNSS jumps": lambda batch: changed(
        batch, lat=batch.column("lat") + 3e-4 * (chance(batch) < 0.03)
    ),
}
JUDGED = {
    "congested": congested,
    "3 Hz": lambda batch: batch[::3],
    "1 Hz": lambda batch: batch[::10],
    "1 Hz, speed alone": lambda batch: changed(batch[::10], ax=np.nan, ay=np.nan, yaw=np.nan),
    "whole seconds": in_whole_seconds,
    "bursts": in_bursts,
}
SAID = {
    "0.4 Hz": (lambda batch: batch[::25], "low_rate"),
    "frozen times": (lambda batch: changed(batch, t=NOON), "bad_times"),
    "two senders": (lambda batch: with_another(batch, 0.05), "two_senders"),
    "two senders, clocks apart": (lambda batch: with_another(batch, -20), "two_senders"),
    "two senders, one 3 s ahead": (lambda batch: with_another(batch, 3), "two_senders"),
    "zeros": (lambda batch: changed(batch, speed=0, ax=0, ay=0, yaw=0), "stuck"),
    "km/h": (lambda batch: changed(batch, speed=batch.column("speed") * 3.6), "implausible"),
    "mph": (lambda batch: changed(batch, speed=batch.column("speed") * 2.237), "implausible"),
}


def statuses(batch, arrivals, **options):
    """The status after each message, which comes at its time on the runner's clock."""
    with running(DEFAULT, **options) as (runner, _):
        for place, now in enumerate(arrivals):
            runner.feed(batch[place : place + 1], now)
            yield now, runner.status("car", now)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", JUDGED)
def test_a_sparse_feed_is_judged_and_its_stop_flagged(name, seed):
    events = judge(JUDGED[name](hard_stop(seed)), method=DEFAULT)
    (flag,) = flags(events, "raised")
    assert flag.t - NOON > STOP_AT
    assert flag.reasons[0].value < 0
    assert events[-1].judged_s >= 0.9 * events[-1].seconds


@pytest.mark.parametrize("name", ONE_SENDER)
def test_one_sender_is_not_taken_for_two(name):
    events = judge(ONE_SENDER[name](hard_stop()), method=DEFAULT)
    (flag,) = flags(events, "raised")
    assert flag.t - NOON > STOP_AT
    assert events[-1].judged_s >= 0.9 * events[-1].seconds


@pytest.mark.parametrize("every", [10, 18])
@pytest.mark.parametrize("column", ["speed", "ax", "ay", "yaw", "heading"])
def test_one_spike_in_a_sparse_feed_raises_nothing(column, every):
    batch = changed(Drive(10).cruise(40).batch("car", NOON)[::every])
    batch.column(column)[15] += 9 if column in ("speed", "ax", "ay") else 50
    assert flags(judge(batch, method=DEFAULT)) == []


@pytest.mark.parametrize("name", SAID)
def test_a_feed_that_cannot_be_judged_says_why_within_10_s(name):
    degrade, cause = SAID[name]
    batch = degrade(hard_stop())
    now, status = next(
        (now, status)
        for now, status in statuses(batch, np.linspace(0, len(hard_stop()) / 10, len(batch)))
        if status.status in (Status.NOT_JUDGED, Status.SENSOR_FAULT)
    )
    assert now < 10
    assert cause == (status.reason or status.sensor_fault["speed"])


@pytest.mark.parametrize("seconds", [1, 4, 6, 10, 30, 39, 60, 3600])
def test_a_stop_is_flagged_3_s_after_the_clock_steps_back(seconds):
    (flag,) = flags(judge(set_back(hard_stop(), seconds), method=DEFAULT), "raised")
    assert flag.reasons[0].value < 0


@pytest.mark.parametrize("degrade", [in_whole_seconds, in_bursts])
def test_messages_that_share_a_time_are_judged_as_at_10_hz(degrade):
    swerve = Drive(15, seed=3).cruise(20).swerve(6).cruise(10).batch("car", NOON)
    expected, found = (flags(judge(b, method=DEFAULT), "raised") for b in (swerve, degrade(swerve)))
    assert [flag.reasons[0].kpi for flag in found] == [expected[0].reasons[0].kpi]


def _thinned(batch, random):
    return batch[:: random.integers(2, 40)]


def _lossy(batch, random):
    return batch[random.random(len(batch)) > random.uniform(0.1, 0.6)]


def _without_sensors(batch, random):
    """Two at most: with no speed, `ax` or position, a moving vehicle looks like a parked one."""
    names = random.choice(["speed", "ax", "ay", "yaw", "heading", "lat"], 2)
    return changed(batch, **dict.fromkeys(names, random.choice([0, np.nan])))


TIMING = [
    _thinned,
    _lossy,
    lambda batch, random: congested(batch),
    lambda batch, random: in_whole_seconds(batch),
    lambda batch, random: in_bursts(batch, random.uniform(0.2, 2)),
    lambda batch, random: set_back(batch, random.uniform(1, 90)),
    lambda batch, random: with_another(batch, random.uniform(-30, 30)),
    lambda batch, random: changed(batch, t=np.minimum(batch.t, NOON + random.uniform(0, 40))),
]
VALUES = [
    _without_sensors,
    lambda batch, random: batch,
    lambda batch, random: changed(batch, ax=-batch.column("ax")),
    lambda batch, random: changed(batch, speed=0, ax=0, ay=0, yaw=0),
    lambda batch, random: changed(batch, speed=batch.column("speed") * 2.237),
]


@pytest.mark.parametrize("seed", [*range(120), 760, 990, 1032, 1232])
def test_a_hard_stop_is_flagged_or_the_status_says_why_not(seed):
    random = np.random.default_rng(seed)
    sound = hard_stop(seed % 10)
    batch = TIMING[seed % len(TIMING)](VALUES[seed % len(VALUES)](sound, random), random)
    arrivals = np.linspace(0, len(sound) / 10, len(batch))
    during = [status for now, status in statuses(batch, arrivals) if 0 < now - STOP_AT < 12]
    is_said = any(
        status.status in (Status.NOT_JUDGED, Status.SENSOR_FAULT)
        and (status.reason in HINDRANCES or status.sensor_fault)
        for status in during
    )
    assert is_said or any(status.status == Status.ABNORMAL for status in during)


def test_a_sound_feed_has_no_reason_and_a_slow_one_names_its_rate():
    for batch, reason in ((hard_stop(), None), (hard_stop()[::10], "low_rate")):
        found = statuses(batch, batch.t - NOON, host="car", conflicts=True)
        assert {status.reason for now, status in found if now > 3} == {reason}


def test_a_host_without_a_position_is_said_to_be_unwatched():
    batch = changed(hard_stop(), lat=np.nan, lon=np.nan)[:100]
    *_, (_, status) = statuses(batch, batch.t - NOON, host="car", conflicts=True)
    assert status.reason == "no_position"
    assert status.reason in HINDRANCES


def test_reversing_does_not_turn_braking_into_accelerating():
    drive = Drive(0)
    for _ in range(3):
        drive.change_speed(5, 2).cruise(1).change_speed(0, 2).cruise(2)
    backward = len(drive.batch("car", NOON))
    batch = drive.change_speed(15, 2).cruise(5).change_speed(0, 5.5).batch("car", NOON)
    batch.column("ax")[:backward] *= -1
    (flag,) = flags(judge(batch, method=DEFAULT), "raised")
    assert flag.reasons[0].value < 0


def test_no_position_is_saved(tmp_path):
    batch = hard_stop()[:100]
    with running(DEFAULT, tmp_path) as (runner, state):
        runner.feed(batch, 0.0)
        runner.save()
        record = zlib.decompress(state.history.checkpoint("car").record)
    assert not any(lat.tobytes() in record for lat in batch.column("lat"))
