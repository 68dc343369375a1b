"""Conflicts that cannot be watched are said, for as long as that lasts."""

import itertools

import numpy as np
import pytest

from drivenorm.bsm import Batch, Categorical
from drivenorm.engine.conflict import watcher
from drivenorm.engine.runner import Listener
from drivenorm.events import HINDRANCES
from drivenorm.names import NEIGHBOUR
from drivenorm_sim.driving import interleave
from support.drives import DEFAULT, NOON, rows, running, ticks


def northward(sender, seconds, lon=-83.0, name="", start=0):
    t = ticks(NOON + start, seconds)
    lat = 42 + (t - NOON) * 10 / 111_200
    values = rows(t, speed=10.0, lat=lat, lon=lon, heading=0.0, ax=0.0, ay=0.0, yaw=0.0).values
    return Batch(values, Categorical.repeat(sender, len(t)), Categorical.repeat(name, len(t)))


def during(batch, start, end):
    return (batch.t >= NOON + start) & (batch.t < NOON + end)


def reasons(batch):
    """When the host's reported reason changed, and to what."""
    listener, changes = Listener(), [(0, None)]
    listener.status_changed = lambda status: changes.append((now, status.reason))
    with running(DEFAULT, host="car", conflicts=True, listener=listener) as (runner, _):
        for now in range(1, 60):
            runner.feed(batch[during(batch, now - 1, now)], now)
            runner.tick(now)
    return [new for old, new in itertools.pairwise(changes) if old[1] != new[1]]


@pytest.mark.parametrize(
    "lost",
    [{"lat": np.nan}, {"lat": 0.0, "lon": 0.0, "speed": 0.0}, {"lat": 42.002}, {"speed": np.nan}],
    ids=["absent", "zero", "stuck", "no speed"],
)
def test_a_neighbour_that_cannot_be_placed_is_said(lost):
    other = northward(NEIGHBOUR, 40, -83.001, "0a", start=20)
    for field, value in lost.items():
        other.column(field)[during(other, 20, 40)] = value
    batch = interleave([northward("car", 60), other])
    (said, reason), (unsaid, none) = reasons(batch)
    assert (reason, none) == ("unplaced_neighbour", None)
    assert reason in HINDRANCES
    assert 25 <= said < 30
    assert 40 < unsaid < 45


def test_a_neighbours_brief_loss_of_position_is_not_said():
    other = northward(NEIGHBOUR, 60, -83.001, "0a")
    other.column("lat")[during(other, 0, 3) | during(other, 20, 24)] = np.nan
    batch = interleave([northward("car", 60), other])
    assert reasons(batch) == []


def test_neighbours_past_the_limit_are_said(monkeypatch):
    monkeypatch.setattr(watcher, "MAX_TRACKS", 3)
    others = [northward(NEIGHBOUR, 10, -83 - n / 1000, f"0{n}", start=20) for n in (1, 2, 3)]
    batch = interleave([northward("car", 60), *others])
    (said, reason), (unsaid, none) = reasons(batch)
    assert (said, reason, none) == (21, "too_many_neighbours", None)
    assert reason in HINDRANCES
    assert 30 < unsaid < 35


def test_a_scan_names_a_brief_loss_of_position_and_only_whose_it_is():
    lost, listener, named = northward("lost", 60, -83.001), Listener(), set()
    lost.column("lat")[during(lost, 20, 30)] = np.nan
    listener.status_changed = lambda status: named.add((status.vehicle, status.reason))
    with running(DEFAULT, capacity=2, conflicts=True, listener=listener) as (runner, _):
        list(runner.scan([interleave([northward("sound", 60), lost])]))
    assert named == {("sound", None), ("lost", "no_position")}
