import itertools
import os
import time

import numpy as np
import psutil

from drivenorm.engine.runner import Runner
from drivenorm.events import to_json
from drivenorm.settings import Settings
from drivenorm.state.database import open_state, scratch_state
from drivenorm.state.outbox import Entry
from drivenorm_sim.driving import Drive
from support.drives import DAY, NOON, feed
from support.months import live_through
from support.power import cut_power
from support.rig import close_call, rigged
from support.secured import handshakes_to_connect

SPEED, KEPT_COPIES = 200, 5000
TCP_IP, TLS_RECORD, TLS_HANDSHAKE = 52, 22, 6000  # bytes: IPv4 with timestamps, and TLS 1.3
PER_PACKET = 2 * TCP_IP + TLS_RECORD  # as if each had an acknowledgement to itself
PING = 2 * (2 + PER_PACKET)  # there and back


def power(folder, kills=200):
    """SIGKILL at random moments of compiling, starting, driving, saving and warning"""
    with rigged(folder) as rig:
        toll = cut_power(rig.seed(), kills)
    yield "kills", toll.kills
    yield "starts that failed", toll.failed_starts
    yield "states found damaged", toll.damaged_states
    yield "flags and conflicts raised in the cab", f"{toll.raised_flags}, {toll.raised_conflicts}"
    yield "of those, never in the cloud", toll.events_lost
    yield "episodes never cleared", toll.never_cleared
    yield "most learning lost", f"{toll.most_learning_lost_s:.0f} s"


def wear(folder, presets=("default", "paper")):
    """90 simulated days with 50 new neighbours each, and all the kept copies of sent events"""
    for preset in presets:
        with rigged(folder / preset) as rig:
            _keep_copies(rig.state, Settings(preset=preset, vehicle="car"))
            rig.start(preset=preset, speed=SPEED)
            for first, last in itertools.pairwise((0, 10, 60, 75, 90)):
                memory, disk = live_through(rig, range(first, last), 10, 50)
                yield f"{preset}, day {last}: memory, folder", f"{_mb(memory)}, {_mb(disk)}"
            time.sleep(400 / SPEED)  # the day before is saved and copied, as it would be by now
            daemon = psutil.Process(rig.daemon.pid)
            before, events = daemon.io_counters().write_bytes, len(rig.events())
            _drive_an_hour(rig, last)  # on a new day, so the last good copy is renewed within it
            driven = daemon.io_counters().write_bytes
            daemon.terminate()
            os.waitid(os.P_PID, daemon.pid, os.WEXITED | os.WNOWAIT)  # which keeps its counters
            yield f"{preset}: events in a driving hour", len(rig.events()) - events
            yield f"{preset}: written in that hour", _mb(driven - before)
            yield f"{preset}: written on stopping", _mb(daemon.io_counters().write_bytes - driven)


def mobile_data(folder):
    """MQTT to a store, plus pings, 126 bytes a packet for TCP/IP and TLS, and 6 kB a handshake"""
    hours = {
        "a commuter's hour": close_call(NOON + 3 * DAY, 3585, 3),
        "a bus's hour without stops": Drive(12).cruise(3600).batch("car", NOON + 4 * DAY),
        "a bus's hour, with a stop every 2 minutes": _bus(120).batch("car", NOON + 5 * DAY),
        "a bus's hour, with a stop every minute": _bus(60).batch("car", NOON + 6 * DAY),
        "an idle hour": None,
    }
    on_air = []
    with rigged(folder) as rig:
        rig.seed()
        rig.start_store()
        auditor = rig.cloud.client("drivenorm/#", qos=0)
        rig.launch(speed=SPEED)
        rig.health(lambda health: health["cloud_connected"])
        time.sleep(1)
        connecting = _on_air(*_take(rig.link))
        for name, drive in hours.items():
            began, flags = time.monotonic(), len(rig.office.flags())
            if drive:
                rig.drive(drive, SPEED)
                rig.catch_up()
                rig.health(lambda health: health["status"] == "no_data" and not health["outbox"])
                time.sleep(200 / SPEED)  # for the trip to end
            else:
                time.sleep(3600 / SPEED)
            (size, packets), pings = _take(rig.link), _pings(auditor.heard, began)
            on_air.append(_on_air(size, packets) + pings * PING)
            flags = (len(rig.office.flags()) - flags) // 2
            parts = f"{size:,} bytes of MQTT in {packets} packets, {pings} pings, {flags} flags"
            yield name, f"{on_air[-1] / 1e3:.0f} kB: {parts}"
    yield "TLS handshakes at a start", (handshakes := handshakes_to_connect(folder / "tls"))
    start, (commuter, *buses, idle) = connecting + handshakes * TLS_HANDSHAKE, on_air
    yield "30 days of two 1 h trips, off when parked", _mb(30 * 2 * (start + commuter))
    yield "the same, always on", _mb(30 * (2 * (start + commuter) + 22 * idle))
    yield "30 days of 12 h, for each bus", ", ".join(_mb(30 * (start + 12 * b)) for b in buses)


def _bus(every_s):
    """An hour, with 15 s at each stop."""
    drive = Drive(0)
    for end in range(every_s, 3601, every_s):
        drive.cruise(15).change_speed(12, 2)
        drive.cruise(end - drive.seconds - 12).change_speed(0, 2)
    return drive


def _pings(heard, since):
    """They keep real time, so they are counted from the vehicle's silences of 60 s."""
    sent = [m.timestamp for m in heard if m.timestamp > since and m.topic.endswith("/car")]
    return int(sum(np.diff([since, *sent, time.monotonic()]) * SPEED // 60))


def _drive_an_hour(rig, day):
    rig.drive(close_call(NOON + day * DAY, 3585, day), SPEED)
    rig.catch_up()


def _keep_copies(folder, settings):
    """As many as a box keeps while no store asks, of the kinds that its days here bring."""
    with scratch_state(settings) as state:
        runner = Runner.live(settings, state.history, positions=False)
        events = feed(runner, *(close_call(NOON + day * DAY, 10, day) for day in range(10)))
    copies = (Entry("drivenorm/events/local/car", to_json(event)) for event in events)
    with open_state(folder, settings) as state:
        state.outbox.add_copies(itertools.islice(itertools.cycle(copies), KEPT_COPIES))
        state.commit()


def _take(link):
    counts, link.bytes, link.packets = (link.bytes, link.packets), 0, 0
    return counts


def _on_air(size, packets):
    return size + packets * PER_PACKET


def _mb(size):
    return f"{size / 1e6:.2f} MB"
