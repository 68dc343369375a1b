"""Which events make a place, and how places rank."""

import math
import struct
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from drivenorm.cloud.store import queries, writes
from drivenorm.cloud.store.clustering import RADIUS_M, clusters, to_vectors
from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.places import Places, nearby
from drivenorm.cloud.store.queries import Scope
from support.drives import DAY, NOON
from support.stores import at, conflict, fill, flag

UTC = ZoneInfo("UTC")


def ranked(folder, zone=UTC, **scope):
    with open_store(folder) as db:
        return list(Places(db, Scope(**scope), zone).ranked())


def clusters_of(positions):
    return clusters(to_vectors(*np.transpose([(p["lat"], p["lon"]) for p in positions])))


def test_a_bad_junction_outranks_a_habit_a_faulty_bus_and_an_icy_morning(tmp_path):
    junction = [flag(f"v{n}", NOON + n * DAY, **at(n, 0)) for n in range(3)]
    habit = [flag(f"v{n}", NOON + n * DAY + 1, driver="ann", **at(500, 0)) for n in range(9)]
    bus = [flag("bus", NOON + n * DAY, driver=f"d{n}", **at(1000, 0)) for n in range(8)]
    ice = [flag(f"v{n}", NOON + 60 + n, **at(1500, 0)) for n in range(7)]
    places = ranked(fill(tmp_path, [*junction, *habit, *bus, *ice, flag("unplaced", NOON)]))
    assert [(place.pattern, place.events) for place in places] == [
        ("recurring", 3),
        ("one_day", 7),
        ("one_driver", 9),
        ("one_vehicle", 8),
    ]
    assert places[0].position == pytest.approx(tuple(at(1, 0).values()), abs=2e-6)
    assert [place.events for place in ranked(tmp_path, driver="ann", end=NOON + 2 * DAY)] == [2]


def test_one_passer_by_does_not_turn_a_habit_into_a_bad_junction(tmp_path):
    habit = [flag("bus", NOON + n * DAY, **at(0, 0)) for n in range(9)]
    (place,) = ranked(fill(tmp_path, [*habit, flag("van", NOON, **at(0, 0))]))
    assert (place.pattern, place.vehicles, place.most_by_one) == ("mostly_one", 2, 9)


def test_days_are_local(tmp_path):
    fill(tmp_path, [flag("a", NOON, **at(0, 0)), flag("b", NOON - 9 * 3600, **at(0, 0))])
    assert [ranked(tmp_path, zone)[0].days for zone in (UTC, ZoneInfo("America/Detroit"))] == [1, 2]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Etc/GMT+12", "Asia/Kathmandu"])
def test_a_day_ends_at_midnight_in_any_zone(zone, tmp_path):
    midnight = datetime(2023, 12, 9, tzinfo=ZoneInfo(zone)).timestamp()
    spans = {0: (-0.5, 0), 1000: (0, DAY - 0.5), 2000: (DAY - 1, 300 * DAY)}
    events = [flag(f"v{east}", midnight + s, **at(east, 0)) for east in spans for s in spans[east]]
    places = sorted(ranked(fill(tmp_path, events), ZoneInfo(zone)), key=lambda place: place.lon)
    assert [place.days for place in places] == [2, 1, 2]


@pytest.mark.parametrize("origin", [(42.28, -83.74), (0.0001, 0), (-16.8, 180), (78.2, 15.6)])
def test_a_junction_is_one_place_wherever_it_lies_and_the_next_is_another(origin):
    arms = [(r * x, r * y) for r in (10, 25, 40) for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1))]
    for east, north in np.random.default_rng(1).uniform(-60, 60, (50, 2)):
        both = [at(east + x + gap, north + y, origin) for gap in (0, 180) for x, y in arms]
        first, second = map(set, clusters_of(both).reshape(2, -1))
        assert (len(first), len(second), len(first | second)) == (1, 1, 2)


def test_a_long_road_is_not_chained_into_one_place():
    metres = np.arange(0, 5000, 7)
    found = clusters_of([at(east, 0) for east in metres])
    assert max(np.ptp(metres[found == each]) for each in set(found)) < 2 * RADIUS_M + 15
    assert len(set(found)) < 5000 / RADIUS_M


def test_an_encounter_counts_once_until_both_sides_are_sensor_errors(tmp_path):
    sides = [conflict("a", NOON, drac=9, **at(0, 0)), conflict("b", NOON, **at(150, 0))]
    fill(tmp_path, [*sides, flag("c", NOON, **at(0, 100)), flag("far", NOON, **at(150, 250))])
    for ruled_out, standing in ((1, [1]), (2, [2]), (3, [])):
        assert sorted(place.id for place in ranked(tmp_path)) == [*standing, 3, 4]
        with open_store(tmp_path) as db, db:
            assert [each.id for each in nearby(db, queries.episode(db, 3), 9)] == standing
            writes.set_verdict(db, ruled_out, "sensor_error", "")


@pytest.mark.parametrize("lat", [91, "42.3", None, [1], 10**30, True])
def test_a_bad_position_does_not_cost_the_event(lat, tmp_path):
    with open_store(fill(tmp_path, [flag("a", NOON, lat=lat, lon=-83.7, heading=9)])) as db:
        assert queries.episode(db, 1).lat is None
    assert ranked(tmp_path) == []


def test_a_clear_without_a_position_keeps_that_of_its_raise(tmp_path):
    fill(tmp_path, [flag("a", NOON, "raised", **at(0, 0)), flag("a", NOON)])
    assert len(ranked(tmp_path)) == 1


@pytest.mark.parametrize("how", ["vehicle", "driver", "age"])
def test_erasure_and_retention_leave_no_trace_of_a_position(how, tmp_path):
    def traces():
        held = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        return [form in held for form in (b"42.123456", struct.pack(">d", 42.123456))]

    fill(tmp_path, [flag("ann", NOON, driver="ann", lat=42.123456, lon=-83.7)])
    assert traces() == [True, True]
    with open_store(tmp_path) as db, db:
        if how == "age":
            writes.prune(db, math.inf, time.time())
        else:
            writes.erase(db, how, "ann")
    assert (traces(), ranked(tmp_path)) == ([False, False], [])


def test_each_change_to_an_episode_gets_a_number_that_was_never_used(tmp_path):
    def numbers(events=()):
        with open_store(fill(tmp_path, events)) as db:
            return [changed for (changed,) in db.execute("SELECT changed FROM episodes")]

    assert numbers([flag("a", NOON, "raised")]) == [1]
    assert numbers([flag("a", NOON), flag("a", NOON)]) == [2]
    with open_store(tmp_path) as db, db:
        for note in ("", "", "A deer"):
            writes.set_verdict(db, 1, "confirmed", note)
    assert numbers() == [4]
    with open_store(tmp_path) as db:
        writes.erase(db, "vehicle", "a")
    assert numbers([flag("b", NOON)]) == [5]
