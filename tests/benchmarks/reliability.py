import time

import psutil

from support.drives import DAY, NOON
from support.months import live_through
from support.power import cut_power
from support.rig import close_call, rigged
from support.secured import handshakes_to_connect

SPEED = 200
TCP_IP, TLS_RECORD, TLS_HANDSHAKE = 52, 22, 6000  # bytes: IPv4 with timestamps, and TLS 1.3
PER_PACKET = 2 * TCP_IP + TLS_RECORD  # as if each had an acknowledgement to itself
PINGS = 60 * 2 * (2 + PER_PACKET)  # an hour's: every 60 s, there and back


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
    """90 short simulated days with 50 new neighbours each, and two whole driving hours"""
    for preset in presets:
        with rigged(folder / preset) as rig:
            rig.start(preset=preset, speed=SPEED)
            day = 0
            for until in (5, 10, 30, 60, 75, 90):
                memory, disk = live_through(rig, range(day, until - 1), 10, 50)
                day = until
                if until in (5, 60):  # a new day, so the last good copy is made within it
                    written = _written_in_an_hour(rig, until - 1)
                    yield f"{preset}, day {until}: written in a driving hour", _mb(written)
                else:
                    memory, disk = live_through(rig, [until - 1], 10, 50)
                yield f"{preset}, day {until}: memory, folder", f"{_mb(memory)}, {_mb(disk)}"


def mobile_data(folder):
    """MQTT to a store, plus 126 bytes a packet for TCP/IP and TLS and 6 kB a handshake"""
    with rigged(folder) as rig:
        rig.seed()
        rig.start_store()
        auditor = rig.cloud.client("drivenorm/manifests/#")
        rig.launch(speed=SPEED)
        rig.health(lambda health: health["cloud_connected"])
        time.sleep(1)
        connecting = _take(rig.link)
        _drive_an_hour(rig, 3)
        rig.health(lambda health: health["status"] == "no_data" and not health["outbox"])
        driving, flags = _take(rig.link), len(rig.office.flags()) // 2
        time.sleep(3600 / SPEED)
        idle, manifests = _take(rig.link), len(auditor.heard)
    for name, (size, packets) in ("connecting", connecting), ("a driving hour", driving):
        yield f"{name}, MQTT alone", f"{size:,} bytes in {packets} packets"
    yield "an idle hour, MQTT alone", f"{idle[0]:,} bytes in {idle[1]} packets"
    yield "flags in the driving hour", flags
    yield "manifests that the store asked for", manifests
    yield "TLS handshakes at a start", (handshakes := handshakes_to_connect(folder / "tls"))
    start = _on_air(*connecting) + handshakes * TLS_HANDSHAKE
    day = 2 * (start + _on_air(*driving) + PINGS)
    yield "30 days of two 1 h trips, off when parked", _mb(30 * day)
    yield "the same, always on", _mb(30 * (day + 22 * (_on_air(*idle) + PINGS)))


def _drive_an_hour(rig, day):
    rig.drive(close_call(NOON + day * DAY, 3585, day), SPEED)
    rig.catch_up()


def _written_in_an_hour(rig, day):
    daemon = psutil.Process(rig.daemon.pid)
    time.sleep(400 / SPEED)  # the day before is saved and copied, as it would be by now
    before = daemon.io_counters().write_bytes
    _drive_an_hour(rig, day)
    return daemon.io_counters().write_bytes - before


def _take(link):
    counts, link.bytes, link.packets = (link.bytes, link.packets), 0, 0
    return counts


def _on_air(size, packets):
    return size + packets * PER_PACKET


def _mb(size):
    return f"{size / 1e6:.2f} MB"
