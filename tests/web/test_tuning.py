"""What the tuning page says that a stricter level would keep, and which boxes differ."""

import json
import re
import time

import pytest

from drivenorm.cloud.store import tuning, writes
from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Scope
from support.dashboard import dashboard
from support.drives import DAY, NOON
from support.stores import conflict, fill, flag, impact, trip


@pytest.mark.parametrize(
    ("kind", "sensitivity", "score", "lost_at"),
    [
        ("acute", 3, 1.05, [1, 2]),
        ("acute", 3, 1.2, [1]),
        ("acute", 3, 1.31, []),
        ("acute", 5, 1.2, [1, 2, 3]),
        ("acute", 1, 1.0, []),
        ("sustained", 3, 1.31, [1, 2]),
        ("sustained", 3, 1.5, [1]),
        ("impact", 5, 1.0, []),
        ("acute", None, 1.0, []),
        ("successive", None, None, []),
    ],
)
def test_a_score_is_read_against_its_own_level(kind, sensitivity, score, lost_at):
    assert [n for n in tuning.LEVELS if tuning.is_lost(kind, sensitivity, score, n)] == lost_at


def test_the_page_counts_what_each_level_loses_by_verdict(tmp_path):
    scores = [("a", 3, 1.05), ("a", 3, 1.2), ("a", 3, 2.0), ("b", 2, 1.05), ("b", None, None)]
    events = [
        flag(name, NOON + n, sensitivity=level, score=score)
        for n, (name, level, score) in enumerate(scores)
    ]
    events += [impact("a", NOON + 9, sensitivity=3), conflict("a", NOON + 10)]
    events += [flag("a", NOON - 9 * DAY, sensitivity=5, score=1.0)]
    with open_store(fill(tmp_path, events)) as db, db:
        writes.set_verdict(db, 1, "trivial", "")
        writes.set_verdict(db, 2, "confirmed", "")
        found = tuning.forecast(db, Scope(NOON, NOON + DAY))
    assert found.lost == {2: {"trivial": 1}, 1: {"trivial": 1, "confirmed": 1, "unreviewed": 1}}
    assert (found.levels, found.impacts, found.unscored) == ({3: 3, 2: 1}, 1, 1)
    with dashboard(tmp_path) as ask:
        page = ask("/tuning")[1]
        assert re.findall(r"Level (\d) would keep (\d) of 6", page) == [("2", "5"), ("1", "3")]
        assert re.findall(r'href="/events/(\d+)', page) == ["2"]
        assert "Level 1 would keep 1 of 2" in ask("/tuning", vehicle="b")[1]
        assert "No flag of this period" in ask("/tuning", to="2020-01-01")[1]


def test_a_box_that_differs_is_named(tmp_path):
    boxes = {"a": ("aaaa", 3), "b": ("aaaa", 3), "<c>": ("cccc", 2), "d": (None, None)}
    events = [trip(name, NOON, 1, sensitivity=level) for name, (_, level) in boxes.items()]
    with open_store(fill(tmp_path, [*events, flag("<c>", NOON - DAY, sensitivity=3)])) as db, db:
        for name, (settings, _) in boxes.items():
            health = {"online": True, "status": "normal", "settings": settings or ""}
            row = [name, time.time(), json.dumps(health).encode()]
            db.execute("INSERT INTO daemons VALUES (?, ?, 1, ?)", row)
        found = [([box.name for box in each.boxes], each.levels) for each in tuning.setups(db)]
    assert found == [(["a", "b"], {3: 2}), (["<c>"], {2: 1}), (["d"], {})]
    with dashboard(tmp_path) as ask:
        page = ask("/tuning")[1]
    assert "2 different setups" in page
    assert '<a href="/vehicle?vehicle=%3Cc%3E">&lt;c&gt;</a>' in page
