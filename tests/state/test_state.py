import sqlite3
import stat

import pytest

from drivenorm.errors import UserError
from drivenorm.state.database import open_state, read_state
from support.drives import PAPER, commute, feed, running


def test_a_state_has_one_writer_and_any_readers(tmp_path):
    with open_state(tmp_path, PAPER) as writer:
        writer.commit()
        with pytest.raises(UserError, match="in use by another"), open_state(tmp_path, PAPER):
            pass
        with read_state(tmp_path) as state:
            assert state.method == PAPER


def test_state_files_are_private(tmp_path):
    with open_state(tmp_path / "new", PAPER):
        paths = [tmp_path / "new", *(tmp_path / "new").iterdir()]
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}


def test_a_newer_state_is_refused_untouched(tmp_path):
    with sqlite3.connect(path := tmp_path / "state.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(UserError, match="newer release"), open_state(tmp_path, PAPER):
        pass
    assert path.read_bytes() == before


def test_the_latest_day_and_the_sixty_with_data_before_it_are_kept():
    with running() as (runner, state):
        feed(runner, *(commute(3 * day, 10) for day in range(70)))
        assert [day.number - 19_700 for day in state.history.days("car")] == list(range(27, 210, 3))


def test_the_outbox_keeps_its_order_across_a_restart(tmp_path):
    with open_state(tmp_path, PAPER) as state:
        for payload in (b"1", b"2", b"3"):
            state.outbox.add("topic", payload)
        state.outbox.note_sent(1, keep_after=0)
        state.commit()
    with open_state(tmp_path, PAPER) as state:
        assert [entry.payload for entry in state.outbox.undelivered()] == [b"2", b"3"]
