"""A hard stop is flagged, or the status says within 10 s that it could not have been."""

import zlib

import numpy as np
import pytest

from drivenorm.bsm import Batch
from drivenorm.events import HINDRANCES, Status
from drivenorm_sim.driving import Drive
from support.drives import DEFAULT, NOON, flags, judge, running

STOP_AT = 40


def hard_stop(seed=0):
    drive = Drive(18 + seed, seed).cruise(STOP_AT + seed / 7).change_speed(0, 8).cruise(12)
    return drive.batch("car", NOON)


def changed(batch, **columns):
    batch = Batch(batch.values.copy(), batch.sender)
    for name, value in columns.items():
        batch.column(name)[:] = value
    return batch


def congested(batch):
    """One message in six, and all of them while it brakes past 0.4 g, as in SAE J2945/1."""
    return batch[(np.arange(len(batch)) % 6 == 0) | (batch.column("ax") < -3.92)]


def set_back(batch, seconds):
    return changed(batch, t=batch.t - seconds * (batch.t > NOON + STOP_AT - 3))


JUDGED = {
    "congested": congested,
    "3 Hz": lambda batch: batch[::3],
    "1 Hz": lambda batch: batch[::10],
    "1 Hz, speed alone": lambda batch: changed(batch[::10], ax=np.nan, ay=np.nan, yaw=np.nan),
    "whole seconds": lambda batch: changed(batch, t=np.floor(batch.t)),
    "bursts": lambda batch: changed(batch, t=np.ceil(batch.t) + (batch.t - np.ceil(batch.t)) / 100),
}
SAID = {
    "0.4 Hz": (lambda batch: batch[::25], "low_rate"),
    "frozen times": (lambda batch: changed(batch, t=NOON), "bad_times"),
    "set back": (lambda batch: set_back(batch, 30), "bad_times"),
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


@pytest.mark.parametrize("column", ["speed", "ax", "ay", "yaw", "heading"])
def test_one_spike_in_a_sparse_feed_raises_nothing(column):
    batch = changed(Drive(10).cruise(30).batch("car", NOON)[::10])
    batch.column(column)[15] += 9 if column in ("speed", "ax", "ay") else 50
    assert flags(judge(batch, method=DEFAULT)) == []


@pytest.mark.parametrize("name", SAID)
def test_a_feed_that_cannot_be_judged_says_why_within_10_s(name):
    degrade, cause = SAID[name]
    batch = degrade(hard_stop())
    begins = STOP_AT - 3 if name == "set back" else 0
    now, status = next(
        (now, status)
        for now, status in statuses(batch, np.linspace(0, len(hard_stop()) / 10, len(batch)))
        if status.status in (Status.NOT_JUDGED, Status.SENSOR_FAULT)
    )
    assert begins < now < begins + 10
    assert cause == (status.reason or status.sensor_fault["speed"])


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
