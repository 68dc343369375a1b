import socket
import subprocess
import time

import msgpack
import numpy as np
import psutil

from benchmarks.vehicle import cpu_seconds, started
from drivenorm.engine.runner import Runner
from drivenorm.formats.wire.native import to_maps
from drivenorm.state.database import open_state
from drivenorm_sim.driving import Drive, Habits
from support.drives import DAY, DEFAULT, NOON, commute, feed
from support.mqtt import Mosquitto
from support.processes import COMMAND, eventually

FLEETS, SECONDS, DAYS, STYLES = (6000, 12_000), 75, 10, 50
MIDNIGHT_AFTER_S = 25  # and the first checkpoint comes after 50
CONNECT = b"\x10\x10\x00\x04MQTT\x04\x02\x00\x00\x00\x04load"


def seed(folder, vehicles):
    """Give every vehicle some days of history, which each change of day has to read."""
    with open_state(folder, DEFAULT) as state:
        feed(Runner(DEFAULT, state.history), *(commute(day) for day in range(DAYS)))
        days = state.history.day_rows("car")
        for number in range(vehicles):
            state.history.replace_rows(f"v{number:05}", days)
        state.commit()


def ticks(vehicles):
    """Each tenth of a second as ready-made packets: no client could publish this fast."""
    start = NOON + (DAYS + 0.5) * DAY - MIDNIGHT_AFTER_S
    drives = (Drive(10, seed=style).commute(Habits(), SECONDS) for style in range(STYLES))
    styles = [list(to_maps(drive.batch("", start))) for drive in drives]
    names = np.array([b"%05d" % number for number in range(vehicles)]).view(np.uint8)
    for tick in range(SECONDS * 10):
        bodies = [b"\0\x14drivenorm/bsm/v....." + msgpack.packb(style[tick]) for style in styles]
        packets = [bytes([0x30, len(body) % 128 + 128, len(body) // 128]) + body for body in bodies]
        block = np.tile(np.frombuffer(b"".join(packets), np.uint8), (vehicles // STYLES, 1))
        name_at = np.cumsum([0, *map(len, packets[:-1])]) + packets[0].index(b".....")
        block[:, (name_at[:, None] + np.arange(5)).ravel()] = names.reshape(len(block), -1)
        yield block


def publish(port, vehicles, watch):
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(CONNECT)
        link.recv(4)
        start = None
        for tick, block in enumerate(ticks(vehicles)):
            start = start or time.monotonic()
            for tenth, part in enumerate(np.array_split(block, 10)):
                time.sleep(max(0, start + tick / 10 + tenth / 100 - time.monotonic()))
                link.sendall(part)
            watch()
        return start, time.monotonic() - start


def run(folder):
    """simulated vehicles appear at once, and drive through midnight and a checkpoint"""
    for vehicles in FLEETS:
        yield "vehicles", f"{vehicles:,}"
        yield from measure(folder / str(vehicles), vehicles)


def measure(folder, vehicles):
    folder.mkdir()
    seed(folder / "state", vehicles)
    sizes, sent = [], vehicles * SECONDS * 10
    broker = Mosquitto(folder / "broker", stock=True).start()
    arguments = ("run", "--fleet", "--broker", broker.url, "--state", folder / "state")
    arguments += ("--set", f"max_vehicles={vehicles}")
    try:
        client = broker.client("drivenorm/health/#", "drivenorm/status/#", qos=0)
        with started(*COMMAND, *arguments, stderr=subprocess.DEVNULL) as daemon:
            client.health()
            before, process = cpu_seconds(daemon), psutil.Process(daemon.pid)
            start, seconds = publish(
                broker.port, vehicles, lambda: sizes.append(process.memory_info().rss)
            )
            reports = len(client.on("health/fleet"))
            eventually(lambda: len(client.on("health/fleet")) > reports + 1)
            health = client.health()
            yield "BSMs a second, as sent", f"{sent / seconds:,.0f}"
            yield (
                "lost, and dropped",
                f"{sent - health['received']}, {health['dropped']} of {sent:,}",
            )
            statuses = {m.topic: m.timestamp for m in client.heard[::-1] if "/status/" in m.topic}
            yield f"all {len(statuses):,} statuses in", f"{max(statuses.values()) - start:.1f} s"
            reported = [m.timestamp for m in client.heard if "/health/" in m.topic]
            yield "longest wait for health", f"{np.diff(reported).max():.1f} s"
            spent, judged = cpu_seconds(daemon) - before, health["received"] - health["dropped"]
            yield "CPU per message judged", f"{spent / judged * 1e6:.1f} µs"
            yield "the broker's", f"{cpu_seconds(broker.process) / sent * 1e6:.1f} µs"
            yield "most memory", f"{max(sizes) / 1e6:.0f} MB"
    finally:
        broker.stop()
