"""Valid but odd messages, which must neither break a page nor skew the figures."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.cloud.fleet import read_fleet
from drivenorm.cloud.ingest import Ingest
from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.database import scratch_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.settings import Settings
from drivenorm.web import exports
from drivenorm.web.report import write_report
from support.drives import DAY, NOON
from support.stores import flag, trip

HOURS = st.integers(0, 30)


def add(db, *events):
    for event in events:
        writes.add_event(db, event["vehicle"], json.dumps(event).encode(), 0)


def trace(offsets, values):
    limits = {"ax_neg": values, "ax_pos": values}
    return {"offset_s": offsets, "speed": values, "ax": values, "ay": values, "limits": limits}


@given(st.dictionaries(HOURS, HOURS), HOURS, HOURS, st.sampled_from([frozenset(), frozenset("a")]))
def test_a_period_has_the_hours_that_lie_within_it(trips, first, length, vehicles):
    with scratch_store() as db:
        add(db, *(trip("a", start * 3600, hours) for start, hours in trips.items()))
        found = queries.totals(db, Scope(first * 3600, (first + length) * 3600, vehicles))
    hours = sum(max(min(s + h, first + length) - max(s, first), 0) for s, h in trips.items())
    assert sum(each["seconds"] for each in found.values()) == pytest.approx(hours * 3600)


def test_an_open_period_holds_every_hour_and_no_trip_has_more_than_its_length():
    with scratch_store() as db:
        add(db, trip("a", NOON, 8), trip("b", NOON + 3600, 1, seconds=10**10, judged_s=10**10))
        totals = queries.totals(db, queries.clamp_to_data(db, Scope()))[""]
    assert totals["seconds"] == totals["judged"] == 9 * 3600 + 2


def test_odd_traces_and_times_are_reported_and_exported():
    odd = [([], []), ([None], [None]), ([0], [0]), ([0, 5e-324], [5e-324, 0]), ([-1e9, 1e9],) * 2]
    events = [flag("a", NOON + n, trace=trace(*columns)) for n, columns in enumerate(odd)]
    events += [flag("a", 0, reasons=[], later=10**400), trip("a", 0, 4e9 / 3600 - 1)]
    with scratch_store() as db:
        add(db, *events, flag("a", 4e9) | {"t": 0})
        assert '<dd id="flags">7</dd>' in write_report(
            db, queries.clamp_to_data(db, Scope()), Settings()
        )
        assert all(each.end >= each.start for each in queries.episodes(db, Scope(), "worst"))
        assert len(list(exports.as_json_lines(db, Scope()))) == 8
        assert b"".join(exports.as_csv(db, Scope(), Settings().time_zone)).count(b"\n") == 8


@pytest.mark.parametrize(
    ("value", "kept"),
    [(b'"\xff"', 0), (b"[" * 500 + b"]" * 500, 0), (b'"\\"' + b"[" * 500 + b'"', 1)],
    ids=["not UTF-8", "deep", "brackets in a text"],
)
def test_bad_utf8_or_deep_nesting_in_an_unknown_field_is_rejected(value, kept):
    payload = json.dumps(flag("a", NOON, later="?")).encode().replace(b'"?"', value)
    with scratch_store() as db:
        writes.add_event(db, "a", payload, 0)
        assert len(list(queries.payloads(db, Scope()))) == kept
        assert queries.metadata(db).get("skipped: malformed", 0) == 1 - kept


@pytest.mark.parametrize(("retained", "condition"), [(False, "no_data"), (True, "silent")])
def test_an_unchanged_health_report_counts_as_heard_unless_it_was_retained(retained, condition):
    with scratch_store() as db:
        writes.save_health(
            db, "a", health := b'{"online":true}', True, time.time() - 4 * DAY, False
        )
        Ingest(db, "drivenorm", 10).store([("drivenorm/health/a", health, retained)])
        assert [v.condition for v in read_fleet(db, time.time())] == [condition]


@pytest.mark.parametrize("has_daemon", [False, True])
def test_a_status_is_not_shown_as_current_without_a_recent_status_or_health_report(has_daemon):
    status = b'{"vehicle":"a","status":"learning","progress":1e308}'
    messages = [("drivenorm/status/local/a", status, False)]
    messages += [("drivenorm/health/fleet", b'{"online":true}', False)] * has_daemon
    with scratch_store() as db:
        Ingest(db, "drivenorm", 10).store(messages)
        for later, condition in [(0, "learning"), (DAY, "offline")]:
            assert read_fleet(db, time.time() + later)[0][:3] == ("a", condition, 1)


def test_erasing_a_driver_leaves_no_flag_that_is_counted_but_cannot_be_opened():
    with scratch_store() as db:
        add(db, flag("a", NOON, "raised"), flag("a", NOON, driver="ann"))
        writes.erase(db, "driver", "ann")
        assert not queries.totals(db, Scope())
