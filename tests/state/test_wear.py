"""What the state writes to a card, and the last good copy that is kept up to date in place."""

import contextlib
import shutil
import sqlite3

import pytest

from drivenorm.engine.history import Checkpoint
from drivenorm.settings import Settings
from drivenorm.state import recovery
from drivenorm.state.database import DATABASE, open_state, read_state
from drivenorm.state.live import LiveState
from drivenorm.state.outbox import Entry
from drivenorm.state.recovery import COPY, recover, refresh_copy
from support.drives import DEFAULT, commute, feed, running


def drive(folder, day, events):
    """A day's driving, whose events take the place of as many of the 500 kept ones."""
    with running(DEFAULT, folder) as (runner, state):
        feed(runner, commute(day, 60))
        payloads = (b"day %d, event %d." % (day, n) * 100 for n in range(events))
        state.outbox.add_copies(Entry("events/car", payload) for payload in payloads)
        state.outbox.note_sent(state.outbox.last, keep_after=state.outbox.last - 500)


def dump(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return sorted(db.iterdump())


def changed_bytes(before, after):
    blocks = (slice(at, at + 4096) for at in range(0, len(after), 4096))
    return 4096 * sum(before[block] != after[block] for block in blocks)


@pytest.fixture
def copy(tmp_path):
    """A last good copy that is a day behind."""
    drive(tmp_path, 0, 500)
    refresh_copy(tmp_path)
    drive(tmp_path, 1, 10)
    return tmp_path / COPY


def test_the_copy_takes_only_what_changed_and_keeps_nothing_that_went(tmp_path, copy):
    with copy.open("rb") as file:  # which would not see a new file under that name
        before = file.read()
        refresh_copy(tmp_path)
        file.seek(0)
        after = file.read()
    assert dump(copy) == dump(tmp_path / DATABASE)
    assert 0 < changed_bytes(before, after) < len(before) / 5
    assert b"day 0, event 9." not in after


def test_a_damaged_copy_is_made_anew(tmp_path, copy):
    copy.write_bytes(copy.read_bytes()[:100_000])
    refresh_copy(tmp_path)
    assert dump(copy) == dump(tmp_path / DATABASE)


def test_damaged_rows_never_reach_the_copy(tmp_path, copy):
    before = dump(copy)
    with open_state(tmp_path, DEFAULT) as state:
        state.db.execute("UPDATE days SET cells = substr(cells, 2)")
        state.commit()
    refresh_copy(tmp_path)
    assert dump(copy) == before
    assert [path.name for path in tmp_path.glob("last-good*")] == [COPY]


def test_a_copy_whose_update_was_cut_short_still_restores(tmp_path, copy, monkeypatch):
    before, cut = dump(copy), tmp_path / "cut"

    def cut_power(db):
        db.execute("PRAGMA main.cache_spill = 1")  # so that the file itself is half written
        db.execute("DELETE FROM outbox")
        shutil.copytree(tmp_path, cut, ignore=shutil.ignore_patterns("cut"))
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr(recovery, "_has_valid_contents", cut_power)
        refresh_copy(tmp_path)
    assert (cut / COPY).read_bytes() != copy.read_bytes()
    (cut / DATABASE).write_bytes(b"")
    assert recover(cut)
    assert dump(cut / DATABASE) == before


def test_a_vehicle_shrinks_the_pages_of_the_state_that_it_finds(tmp_path, copy):
    before = dump(tmp_path / DATABASE)
    with contextlib.closing(LiveState(Settings(state=tmp_path, vehicle="car"))) as live:
        assert live.fault is None
    with read_state(tmp_path) as state:
        layout = state.db.execute("SELECT * FROM pragma_page_size, pragma_journal_mode")
        assert layout.fetchall() == [(512, "wal")]
    assert dump(tmp_path / DATABASE) == before


def test_a_reader_does_not_keep_a_vehicle_from_saving(tmp_path, copy):
    settings = Settings(state=tmp_path, vehicle="car")
    with read_state(tmp_path) as reader, contextlib.closing(LiveState(settings)) as live:
        live.outbox.post(event := Entry("events/car", b"new"))
        live.flush_last()
        assert reader.outbox.undelivered() == [(*event, True)]


def test_a_checkpoint_keeps_its_size_during_a_trip(tmp_path):
    with open_state(tmp_path, DEFAULT) as state:

        def saved(on_trip, record):
            state.history.overwrite_checkpoints({"é": Checkpoint(1.5, on_trip, "", record)})
            return state.history.checkpoint("é").record

        assert saved(True, b"long") == b"long"
        assert saved(True, b"ab") == b"ab\0\0"
        assert saved(False, b"ab") == b"ab"
