import contextlib
import multiprocessing
import socket
import subprocess
import sys
import time

import msgpack
import numpy as np
import paho.mqtt.client as paho
import psutil

from benchmarks import plain_subscriber
from drivenorm.formats.wire.native import to_maps
from drivenorm_sim.driving import Drive, Habits, Pose, interleave
from support.drives import DAY, NOON, commute, emergency_stop, write_csv
from support.mqtt import Mosquitto
from support.processes import COMMAND, drivenorm, eventually

VEHICLES, SECONDS, RATE = 300, 20, 3000
STOPS = 40


def traffic():
    """The host, `car`, and its neighbours within 300 m, as topics and payloads."""
    random, batches = np.random.default_rng(0), []
    for number in range(VEHICLES):
        north, east = random.uniform(-0.003, 0.003, 2) * (number > 0)
        pose = Pose(42.28 + north, -83.74 + east, random.choice([0, 90, 180, 270]))
        drive = Drive(10, seed=number).commute(Habits(), SECONDS)
        start = NOON + 3 * DAY + number / RATE
        batches.append(drive.batch(f"n{number}" if number else "car", start, pose)[: SECONDS * 10])
    batch = interleave(batches)
    pairs = zip(batch.sender.tolist(), to_maps(batch), strict=True)
    return [(f"drivenorm/bsm/{sender}", msgpack.packb(bsm)) for sender, bsm in pairs]


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def publish(port, messages):
    """At an even pace."""
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    start = time.monotonic()
    for number, message in enumerate(messages):
        time.sleep(max(0, start + number / RATE - time.monotonic()))
        client.publish(*message)


def cpu_per_message(process, port, messages):
    """The microseconds that the process spends on each."""
    before = cpu_seconds(process)
    publish(port, messages)
    time.sleep(0.2)
    return (cpu_seconds(process) - before) / len(messages) * 1e6


@contextlib.contextmanager
def among_neighbours(port, messages):
    """From another process, so that publishing does not delay what this one times."""
    neighbours = [message for message in messages if not message[0].endswith("/car")]
    process = multiprocessing.get_context("spawn").Process(
        target=publish, args=(port, 3 * neighbours)
    )
    process.start()
    try:
        yield
    finally:
        process.kill()


def warning_delays(client, day=4):
    """Milliseconds from publishing the BSM that decides a flag to hearing its local warning."""
    delays = []
    for number in range(STOPS):
        stop, heard, sent = emergency_stop(day + number / 100)[60:], len(client.heard), {}
        for row in range(len(stop)):
            sent[stop.t[row]] = time.monotonic()
            client.drive(stop[row : row + 1])
            time.sleep(0.003)
        time.sleep(0.15)
        for message in client.heard[heard:]:
            if "/warnings/" in message.topic and b'"raised"' in message.payload:
                t = float(message.payload.split(b'"t":')[1].split(b",")[0])
                delays.append(1e3 * (message.timestamp - sent[t]))
    return delays


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def run(folder):
    """the host and 299 neighbours, 3,000 simulated BSMs a second through Mosquitto"""
    history = write_csv(folder / "history.csv", *(commute(day) for day in range(3)))
    drivenorm("scan", history, "--state", folder / "state")
    messages, broker = traffic(), Mosquitto(folder / "broker").start()
    try:
        with started(
            sys.executable, plain_subscriber.__file__, broker.port, stdout=subprocess.PIPE
        ) as peer:
            peer.stdout.readline()
            theirs = cpu_per_message(peer, broker.port, messages)
        yield "plain aiomqtt subscriber, CPU per message", f"{theirs:.1f} µs"

        client = broker.client()
        arguments = ("run", "--vehicle", "car", "--broker", broker.url, "--state", folder / "state")
        with started(*COMMAND, *arguments, stderr=subprocess.DEVNULL):
            client.health()  # by then it has filled the cache
        eventually(lambda: not client.on("health/car")[-1]["online"])
        launched = time.monotonic()
        with started(*COMMAND, *arguments, stderr=subprocess.DEVNULL) as daemon:
            client.health()
            yield "start to online, warm", f"{time.monotonic() - launched:.2f} s"
            ours = cpu_per_message(daemon, broker.port, messages)
            yield "drivenorm, CPU per message", f"{ours:.1f} µs, {ours / theirs:.2f} of the peer"
            yield "memory", f"{psutil.Process(daemon.pid).memory_info().rss / 1e6:.0f} MB"
            reports = len(client.on("health/car"))
            eventually(lambda: len(client.on("health/car")) > reports)
            yield "messages lost", len(messages) - client.health()["received"]
            with among_neighbours(broker.port, messages):
                delays = warning_delays(client)
            yield (
                f"deciding BSM to local warning, median and worst of {len(delays)}",
                f"{np.median(delays):.0f} ms, {max(delays):.0f} ms",
            )
            before = cpu_seconds(daemon)
            time.sleep(10)
            yield "CPU when parked", f"{(cpu_seconds(daemon) - before) / 10:.1%}"
    finally:
        broker.stop()
