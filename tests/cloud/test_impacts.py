"""Escalations, and vehicles after an impact, in the store and the monitor."""

import itertools
import json

import pytest
from rich.console import Console

from drivenorm.cloud.fleet import CONDITIONS, read_fleet
from drivenorm.cloud.monitor import Board
from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.database import scratch_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.mqtt.health import LAST_WILL
from drivenorm.mqtt.topics import Topics
from support.drives import DAY, NOON
from support.stores import escalation, flag, impact, trip


def add(db, *events):
    for event in events:
        writes.add_event(db, event["vehicle"], json.dumps(event).encode(), NOON)


@pytest.mark.parametrize(
    ("clear", "shown"),
    [
        (None, "high"),
        ({"severity": "low", "interrupted": True}, "high"),
        ({"severity": "high", "score": 2.0}, "cleared"),
    ],
)
def test_an_episode_is_described_alike_in_any_order(clear, shown):
    events = [flag("a", NOON, "raised", severity="low")]
    events += [escalation("a", NOON, severity) for severity in ("medium", "high")]
    events += [flag("a", NOON, **clear)] if clear else []
    for order in itertools.permutations(events):
        with scratch_store() as db:
            add(db, *order, *order, flag("b", NOON + 9, severity="medium", score=9))
            worst, _ = queries.episodes(db, Scope(), "worst")
            assert (worst.record.event_id, worst.record.level) == (f"e{NOON}-{shown}", "high")
            assert (worst.end is None) == (clear is None)
            assert worst.interrupted == ("interrupted" in (clear or {}))
            assert queries.totals(db, Scope(), "vehicle")["a"] == {"flag": 1, "unreviewed": 1}


def health(standing, status="normal", **fields):
    return {"online": True, "status": status, "standing": standing} | fields


def whole_trip(start, seconds, metres):
    counts = {"seconds": seconds, "judged_s": seconds, "abnormal_s": 0}
    return trip("a", start, seconds / 3600, distance_m=metres) | counts


def flag_at(t, speed):
    reason = {"kpi": "ax_neg", "value": -5, "limit": -4, "speed": speed, "text": "Hard stop"}
    return flag("a", t, reasons=[reason])


RAISED, STOOD = impact("a", NOON, "raised"), impact("a", NOON, aftermath="stood")
NORMAL, NO_DATA = ({"vehicle": "a", "status": status} for status in ("normal", "no_data"))
STORIES = {
    "only the raise": ([health(False), RAISED, LAST_WILL], "impact_lost"),
    "struck while parked": ([health(True), RAISED, LAST_WILL], "impact_lost"),
    "still heard": ([RAISED], "impact"),
    "stands": ([RAISED, health(True)], "impact_stood"),
    "stops in order": ([STOOD, NO_DATA, health(True, online=False)], "impact_stood"),
    "silent unit": ([RAISED, NO_DATA, *[health(False, "no_data")] * 6], "impact_lost"),
    "no speed": ([STOOD, *[health(False, sensor_fault={"speed": "stuck"})] * 2], "impact_stood"),
    "forgotten by its fleet": ([impact("a", NOON, aftermath="silent"), b""], "impact_lost"),
    "the same trip": ([STOOD, whole_trip(NOON - 900, 3600, 30_000)], "impact_stood"),
    "an earlier trip": ([STOOD, whole_trip(NOON - DAY, 900, 9000)], "impact_stood"),
    "a restart": ([STOOD, LAST_WILL, whole_trip(NOON + 300, 3600, 400)], "impact_stood"),
    "a flag of the crash": ([STOOD, flag_at(NOON + 2, 9), flag_at(NOON + 99, 0)], "impact_stood"),
    "a second blow": ([impact("a", NOON - 9, aftermath="drove_on"), STOOD], "impact_stood"),
    "drove on": ([impact("a", NOON, aftermath="drove_on"), RAISED], None),
    "a later trip": ([whole_trip(NOON + 300, 600, 4000), STOOD], None),
    "far in the same trip": ([STOOD, whole_trip(NOON - 60, 3600, 50_000)], None),
    "a later flag": ([STOOD, flag_at(NOON + 99, 9)], None),
    "moves now": ([STOOD, health(True), health(False)], None),
    "moved and parked": ([STOOD, health(False), health(True), LAST_WILL], None),
}


@pytest.mark.parametrize(("story", "condition"), STORIES.values(), ids=STORIES)
def test_a_vehicle_is_shown_as_after_an_impact_until_it_has_driven(story, condition):
    now = NOON
    board = Board(Topics(), "title", lambda: now)
    with scratch_store() as db:
        for message in [NORMAL, *story]:
            payload = message if isinstance(message, bytes) else json.dumps(message).encode()
            if b"event_id" in payload:
                topic = "events/local"
                writes.add_event(db, "a", payload, now)
            elif b"online" not in payload:
                topic = "status/local"
                writes.save_status(db, "a", payload or None, now, False)
            elif payload == LAST_WILL:
                topic = "health"
                writes.save_last_will(db, "a", payload, now)
            else:
                topic = "health"
                writes.save_health(db, "a", payload, message["online"], now, False)
            board.update(f"drivenorm/{topic}/a", payload)
            now += 10
        (vehicle,) = read_fleet(db, now)
        assert (vehicle.impact and vehicle.condition) == condition
        assert queries.metadata(db) == {}
    (console := Console(width=120, record=True)).print(board)
    shown = console.export_text()
    assert CONDITIONS[condition].lower() in shown if condition else "after an" not in shown


def test_an_impact_comes_first_outlasts_a_blip_and_silence_and_ends_as_a_sensor_error():
    with scratch_store() as db:
        add(db, impact("z", NOON, aftermath="stood"), flag("a", NOON, severity="high", score=99))
        writes.save_status(db, "a", b'{"vehicle":"a","status":"abnormal"}', NOON, False)
        for later, standing in [(60, False), (61, True)]:
            report = json.dumps(health(standing)).encode()
            writes.save_health(db, "z", report, True, NOON + later, False)
        worst = next(queries.episodes(db, Scope(), "worst"))
        for now in (NOON + 99, NOON + 9 * DAY):
            first = read_fleet(db, now)[0]
            assert (first.name, first.impact, first.needs_attention) == ("z", worst, True)
        writes.set_verdict(db, worst.id, "sensor_error", "")
        assert not any(vehicle.impact for vehicle in read_fleet(db, NOON + 99))
