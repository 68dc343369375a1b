"""An outbox over a slow link, and the cab's warnings beside a slow disk or a backlog."""

import asyncio
import contextlib
import socket
import sqlite3
import subprocess
import threading
import time

from benchmarks.vehicle import started, warning_delays
from drivenorm.events import to_json
from drivenorm.settings import Method
from drivenorm.state.database import DATABASE, open_state
from support.mqtt import Mosquitto
from support.processes import COMMAND, eventually

EVENTS, EVENT_BYTES, ROUND_TRIP_S = 10_000, 1000, 0.3


def slow_link(port):
    """The address of a proxy that delays all that it carries by half a round trip."""

    async def carry(reader, writer):
        delayed = asyncio.Queue()

        async def write():
            while (item := await delayed.get())[1] and not writer.is_closing():
                await asyncio.sleep(item[0] - time.monotonic())
                writer.write(item[1])
            writer.close()

        writing = asyncio.create_task(write())
        with contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                delayed.put_nowait((time.monotonic() + ROUND_TRIP_S / 2, data))
        delayed.put_nowait((0, b""))
        await writing

    async def answer(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async def serve():
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    return f"mqtt://127.0.0.1:{listener.getsockname()[1]}"


def fill_outbox(folder, count):
    with open_state(folder, Method()) as state:
        for number in range(count):
            event = {"vehicle": "car", "event_id": str(number), "trace": "x" * EVENT_BYTES}
            state.outbox.add("drivenorm/events/local/car", to_json(event))
        state.commit()


def run(folder):
    """events of 1 kB from the outbox to a stock Mosquitto, with 300 ms round trips"""
    local = Mosquitto(folder / "local").start()
    cloud = Mosquitto(folder / "cloud", stock=True).start()
    state, link = folder / "state", slow_link(cloud.port)
    daemon = (*COMMAND, "run", "--vehicle", "car", "--state", state)
    daemon += ("--broker", local.url, "--cloud", link)
    try:
        fill_outbox(state, EVENTS)
        office = cloud.client("drivenorm/events/#", qos=0)
        with started(*daemon, stderr=subprocess.DEVNULL):
            eventually(lambda: len(office.heard) >= EVENTS)
        seconds = office.heard[EVENTS - 1].timestamp - office.heard[0].timestamp
        order = [int(event["event_id"]) for event in office.on("events/#")]
        yield f"{EVENTS:,} events", f"{EVENTS / seconds:,.0f} a second"
        yield "in order, once each", order == list(range(EVENTS))
        office.close()

        fill_outbox(state, 10 * EVENTS)
        cab = local.client("drivenorm/warnings/#", "drivenorm/health/#")
        with started(*daemon, stderr=subprocess.DEVNULL):
            cab.health(lambda health: health["cloud_connected"])
            yield "worst warning while a backlog goes out", f"{max(warning_delays(cab)):.0f} ms"
            with contextlib.closing(sqlite3.connect(state / DATABASE)) as lock:
                lock.execute("BEGIN IMMEDIATE")  # each of the daemon's writes now hangs for 5 s
                yield "worst warning while writes hang", f"{max(warning_delays(cab, 5)):.0f} ms"
    finally:
        local.stop()
        cloud.stop()
