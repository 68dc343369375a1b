"""Names that differ only in Unicode form are one vehicle, or one driver."""

import sqlite3

import pytest

from drivenorm.bsm import Batch, Categorical
from drivenorm.clock import Clock
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import check_settings
from drivenorm.state.database import read_state
from drivenorm.vehicle.feed import Feed
from drivenorm.vehicle.intake import Intake
from support.drives import DEFAULT, commute, feed, running, write_csv
from support.processes import drivenorm, printed

JOINED, APART = "Zo\u00eb", "Zoe\u0308"


def test_a_table_and_json_lines_give_one_vehicle(tmp_path):
    table = write_csv(tmp_path / "d.csv", commute(0, 20, JOINED), commute(1, 20, APART))
    lines = tmp_path / "d.jsonl"
    lines.write_text(drivenorm("convert", table).stdout.replace(JOINED, APART, 7))
    for file in (table, lines):
        rows = printed("convert", file, "--vehicle", APART)
        assert [row["sender"] for row in rows] == [JOINED] * len(lines.read_text().splitlines())


@pytest.mark.parametrize("configured", [JOINED, APART])
@pytest.mark.parametrize("sent", [JOINED, APART])
def test_a_topic_reaches_the_host_in_either_form(configured, sent):
    settings, topics = check_settings({"vehicle": configured}), Topics()
    (payload,) = ENCODERS["uper"](commute(0, 5)[:1])
    messages = [(topics.driver(sent), sent.encode(), False), (topics.bsm(sent), payload, False)]
    sign_on, batch = Intake(topics, Feed(settings).origin, Clock()).read(messages, 0.0)
    assert {settings.vehicle, sign_on[0], sign_on[1], batch.sender.first} == {JOINED}


def test_what_was_stored_under_both_forms_is_merged(tmp_path):
    drives = [commute(0, 60, JOINED), commute(0.1, 60, APART), commute(1, 60, APART)]
    keyed = [
        Batch(d.values, d.sender, driver=Categorical.repeat(d.sender.first, len(d))) for d in drives
    ]
    with running(DEFAULT, tmp_path, capacity=2) as (runner, state):
        feed(runner, *keyed)
        before = state.history.days(JOINED) + state.history.days(APART)
        latest = state.history.checkpoint(APART).t
    db = sqlite3.connect(tmp_path / "state.sqlite")
    db.executescript(
        "DROP TABLE delivery; DROP TABLE outbox; PRAGMA user_version = 4;"
        "CREATE TABLE outbox (place INTEGER PRIMARY KEY, topic, payload)"
    )
    db.close()

    with read_state(tmp_path) as state:
        assert state.history.vehicles() == [JOINED]
        after = state.history.days(JOINED)
        assert state.history.checkpoint(JOINED).t == latest
    assert (len(before), [day.driver for day in after]) == (3, [JOINED, JOINED])
    for total in (lambda d: d.table["n"].sum(), lambda d: d.moving_s, lambda d: d.coverage.seconds):
        assert sum(map(total, after)) == pytest.approx(sum(map(total, before)))
    assert printed("profile", "show", APART, "--json", "--state", tmp_path)[0]["table"]
