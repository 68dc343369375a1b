"""Each kind of link against real brokers, and the private parts of gmqtt that they rely on."""

import asyncio
import contextlib
import gc
import json
import select
import socket
import struct
import subprocess
import sys

import pytest

from drivenorm.mqtt.broker import LOOPBACK, Broker, LinkError
from drivenorm.mqtt.bulk import open_bulk_client
from drivenorm.mqtt.embedded import embedded_broker, free_port
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.session import open_session
from drivenorm.mqtt.subscriber import Subscriber


@pytest.fixture(autouse=True)
def _no_tracebacks(caplog):
    """Whatever this finds would reach the daemon's log."""
    yield
    gc.collect()  # asyncio reports a forgotten exception when its future is collected
    records = caplog.get_records("call") + caplog.records
    errors = [r for r in records if r.name == "asyncio" or (r.levelname == "ERROR" and r.exc_info)]
    assert [(record.getMessage(), record.exc_info) for record in errors] == []


@pytest.fixture(params=["mosquitto", "embedded"])
def run(request):
    """Runs a coroutine function, and gives it a broker."""

    async def main(test):
        embedded = request.param == "embedded"
        port = free_port() if embedded else request.getfixturevalue("broker").port
        async with embedded_broker(port) if embedded else contextlib.nullcontext():
            await asyncio.wait_for(test(Broker(LOOPBACK, port)), 20)

    return lambda test: asyncio.run(main(test))


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def test_bulk_messages_skip_gmqtts_dispatch_and_wait_while_reading_is_paused(run):
    async def test(broker):
        heard, dispatched = [], []
        async with open_session(broker) as session:
            await session.publish("t/old", b"kept", retain=True)
        async with open_bulk_client(broker) as reader, open_bulk_client(broker) as writer:
            reader.on_message = lambda *arguments: dispatched.append(arguments)
            reader.deliver_to(heard.append)
            await reader.subscribe_to(["t/#"])
            await until(lambda: heard)
            reader.pause_reading()
            writer.queue("t/é", b"")
            await writer.drain()
            await asyncio.sleep(0.2)
            assert heard == [("t/old", b"kept", True)]
            reader.resume_reading()
            await until(lambda: len(heard) == 2)
            writer.queue("t/long", bytes(70_000))
            await writer.drain()
            await until(lambda: len(heard) == 3)
        assert heard[1:] == [("t/é", b"", False), ("t/long", bytes(70_000), False)]
        assert not dispatched

    run(test)


def test_a_message_left_in_the_inbox_does_not_make_those_in_the_socket_wait_another_pause(broker):
    async def main():
        inbox, address = Inbox(), Broker(LOOPBACK, broker.port)
        async with open_bulk_client(address) as reader:
            reader.deliver_to(inbox.put)
            await reader.subscribe_to(["t"])
            inbox.readers.add(reader)
            inbox.put(("first", b"", False))
            assert inbox.take()
            inbox.put(("left", b"", False))
            broker.client().publish("t", b"")
            assert select.select([reader.transport.get_extra_info("socket")], [], [], 20)[0]
            assert [message[0] for message in await inbox.receive(20)] == ["left", "t"]

    asyncio.run(main())


def test_a_clean_disconnect_discards_the_will(run):
    async def test(broker):
        async with open_session(broker) as listener:
            await listener.subscribe([("t", 0)])
            async with open_session(broker, will=("t", b"will")):
                pass
            await asyncio.sleep(0.2)
            await listener.publish("t", b"last", expiry_s=5)
            assert [message.payload for message in await listener.receive(0.1)] == [b"last"]

    run(test)


def test_each_publish_gets_its_own_reason_code(new_broker, tmp_path):
    (acl := tmp_path / "acl").write_text("topic readwrite allowed\n")
    port = new_broker(settings=f"allow_anonymous true\nacl_file {acl}").port

    async def main():
        async with open_session(Broker(LOOPBACK, port)) as session:
            topics = ["allowed", "forbidden"] * 30
            return await asyncio.gather(*(session.publish(t, b"") for t in topics))

    assert asyncio.run(main()) == [None, "not authorized"] * 30


def test_a_kept_session_gets_again_what_it_did_not_acknowledge(broker):
    async def main():
        address = Broker(LOOPBACK, broker.port)
        async with open_session(address, "store", kept=True) as session:
            await session.subscribe([("t", 1)])
            await session.publish("t", b"stored")
            session.acknowledge(*await session.receive(0))
            await session.publish("t", b"not stored")
            await session.receive(0)
        async with open_session(address, "store", kept=True) as session:
            assert [message.payload for message in await session.receive(0.1)] == [b"not stored"]
            broker.stop()
            with pytest.raises(LinkError, match="closed"):
                await session.receive(0)

    asyncio.run(main())


@pytest.mark.parametrize("fault", ["reset", "close", "not mqtt"])
def test_links_retry_quietly_when_the_server_misbehaves(fault, monkeypatch):
    monkeypatch.setattr("drivenorm.mqtt.bulk.TIMEOUT_S", 0.2)
    attempts = []

    async def serve(reader, writer):
        attempts.append(await reader.read(100))
        if fault == "reset":
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        elif fault == "not mqtt":
            writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async def main():
        async with await asyncio.start_server(serve, LOOPBACK, 0) as server:
            broker = Broker(*server.sockets[0].getsockname())
            links = Publisher(broker, "cloud"), Subscriber(broker, ["t"], Inbox())
            tasks = [asyncio.create_task(link.run()) for link in links]
            await until(lambda: len(attempts) >= 6)
            assert not any(task.done() for task in tasks)

    asyncio.run(main())


def test_the_embedded_broker_stops_quietly_with_clients_connected():
    async def main():
        broker = Broker(LOOPBACK, free_port())
        publisher = Publisher(broker, "cloud", ("will", b"gone"))
        subscriber = Subscriber(broker, ["t"], Inbox())
        async with embedded_broker(broker.port):
            tasks = [asyncio.create_task(link.run()) for link in (publisher, subscriber)]
            await until(lambda: publisher.connected and subscriber.subscribed)
            socket.create_connection((LOOPBACK, broker.port)).close()  # as `own_broker` probes
            await asyncio.sleep(0.1)
        await until(lambda: not publisher.connected and not subscriber.subscribed)
        assert not any(task.done() for task in tasks)

    asyncio.run(main())


FAIL_IN_A_CALLBACK = """
import asyncio, logging
from drivenorm.logs import configure_logs
async def main():
    asyncio.get_running_loop().call_soon(lambda: 1 / 0)
    await asyncio.sleep(0)
configure_logs("info")
logging.getLogger("gmqtt.mqtt.protocol").warning("connection lost", exc_info=OSError())
asyncio.run(main())
"""


def test_an_error_in_the_event_loop_reaches_our_log():
    result = subprocess.run([sys.executable, "-c", FAIL_IN_A_CALLBACK], capture_output=True)
    (line,) = map(json.loads, result.stderr.splitlines())
    assert (line["level"], line["library"]) == ("error", "asyncio")
    assert "ZeroDivisionError" in line["exception"]
