"""Kills, cuts, half-open links and refusals at the box, the broker and `cloud`, all at once.

In the end the store must hold the same events as `scan` prints for the same drive, field by field.
The box is killed while a flag is open, and "equal" has to allow three things for that:

- A dead box hears nothing, so the recording lacks the rest of that trip too.
- The kill waits for the flag to be on disk. Sooner, and its event might never have been made.
- The events that end that trip and its open episodes are made after the restart, from what was
  saved. They must be there under the same ids, but their figures may differ.

Other seeds: CHAOS_SEEDS="1 2 3" pytest tests/vehicle/test_chaos.py
"""

import contextlib
import functools
import json
import os
import random
import signal
import time

import pytest

from drivenorm.state.database import read_state
from support.drives import NOON, commute, write_csv
from support.processes import eventually, printed
from support.proxy import Proxy
from support.rig import close_call

TRIP_EVERY_S = 600
FLAG_AT_S = 8.45  # into a close call, when its flag has been raised and has not yet escalated
SETTLED_S = 60  # the 30 s that are promised, and patience with a busy machine


class Chaos:
    """Each fault is a generator, which yields while the fault lasts and then mends it."""

    def __init__(self, rig, spawn, folder, cloud_link):
        self.store = folder / "store"
        self._rig, self._spawn, self._cloud_link = rig, spawn, cloud_link
        self._acl, self._config = folder / "acl", folder / "cloud" / "mosquitto.conf"
        self._denied, self._limits = [], []
        # It forgets its sessions when it dies, and queues two messages for a client.
        self._lasting = self._config.read_text() + (
            f"acl_file {self._acl}\nmax_queued_messages 2\nmax_inflight_messages 2\n"
        )
        self._configure()
        rig.cloud.stop()
        rig.cloud.start()

    def faults(self):
        links = self._rig.link, self._cloud_link
        return [
            *(fault(link) for fault in (self.cut, self.silent, self.abandoned) for link in links),
            self.dead_broker(),
            self.denied("events"),
            self.denied("manifests"),
            self.limited("allow_anonymous false"),
            self.limited("max_packet_size 2000"),
            self.dead_cloud(),
            self.frozen_cloud(),
        ]

    def start_cloud(self):
        self.service = self._spawn("cloud", "--cloud", self._cloud_link.url, "--state", self.store)

    def start_box(self):
        rig = self._rig
        links = "--broker", rig.local.url, "--cloud", rig.link.url, "--set", "share_position=true"
        rig.daemon = self._spawn("run", "--vehicle", "car", "--state", rig.state, *links)
        rig.health()

    def cut(self, link):
        link.cut()
        yield
        link.mode = "up"

    def silent(self, link):
        """The box has to notice by itself. `cloud` is told in the end, to spare its keep-alive."""
        link.mode = "blackhole"
        yield
        if link is self._cloud_link:
            link.cut()
        link.mode = "up"

    def abandoned(self, link):
        """The broker is never told, and goes on sending into the old connection."""
        link.abandon()
        yield
        link.mode = "up"

    def dead_broker(self):
        self._rig.cloud.stop()
        yield
        self._rig.cloud.start()

    def denied(self, kind):
        yield from self._while_listed(self._denied, f"topic deny drivenorm/{kind}/#\n")

    def limited(self, setting):
        yield from self._while_listed(self._limits, f"{setting}\n")

    def dead_cloud(self):
        self.service.kill()
        self.service.wait()
        yield
        self.start_cloud()

    def frozen_cloud(self):
        self.service.send_signal(signal.SIGSTOP)
        yield
        self.service.send_signal(signal.SIGCONT)

    def _while_listed(self, lines, line):
        lines.append(line)
        self._restart_broker()
        yield
        lines.remove(line)
        self._restart_broker()

    def _restart_broker(self):
        self._configure()
        if self._rig.cloud.process.poll() is None:
            self._rig.cloud.stop()
            self._rig.cloud.start()

    def _configure(self):
        self._acl.write_text("".join(self._denied) + "topic drivenorm/#\n")
        self._config.write_text(self._lasting + "".join(self._limits))


def drive_through(rig, chaos, chance):
    """A trip for each fault, which lasts up to three. Also returns the killed trips' starts."""
    faults, lasting, trips, killed_in = chaos.faults(), [], [], []
    chance.shuffle(faults)
    kills = chance.sample(range(len(faults)), 3)
    for number, fault in enumerate(faults):
        next(fault)
        lasting.append((number + chance.choice([0, 0, 1, 2]), fault))
        time.sleep(chance.uniform(0, 1))
        trip = close_call(start := NOON + number * TRIP_EVERY_S, seed=number)
        if number in kills:
            rig.drive(trip := trip[trip.t < start + FLAG_AT_S])
            eventually(functools.partial(has_flag_on_disk, rig, start))
            rig.kill()
            killed_in.append(start)
            chaos.start_box()
        else:
            rig.drive(trip)
        trips.append(trip)
        time.sleep(chance.uniform(0.5, 2.5))
        for last, each in lasting:
            if last == number or number == len(faults) - 1:
                next(each, None)
    return trips, killed_in


def has_flag_on_disk(rig, since):
    with read_state(rig.state) as state:
        events = [json.loads(row.payload) for row in state.outbox.rows(0, 10**6, 10**6)]
    return any(event["type"] == "flag" and event["start"] > since for event in events)


def comparable(events, killed_in):
    def is_made_after_a_kill(event):
        is_an_end = event["type"] == "trip" or event.get("state") == "cleared"
        return is_an_end and any(0 <= event["start"] - each < TRIP_EVERY_S for each in killed_in)

    return {e["event_id"]: None if is_made_after_a_kill(e) else e for e in events}


@pytest.mark.parametrize("seed", os.environ.get("CHAOS_SEEDS", "0").split())
def test_the_store_ends_equal_to_a_scan_of_the_same_drive(rig, spawn, tmp_path, seed):
    with contextlib.closing(Proxy(rig.cloud.port)) as cloud_link:
        chaos = Chaos(rig, spawn, tmp_path, cloud_link)
        chaos.start_cloud()
        chaos.start_box()
        trips, killed_in = drive_through(rig, chaos, random.Random(seed))
        # The start of one more trip ends the last. It is left open, so the store cannot have it.
        rig.drive(opening := commute(0.3)[:20])
        deadline = time.monotonic() + SETTLED_S

        recording = write_csv(tmp_path / "drive.csv", *trips, opening)
        scanned = [e for e in printed("scan", recording, "--conflicts") if e["vehicle"] == "car"]
        wanted = comparable([e for e in scanned if e["start"] < opening.t[0]], killed_in)
        assert len(wanted) >= 5 * len(trips)
        stored = {}
        while not stored.keys() >= wanted.keys() and time.monotonic() < deadline:
            time.sleep(1)
            stored = comparable(printed("events", "export", "--state", chaos.store), killed_in)
        print(f"settled after {time.monotonic() - deadline + SETTLED_S:.0f} s")
        assert stored == wanted
