"""An outbox through real brokers that refuse, and the answers to a store's requests."""

import asyncio
import contextlib
import json
import threading

import pytest

from drivenorm.events import to_json
from drivenorm.mqtt import manifests
from drivenorm.mqtt.broker import LOOPBACK, Broker
from drivenorm.mqtt.delivery import Delivery
from drivenorm.mqtt.publisher import Publisher
from drivenorm.settings import Settings
from drivenorm.state import live
from drivenorm.state.database import DATABASE, open_state, read_state
from drivenorm.state.live import LiveState
from drivenorm.state.outbox import Entry, StoredOutbox
from support.processes import eventually

OPEN = "allow_anonymous true\nmax_queued_messages 0\n"


def event(number, vehicle="car", size=0, **fields):
    payload = {"vehicle": vehicle, "event_id": str(number), "trace": "x" * size, **fields}
    return Entry(f"drivenorm/events/local/{vehicle}", to_json(payload))


def numbers(client):
    return list(dict.fromkeys(int(each["event_id"]) for each in client.on("events/#")))


class Box:
    def __init__(self, state):
        self.state, self.outbox = state, state.outbox
        self.delivery = Delivery(state.outbox, "drivenorm/manifests/car")

    def post(self, entries):
        for entry in entries:
            self.outbox.post(entry)
        self.state.flush_last()
        self.delivery.wake()

    async def until(self, condition):
        await asyncio.to_thread(eventually, condition)

    async def ask(self, office, after="", missing=()):
        count = len(office.on("manifests/+"))
        self.delivery.ask(manifests.Request(after, list(missing)))
        await self.until(lambda: len(office.on("manifests/+")) > count)
        return manifests.read(json.dumps(office.on("manifests/+")[-1]).encode(), manifests.Manifest)


@pytest.fixture
def with_box(tmp_path):
    async def main(broker, test):
        with contextlib.closing(LiveState(Settings(state=tmp_path / "state"))) as state:
            box = Box(state)
            publisher = Publisher(Broker(LOOPBACK, broker.port), "cloud", delivery=box.delivery)
            link = asyncio.create_task(publisher.run())
            await test(box)
            assert not link.done()
            link.cancel()
            await asyncio.wait([link])
            state.flush_last()

    return lambda broker, test: asyncio.run(main(broker, test))


@pytest.mark.parametrize("limit", ["max_packet_size 2000", "message_size_limit 2000"])
def test_an_event_over_the_brokers_limit_is_set_aside_and_the_rest_go_on(
    new_broker, with_box, limit
):
    broker = new_broker(settings=OPEN + limit)
    office = broker.client("drivenorm/#")

    async def test(box):
        box.post(event(n, size=3000 * (n in (3, 4, 150))) for n in range(200))
        await box.until(lambda: len(numbers(office)) == 197 and not len(box.outbox))
        assert list(box.outbox.refused) == [4, 5, 151]
        assert all("packet over" in cause for cause in box.outbox.refused.values())
        assert 10 < len((await box.ask(office)).events) < 197  # a whole one is too large as well

    with_box(broker, test)
    assert numbers(office) == [n for n in range(200) if n not in (3, 4, 150)]


def test_a_request_outlasts_a_connection_that_is_lost_while_the_disk_is_read(
    new_broker, with_box, monkeypatch
):
    broker = new_broker(settings=f"{OPEN}message_size_limit 2000")
    office = broker.client("drivenorm/#")

    async def test(box):
        box.post([event(0), event(1)])
        await box.until(lambda: not len(box.outbox))

        async def slow_read(*_):
            monkeypatch.undo()
            box.post([event(2, size=3000)])  # the broker hangs up on it
            await asyncio.Future()

        monkeypatch.setattr(box.outbox, "rows", slow_read)
        assert (await box.ask(office)).events

    with_box(broker, test)


def test_refused_events_outlast_a_restart_and_go_once_they_are_allowed(
    new_broker, with_box, tmp_path
):
    (acl := tmp_path / "acl").write_text("topic drivenorm/events/+/bus-17\n")
    strict, lenient = new_broker(settings=f"{OPEN}acl_file {acl}"), new_broker(settings=OPEN)
    first, second = strict.client(), lenient.client()

    async def refused(box):
        box.post(event(n, "bus17" if n < 3 else "bus-17") for n in range(5))
        await box.until(lambda: numbers(first) == [3, 4] and not len(box.outbox))

    async def allowed(box):
        await box.until(lambda: numbers(second) == [0, 1, 2] and not len(box.outbox))

    with_box(strict, refused)
    with read_state(tmp_path / "state") as state:
        causes = list(state.outbox.refused().values())
    assert causes == ["drivenorm/events/local/bus17: not authorized"] * 3
    with_box(lenient, allowed)
    with read_state(tmp_path / "state") as state:
        assert state.outbox.undelivered() == []


def test_a_limit_that_is_raised_lets_through_the_events_that_now_fit(new_broker, with_box):
    low, high = (new_broker(settings=f"{OPEN}max_packet_size {size}") for size in (2000, 4000))
    office = high.client()

    async def refused(box):
        box.post([event(0, size=5000), event(1, size=3000)])
        await box.until(lambda: len(box.outbox.refused) == 2)

    async def one_fits(box):
        await box.until(lambda: numbers(office) == [1] and len(box.outbox.refused) == 1)

    with_box(low, refused)
    with_box(high, one_fits)


def test_a_hanging_disk_is_reported_holds_up_no_event_and_fills_no_memory(
    new_broker, with_box, monkeypatch
):
    broker = new_broker(settings=OPEN)
    office = broker.client()
    monkeypatch.setattr(live, "_HANGING_S", 0)
    monkeypatch.setattr(live, "_KEPT_BY_VEHICLE", 10)

    async def test(box):
        box.post([event(0)])
        await box.until(lambda: not len(box.outbox))
        is_back = threading.Event()
        with monkeypatch.context() as patch:
            patch.setattr(StoredOutbox, "note_refusals", lambda *_: is_back.wait(60))
            box.outbox.post(event(1))
            box.state.flush(0)
            box.delivery.ask(manifests.Request(""))  # whose answer has to be read from the disk
            await asyncio.sleep(0.1)
            for number in range(2, 50):
                box.outbox.post(event(number))
            box.delivery.wake()
            await box.until(lambda: len(numbers(office)) == 50 and not len(box.outbox))
            box.state.flush(0)
            assert box.state.fault == "the disk does not answer"
            assert len(box.outbox.changes().rows) == 10
            is_back.set()
        box.state.flush_last()
        assert box.state.fault is None
        assert [row.place for row in await box.outbox.rows(2, 50, 50)] == list(range(41, 51))

    with_box(broker, test)


def test_manifests_list_all_that_was_sent_and_what_is_asked_for_comes_again(new_broker, with_box):
    broker = new_broker(settings=OPEN)
    office = broker.client("drivenorm/#")

    async def test(box):
        box.post(map(event, range(700)))
        await box.until(lambda: len(office.heard) == 700 and not len(box.outbox))
        first = await box.ask(office)
        second = await box.ask(office, first.until)
        assert (first.more, second.more) == (True, False)
        assert [int(each.event_id) for each in first.events + second.events] == list(range(700))
        office.heard.clear()
        assert await box.ask(office, first.until, [second.events[7].place]) == second
        assert numbers(office) == [507]
        for unknown in ("500-0", "9" * 60, "nonsense"):
            assert (await box.ask(office, unknown)).events == first.events

    with_box(broker, test)


def test_copies_are_bounded_but_none_goes_that_a_store_has_yet_to_check(new_broker, with_box):
    broker = new_broker(settings=OPEN)
    office = broker.client("drivenorm/manifests/+")

    async def copies_after(box, count):
        box.post(map(event, range(count)))
        await box.until(lambda: not len(box.outbox))
        box.state.flush_last()
        return len(await box.outbox.rows(0, box.outbox.sent, 10**6))

    async def test(box):
        assert await copies_after(box, 5100) == 5100  # a backlog is kept whole
        await copies_after(box, 5100)
        assert await copies_after(box, 100) == 5000 + 5100
        manifest = await box.ask(office)
        assert await copies_after(box, 100) == 5000 + 5200
        while manifest.events:
            manifest = await box.ask(office, manifest.until)
        assert await copies_after(box, 1) == 501

    with_box(broker, test)


def test_an_erased_drivers_events_are_delivered_and_leave_no_copy(broker, with_box, tmp_path):
    folder, office = tmp_path / "state", broker.client()
    with open_state(folder, Settings()) as state:
        for number in range(4):
            state.outbox.add(*event(number, driver=["anna-key", "ben"][number % 2]))
        state.outbox.note_sent(2, keep_after=0)
        state.outbox.erase("car", "anna-key")
        state.commit()

    async def test(box):
        await box.until(lambda: numbers(office) == [2, 3] and not len(box.outbox))

    with_box(broker, test)
    stored = (folder / DATABASE).read_bytes()
    assert (stored.count(b"anna-key"), stored.count(b'"ben"')) == (0, 2)
