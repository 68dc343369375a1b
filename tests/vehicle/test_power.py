"""The daemon after a power cut, and on a state that is damaged, too new or reset."""

import asyncio
import contextlib
import random
import sqlite3

import numpy as np
import pytest

from drivenorm.clock import Clock
from drivenorm.settings import Settings
from drivenorm.state.database import DATABASE, read_state
from drivenorm.state.live import with_live_state
from drivenorm.state.recovery import COPY, refresh_copy, set_aside
from drivenorm.state.schema import FORMAT
from support.drives import DAY, DEFAULT, NOON, commute, emergency_stop, feed, rows, running, ticks
from support.power import cut_power
from support.processes import drivenorm, eventually, refusal, stop
from support.rig import close_call

DAMAGE = {
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "emptied": lambda data: b"",
    "garbage": lambda data: (
        data[: (half := len(data) // 2)] + random.Random(0).randbytes(3000) + data[half + 3000 :]
    ),
}


def tables(folder):
    with read_state(folder) as state:
        return state.history.day_rows("car")


def files_naming(folder, *names):
    return [p.name for p in folder.iterdir() if any(n.encode() in p.read_bytes() for n in names)]


@pytest.mark.usefixtures("commit_first")
def test_kills_at_random_moments_lose_no_event(rig):
    toll = cut_power(rig.seed(), 6, finish_compile=False)
    assert toll.raised_flags
    assert toll.raised_conflicts
    assert toll.failed_starts == toll.damaged_states == toll.events_lost == toll.never_cleared == 0
    assert toll.most_learning_lost_s < 90  # 60 s, and patience with a replay 20 times as fast


@pytest.mark.usefixtures("commit_first")
def test_an_open_conflict_is_cleared_after_a_kill(rig):
    rig.link.cut()
    rig.start()
    rig.drive(close_call(NOON), 10, until=lambda: rig.cab.heard)
    rig.kill()
    rig.link.mode = "up"
    rig.launch()
    eventually(lambda: len([e for e in rig.events() if e["type"] == "conflict"]) == 2)
    raised, cleared = (event for event in rig.events() if event["type"] == "conflict")
    assert raised == rig.warnings()[0]
    assert (cleared["state"], cleared["episode_id"]) == ("cleared", raised["episode_id"])
    assert cleared["interrupted"]


@pytest.mark.parametrize("is_state_lost", [False, True])
@pytest.mark.usefixtures("commit_first")
def test_a_kill_after_a_stop_does_not_make_its_flag_milder(rig, is_state_lost):
    ax = np.repeat([0, -4.8, -11.5, 0], [100, 10, 10, 10])
    drive = rows(ticks(NOON + DAY, 13), speed=(16.3 + np.cumsum(ax) / 10).clip(0), ax=ax, ay=0)
    rig.seed(1).link.cut()
    rig.start()
    rig.drive(drive[:95])
    rig.drive(drive[95:], speed=1)
    eventually(lambda: rig.warnings()[-1:] and rig.warnings()[-1]["severity"] == "high")
    rig.kill()
    if is_state_lost:
        drivenorm("profile", "reset", "car", "--yes")
    rig.link.mode = "up"
    rig.launch(speed=5)
    (cleared,) = eventually(lambda: [e for e in rig.events() if e.get("state") == "cleared"])
    assert (cleared["severity"], cleared.get("interrupted", False)) == ("high", is_state_lost)
    assert min(filter(None, cleared["trace"]["ax"])) < (-6 if is_state_lost else -11)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_set_aside_and_the_last_good_copy_used(rig, damage):
    refresh_copy(rig.seed().state)
    learned, path = tables(rig.state), rig.state / DATABASE
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    assert rig.start()["damaged_states"] == 1
    assert (rig.state / "damaged-1" / DATABASE).read_bytes() == damaged
    assert tables(rig.state) == learned


def test_a_state_of_a_newer_format_is_refused_untouched(rig):
    with contextlib.closing(sqlite3.connect(path := rig.seed(1).state / DATABASE)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = path.read_bytes()
    assert "newer release" in refusal("run", "--vehicle", "car", "--broker", rig.local.url)
    assert path.read_bytes() == before
    assert not set_aside(rig.state)


def test_a_reset_leaves_no_name_behind_and_an_open_flag_still_clears(rig):
    names, fleet = ("zq-van", "annabel"), {"vehicle": None, "fleet": True, "speed": 20}
    rig.start(**fleet)
    rig.cab.publish("drivenorm/driver/zq-van", "annabel")
    rig.drive(emergency_stop(0, "zq-van")[:104])
    eventually(rig.open_episodes)
    stop(rig.daemon)
    assert COPY in files_naming(rig.state, "annabel")

    drivenorm("profile", "reset", "zq-van", "--yes")
    assert files_naming(rig.state, *names) == [DATABASE]  # in the `cleared` that it still owes
    rig.link.cut()
    rig.start(**fleet)
    eventually((rig.state / COPY).exists)
    rig.link.mode = "up"
    rig.health(lambda health: not health["outbox"] and not rig.open_episodes())
    stop(rig.daemon)
    assert files_naming(rig.state, *names) == []


def test_the_last_good_copy_is_made_once_a_day_of_driving(tmp_path):
    def copy_after(drive):
        with running(DEFAULT, tmp_path) as (runner, _):
            feed(runner, drive)
        refresh_copy(tmp_path)
        return (tmp_path / COPY).read_bytes()

    first = copy_after(commute(0, 60))
    assert copy_after(emergency_stop(0.1)) == first
    assert copy_after(commute(1, 60)) != first


def test_damage_that_a_link_comes_upon_is_repaired_without_a_restart(tmp_path):
    with running(DEFAULT, tmp_path) as (runner, _):
        feed(runner, commute(0, 60))
    refresh_copy(tmp_path)

    async def serve(state):
        if set_aside(tmp_path):
            raise StopAsyncIteration(len(state.history.days("car", 0, 10**6)))
        for path in tmp_path.glob(f"{DATABASE}*"):
            path.write_bytes(bytes(path.stat().st_size))
        raise ExceptionGroup("a link", [sqlite3.DatabaseError("malformed")])

    with pytest.raises(StopAsyncIteration, match="1"):
        asyncio.run(with_live_state(Settings(state=tmp_path), Clock(), serve))
