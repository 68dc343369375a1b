"""What each use of a library's private parts saves. One that saves under a fifth should go."""

import asyncio
import subprocess
import sys
import time

from drivenorm.mqtt.broker import LOOPBACK, Broker
from drivenorm.mqtt.bulk import open_bulk_client
from drivenorm.mqtt.inbox import Inbox
from support.mqtt import Mosquitto

TOPIC, PAYLOAD, BURST = "drivenorm/bsm/car", bytes(160), 500
START = """
import time, numba.core.caching, drivenorm.vehicle.daemon
from drivenorm.engine.anomaly import table
from drivenorm.kernels import jit
if {public}:
    jit._Cache.load_overload = numba.core.caching.FunctionCache.load_overload
table.merged([table.empty_table()])
print(time.process_time())
"""


def warm_start(public):
    command = [sys.executable, "-c", START.format(public=public)]
    return min(float(subprocess.check_output(command)) for _ in range(3))


async def send(broker, count, gap_s=0.0, public=False):
    async with open_bulk_client(broker) as client:
        publish, start = client.publish if public else client.queue, time.monotonic()
        for number in range(1, count + 1):
            publish(TOPIC, PAYLOAD)
            if gap_s or number % BURST == 0:
                await client.drain()
                time.sleep(max(0, start + number * gap_s - time.monotonic()))


async def sending(broker, public):
    before = time.thread_time()
    await send(broker, 50_000, public=public)
    return (time.thread_time() - before) / 50_000 * 1e6


async def receiving(broker, count, gap_s, *, dispatch=False, pause=True):
    inbox, received = Inbox(), 0
    async with open_bulk_client(broker) as client:
        if dispatch:
            client.on_message = lambda _c, topic, data, _q, p: inbox.put((topic, data, p["retain"]))
        else:
            client.deliver_to(inbox.put)
        if pause:
            inbox.readers.add(client)
        await client.subscribe_to([TOPIC])
        before = time.thread_time()
        sender = asyncio.create_task(asyncio.to_thread(asyncio.run, send(broker, count, gap_s)))
        while (batch := await inbox.receive(0.5)) or not sender.done():
            received += len(batch)
            if not pause and gap_s:  # batches as large as ours, but the socket is always read
                await asyncio.sleep(0.02)
        return (time.thread_time() - before) / received * 1e6


def compared(ours, public, unit="µs"):
    return f"{ours:.2f} {unit} against {public:.2f} {unit}: saves {1 - ours / public:.0%}"


def run(folder):
    """CPU time with each private part of numba and gmqtt, and with the public API in its place"""
    yield "warm start, without numba's compiler", compared(warm_start(False), warm_start(True), "s")
    server = Mosquitto(folder / "broker", "allow_anonymous true\nmax_queued_messages 0").start()
    broker = Broker(LOOPBACK, server.port)
    try:
        costs = (asyncio.run(sending(broker, public)) for public in (False, True))
        yield "sending a message, in one write with others", compared(*costs)
        costs = (asyncio.run(receiving(broker, 100_000, 0, dispatch=d)) for d in (False, True))
        yield "receiving one in a flood, without dispatch", compared(*costs)
        costs = (asyncio.run(receiving(broker, 9000, 1 / 3000, pause=p)) for p in (True, False))
        yield "receiving one of 3,000 a second, with pauses", compared(*costs)
    finally:
        server.stop()
