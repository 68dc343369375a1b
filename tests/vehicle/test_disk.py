"""The daemon on a disk that is full or read-only, at its outbox's bound, and over months."""

import asyncio
import contextlib
import sqlite3

import psutil
import pytest

from drivenorm.engine.history import Checkpoint
from drivenorm.settings import Settings
from drivenorm.state.database import DATABASE
from drivenorm.state.live import LiveState
from drivenorm.state.outbox import Entry, FallbackClear
from support.drives import emergency_stop
from support.months import live_through
from support.processes import eventually, stop


def set_full(rig, full):
    """No file can grow, the daemon's log included."""
    daemon = psutil.Process(rig.daemon.pid)
    _, most = daemon.rlimit(psutil.RLIMIT_FSIZE)
    daemon.rlimit(psutil.RLIMIT_FSIZE, (0 if full else most, most))


def set_read_only(rig, read_only):
    """SQLite will not write under a write version above 2, not even for root."""
    with (rig.state / DATABASE).open("r+b") as file:
        file.seek(18)
        file.write(b"\3" if read_only else b"\2")


@pytest.mark.parametrize("fault", ["fills up", "full at the start", "read-only"])
def test_it_warns_and_delivers_without_a_disk_and_saves_when_that_is_back(rig, fault):
    set_read_only(rig.seed(), fault == "read-only")
    rig.launch(speed=20)
    if fault == "fills up":
        rig.health()
    set_full(rig, fault != "read-only")
    rig.health(lambda health: health["cloud_connected"])
    rig.drive(emergency_stop(3))
    eventually(lambda: rig.warnings() and not rig.missing())
    rig.link.cut()
    rig.health(lambda health: health["storage_fault"] and not health["cloud_connected"])
    rig.drive(emergency_stop(4))
    eventually(rig.missing)
    rig.catch_up()

    (set_read_only if fault == "read-only" else set_full)(rig, False)
    rig.health(lambda health: not health["storage_fault"])
    eventually(lambda: rig.stored_days() == [0, 1, 2, 3, 4])
    rig.kill()
    rig.link.mode = "up"
    assert rig.start()["damaged_states"] == 0
    eventually(lambda: not rig.missing())


def test_a_full_outbox_says_so_and_its_episodes_still_clear(rig):
    rig.link.cut()
    rig.start(max_outbox=1, speed=20)
    for day in range(3):
        rig.drive(emergency_stop(day))
    assert rig.catch_up()["outbox_full"]
    assert rig.health(lambda health: health["events_lost"] >= 4)["outbox"] == 3
    rig.link.mode = "up"
    rig.health(lambda health: not health["outbox_full"])
    eventually(lambda: rig.events()[:3] == rig.warnings()[:3])
    assert [event.get("state") for event in rig.events()[:3]] == ["raised", None, "cleared"]
    stop(rig.daemon)
    assert rig.daemon.log.read_text().count("the outbox is full") == 1


def test_memory_and_disk_stay_flat_once_the_kept_days_are_full(rig):
    rig.start(speed=500)
    memory, _ = live_through(rig, range(10), 0, 10)
    live_through(rig, range(10, 62), 0, 10)
    days, size = len(rig.stored_days()), (rig.state / DATABASE).stat().st_size
    later, folder = live_through(rig, range(62, 70), 0, 10)
    assert later - memory < 10e6
    assert len(rig.stored_days()) <= days + 1 < 65
    assert size < folder < 6e6


def test_what_an_unreadable_state_held_is_delivered_once_it_is_back(tmp_path):
    old, clear, new = (Entry("events", word) for word in (b"raised", b"cleared", b"new"))
    settings = Settings(state=tmp_path / "state")
    with contextlib.closing(LiveState(settings)) as state:
        state.outbox.post(old, opens=FallbackClear("episode", "car", True, *clear))
        state.flush_last()
    (path := settings.state / DATABASE).rename(away := tmp_path / "away")
    path.mkdir()  # which nobody can open
    with contextlib.closing(LiveState(settings)) as state:
        assert state.fault
        state.outbox.post(new)
        path.rmdir()
        away.rename(path)
        state.flush_last()
        assert state.fault is None
        assert [Entry(*row[1:]) for row in asyncio.run(state.outbox.take(10))] == [old, new, clear]


def test_a_start_with_the_same_settings_waits_for_no_commit(tmp_path):
    def written_by_a_start(**method):
        with contextlib.closing(LiveState(Settings(state=tmp_path, **method))):
            return (tmp_path / f"{DATABASE}-wal").stat().st_size

    written_by_a_start()
    assert not written_by_a_start()
    assert written_by_a_start(sensitivity=4)


def test_stopping_with_no_disk_and_no_cloud_says_what_is_lost(rig):
    rig.link.cut()
    rig.start(speed=20)
    set_full(rig, True)
    rig.drive(emergency_stop(0))
    rig.health(lambda health: health["storage_fault"] and health["outbox"])
    rig.daemon.terminate()
    assert rig.daemon.wait(30) == 1


def test_a_last_write_that_is_too_large_still_saves_the_events_at_risk(tmp_path):
    copy, raised, clear = (Entry("events", each) for each in (bytes(50_000), b"raised", b"cleared"))
    settings = Settings(state=tmp_path)
    with contextlib.closing(LiveState(settings)) as state:
        state._opened.writer.db.execute("PRAGMA max_page_count = 50")  # as on a full disk
        state.outbox.post(copy)
        state.outbox.settle(asyncio.run(state.outbox.take(1))[0].place, None)
        state.outbox.post(raised, opens=FallbackClear("episode", "car", True, *clear))
        state.history.save_checkpoint("car", Checkpoint(1.0, True, "", bytes(50_000)))
        state.flush_last()
        assert (state.fault, state.outbox.at_risk) == ("database or disk is full", 0)
    assert (tmp_path / "reserve").stat().st_size == 2**20
    with contextlib.closing(LiveState(settings)) as state:
        assert [Entry(*row[1:]) for row in asyncio.run(state.outbox.take(10))] == [raised, clear]


def test_a_reserve_that_was_made_on_a_nearly_full_disk_is_filled_up(tmp_path):
    (reserve := tmp_path / "reserve").write_bytes(bytes(100))
    with contextlib.closing(LiveState(Settings(state=tmp_path))):
        assert reserve.stat().st_size == 2**20


def test_the_cab_and_the_cloud_hear_while_a_commit_hangs(rig):
    rig.start(speed=20)
    with contextlib.closing(sqlite3.connect(rig.state / DATABASE)) as other:
        other.execute("BEGIN IMMEDIATE")  # the daemon's write waits 5 s for this lock
        rig.drive(emergency_stop(0))
        eventually(lambda: rig.warnings() and not rig.missing())
        assert "cannot save" not in rig.daemon.log.read_text()
    eventually(lambda: rig.stored_days() == [0])
