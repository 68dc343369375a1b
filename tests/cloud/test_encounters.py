"""An encounter between two of the fleet's vehicles counts once, and each keeps its own side."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.database import open_store, scratch_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.events import from_json
from drivenorm.scanning.output import Summary
from drivenorm.settings import Settings
from drivenorm.web.exports import as_csv, as_json_lines, as_labels
from support.drives import NOON
from support.stores import conflict, fill


def add(db, events, now=0):
    for event in events:
        writes.add_event(db, event["vehicle"], json.dumps(event).encode(), now)


def listed(db, **scope):
    """The vehicles in the list, whose length the total must have."""
    found = [each.record.vehicle for each in queries.episodes(db, Scope(**scope), "worst")]
    assert queries.totals(db, Scope(**scope)).get("", {"conflict": 0})["conflict"] == len(found)
    return sorted(found)


def scanned(events):
    """By vehicle and then merged, as a cluster does it."""
    whole = Summary()
    for vehicle in {event["vehicle"] for event in events}:
        own = Summary()
        own.add(from_json(json.dumps(each)) for each in events if each["vehicle"] == vehicle)
        whole.merge(own)
    return whole.counts["conflicts"]


def episode(vehicle, offset, **fields):
    return [conflict(vehicle, NOON + offset, state, **fields) for state in ("raised", "cleared")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (episode("a", 0, seconds=1), episode("b", 5), "a"),
        (episode("a", 0, seconds=1), episode("b", 5.1), "ab"),
        (episode("a", 0, seconds=900), episode("b", 899, severity="high"), "b"),
        (episode("a", 0), episode("b", 0, pair="other"), "ab"),
        (episode("a", 0, pair=""), episode("b", 0, pair=""), "ab"),
        (episode("a", 0, seconds=1), episode("a", 2), "aa"),
        (episode("a", 0)[:1], episode("b", 3600), "ab"),
    ],
)
def test_what_is_one_encounter_in_any_order(first, second, expected):
    for events in itertools.permutations(first + second):
        with scratch_store() as db:
            add(db, events)
            assert listed(db) == list(expected)
        assert scanned(events) == len(expected)


@given(
    st.dictionaries(
        st.tuples(st.sampled_from("abc"), st.integers(0, 60)), st.integers(0, 20), max_size=8
    ),
    st.randoms(),
)
def test_the_store_and_a_scan_agree_also_after_a_deletion(spans, rng):
    events = [e for (name, t), seconds in spans.items() for e in episode(name, t, seconds=seconds)]
    rng.shuffle(events)
    with scratch_store() as db:
        for event in events:
            add(db, [event], now=0 if event["vehicle"] == "a" else 2)
        assert len(listed(db)) == scanned(events)
        writes.prune(db, 1, 2)
        assert len(listed(db)) == scanned([each for each in events if each["vehicle"] != "a"])


@pytest.fixture
def db(tmp_path):
    events = episode("a", 0, driver="ann", severity="high") + episode("b", 1, driver="bob")
    with open_store(fill(tmp_path, events)) as db:
        yield db


def test_each_side_keeps_its_own_and_both_are_exported(db):
    for names, expected in (("a", "a"), ("b", "b"), ("ab", "a"), ("bc", "b")):
        assert listed(db, vehicles=frozenset(names)) == [expected]
    assert listed(db, driver="bob") == ["b"]
    assert (listed(db, end=NOON + 0.5), listed(db, start=NOON + 0.5)) == (["a"], [])
    for by in ("vehicle", "driver"):
        assert [own["conflict"] for own in queries.totals(db, Scope(), by).values()] == [1, 1]
    (other,) = queries.other_sides(db, next(queries.episodes(db, Scope(), "worst")).id)
    writes.set_verdict(db, other.id, "confirmed", "")
    assert b"".join(as_csv(db, Scope(), Settings().time_zone)).count(b",conflict,") == 2
    assert len(list(as_json_lines(db, Scope()))) == 5
    assert b"\nb," in b"".join(as_labels(db, Scope()))


@pytest.mark.parametrize(
    ("column", "name", "left"),
    [("vehicle", "a", "b"), ("vehicle", "b", "a"), ("driver", "ann", "b")],
)
def test_erasing_one_side_leaves_the_other_whole(db, column, name, left):
    assert writes.erase(db, column, name) == 2
    assert listed(db) == [left]
    assert len(list(queries.payloads(db, Scope()))) == 2


def test_a_crowd_with_one_pair_hides_nothing_for_good():
    with scratch_store() as db:
        for number in range(100):
            add(db, episode(f"v{number}", number), now=number)
        writes.prune(db, 99, 100)
        assert listed(db) == ["v99"]


@pytest.mark.parametrize(
    ("severity", "level"), [(None, "medium"), ("high", "high"), ("low", "low")]
)
def test_a_conflict_has_its_own_severity_or_else_the_old_rule(severity, level):
    with scratch_store() as db:
        add(db, [conflict("a", NOON, ttc=0.2, severity=severity)])
        assert next(queries.episodes(db, Scope(), "worst")).record.level == level
