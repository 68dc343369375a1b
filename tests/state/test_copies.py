"""The copies of sent events, through `profile reset`, `profile gather` and damage."""

from drivenorm.events import to_json
from drivenorm.settings import Settings
from drivenorm.state.database import DATABASE, open_state, read_state
from drivenorm.state.recovery import recover, refresh_copy
from support.processes import drivenorm, refusal


def event(number, vehicle="car", driver=""):
    payload = {"event_id": f"event-{number:04}", "driver": driver, "trace": "x" * 300}
    return f"drivenorm/events/local/{vehicle}", to_json(payload)


def store(folder, events, sent):
    with open_state(folder, Settings()) as state:
        for each in events:
            state.outbox.add(*each)
        state.outbox.note_sent(sent, keep_after=0)
        state.commit()


def held(folder):
    with read_state(folder) as state:
        return list(state.outbox.copies()), state.outbox.undelivered()


def test_a_reset_reaches_copies_that_have_outlasted_their_days(tmp_path):
    store(folder := tmp_path / "state", [event(0, driver="anna-key"), event(1, driver="ben")], 2)
    reset = "profile", "reset", "car", "--driver", "anna-key", "--yes"
    assert "1 event of 'anna-key'" in drivenorm(*reset).stderr
    assert b"anna-key" not in (folder / DATABASE).read_bytes()
    assert held(folder) == ([event(1, driver="ben")], [])
    assert "no profile" in refusal(*reset)


def test_gathering_moves_copies_as_copies_and_what_was_erased_leaves_none(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    store(one, [event(0), event(1), event(2, driver="anna")], 1)
    store(other, [event(3, "van"), event(4, "van")], 1)
    drivenorm("profile", "reset", "car", "--driver", "anna", "--yes", "--state", one)
    drivenorm("profile", "gather", one, other)
    assert held(tmp_path / "state") == (
        [event(0), event(3, "van")],
        [(*event(1), True), (*event(2, driver="anna"), False), (*event(4, "van"), True)],
    )


def test_damage_among_the_copies_neither_hides_what_waits_nor_sends_them_again(tmp_path):
    store(tmp_path, map(event, range(10)), 5)
    refresh_copy(tmp_path, for_any_change=True)
    store(tmp_path, map(event, range(10, 300)), 297)
    data = bytearray((tmp_path / DATABASE).read_bytes())
    page = data.index(b"event-0150") // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    (tmp_path / DATABASE).write_bytes(data)
    assert recover(tmp_path)
    copies, undelivered = held(tmp_path)
    assert undelivered == [(*event(number), True) for number in (297, 298, 299)]
    assert 280 < len(copies) == len(set(copies))
