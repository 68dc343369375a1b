"""The parts of the flag list, on a made-up clock."""

import json
from dataclasses import replace

import pytest

from drivenorm.bsm import Categorical
from drivenorm.cloud.flag_lists import MAX_REGIONS, FlagLists
from drivenorm.events import Status, VehicleStatus
from drivenorm.mqtt.leases import MAX_LEASES, MAX_TTL_S, Lease, read_lease, read_list
from drivenorm.mqtt.topics import Topics
from drivenorm.vehicle.leases import RENEW_EVERY_S, LeaseHolder
from support.drives import rows

TOPICS = Topics("a/b")


class Link:
    """Stands in for a publisher."""

    def __init__(self):
        self.connected, self._sent = True, []

    def retain(self, topic, payload):
        self._sent.append((topic.removeprefix("a/b/"), payload and json.loads(payload)))

    def retain_for(self, _expiry_s, topic, payload):
        self.retain(topic, payload)

    def clear(self, topic):
        self.retain(topic, None)

    def take(self):
        sent, self._sent = self._sent, []
        return sent


def hear(holder, id_, now):
    holder.note_ids(replace(rows([now]), id=Categorical.of([id_])))
    holder.renew(now)


def lease_of(id_):
    return (f"flags/local/{id_}", {"id": id_, "ttl_s": 10})


def offer(lists, id_, region="local", now=0, **fields):
    payload = json.dumps({"id": id_, "ttl_s": 10} | fields).encode()
    lists.receive((f"a/b/flags/{region}/{id_}", payload, False), now)


@pytest.fixture
def link():
    return Link()


@pytest.fixture
def holder(link):
    holder = LeaseHolder(TOPICS, link)
    holder.follow(VehicleStatus("car", Status.ABNORMAL))
    return holder


def test_a_lease_is_renewed_and_a_former_id_is_left_to_lapse(holder, link):
    for id_, now in [("A", 0), ("A", 1), ("A", RENEW_EVERY_S), ("B", RENEW_EVERY_S + 0.1)]:
        hear(holder, id_, now)
    holder.follow(VehicleStatus("car", Status.NORMAL))
    holder.renew(100)
    assert link.take() == [lease_of("A"), lease_of("A"), lease_of("B"), ("flags/local/B", None)]


@pytest.mark.parametrize("id_", ["", "car", "a/b", "#", "a\0", "x" * 129])
def test_there_is_no_lease_without_a_usable_temporary_id(holder, link, id_):
    hear(holder, id_, 0)
    assert link.take() == []


def test_a_lease_goes_as_soon_as_the_cloud_is_back(holder, link):
    for now, link.connected in [(0, True), (0.1, False), (0.2, True)]:
        hear(holder, "A", now)
    assert link.take() == [lease_of("A")] * 2


@pytest.mark.parametrize(
    "payload",
    [
        b"\xff",
        b"[]",
        b'{"id":"A"}',
        b'{"id":7,"ttl_s":1}',
        b'{"id":"","ttl_s":1}',
        b'{"id":"A","ttl_s":0}',
        b'{"id":"A","ttl_s":1e999}',
        b'{"id":"A","ttl_s":1}' + b" " * 2000,
    ],
    ids=range(8),
)
def test_what_is_no_lease_or_list_is_refused(payload):
    assert read_lease(payload) is read_list(payload) is None


def test_a_list_is_bounded_and_keeps_its_sound_entries():
    entries = [7, *({"id": str(n), "ttl_s": 1e9} for n in range(2 * MAX_LEASES))]
    leases = read_list(json.dumps({"leases": entries}).encode())
    assert (len(leases), leases[0]) == (MAX_LEASES - 1, Lease("0", MAX_TTL_S))
    assert read_list(b"") == []


def test_a_list_holds_only_id_and_ttl_and_is_repeated_until_it_is_empty(link):
    lists = FlagLists(TOPICS, link)
    offer(lists, "A", lat=42.0)
    offer(lists, "B", id="C")
    for now in (0, 1, 2, 10, 100):
        lists.publish(now)
    assert link.take() == [
        ("flaglist/local", {"leases": [{"id": "A", "ttl_s": 10}]}),
        ("flaglist/local", {"leases": [{"id": "A", "ttl_s": 8}]}),
        ("flags/local/A", None),
        ("flaglist/local", {"leases": []}),
    ]


def test_regions_and_entries_are_bounded_and_an_empty_region_makes_room(link):
    lists = FlagLists(TOPICS, link)
    for number in range(MAX_LEASES + 5):
        offer(lists, str(number))
        offer(lists, "A", region=f"r{number}")
    lists.publish(0)
    sent = dict(link.take())
    assert (len(sent), len(sent["flaglist/local"]["leases"])) == (MAX_REGIONS, MAX_LEASES)
    lists.publish(10)
    offer(lists, "A", region="new", now=10)
    lists.publish(10)
    assert dict(link.take())["flaglist/new"]["leases"]
