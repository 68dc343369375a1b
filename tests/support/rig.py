"""A vehicle's daemon between a cab and a cloud, with driving to feed it."""

import contextlib
import json
import sys
import time

import msgpack

from drivenorm.formats.wire.native import to_maps
from drivenorm.physics import METRES_PER_DEGREE
from drivenorm.state.database import read_state
from drivenorm_sim.driving import Drive, Habits, Pose, interleave
from support import hurried_daemon
from support.drives import DAY, DEFAULT, NOON, commute, feed, running
from support.mqtt import Mosquitto
from support.processes import PATIENCE_S, Processes, eventually
from support.proxy import Proxy

_ROOMY = "allow_anonymous true\nmax_queued_messages 0"  # or a fast replay would be dropped


class Rig:
    def __init__(self, folder, stack):
        self.state, self._processes = folder / "state", Processes(folder)
        self.local, self.cloud = (Mosquitto(folder / side, _ROOMY) for side in ("local", "cloud"))
        for broker in (self.local, self.cloud):
            stack.callback(broker.start().stop)
        self.link = stack.enter_context(contextlib.closing(Proxy(self.cloud.port)))
        self.cab, self.office = self.local.client("drivenorm/warnings/#"), self.cloud.client()
        self._panel = self.local.client("drivenorm/health/#")
        stack.callback(self._end)
        self.daemon, self.store, self._sent = None, None, 0

    def seed(self, days=3):
        with running(DEFAULT, self.state) as (runner, _):
            feed(runner, *(commute(day) for day in range(days)))
        return self

    def launch(self, speed=1, env=None, **settings):
        """Its clock runs `speed` times as fast, to match a replay."""
        self._panel.heard.clear()
        self._sent = 0
        links = {"state": str(self.state), "broker": self.local.url, "cloud": self.link.url}
        given = json.dumps({"vehicle": "car"} | links | settings)
        program = [sys.executable, hurried_daemon.__file__]
        self.daemon = self._processes.spawn(speed, given, program=program, env=env)
        return self.daemon

    def start(self, **options):
        self.launch(**options)
        return self.health()

    def start_store(self):
        folder = self.state.with_name("store")
        self.store = self._processes.spawn("cloud", "--cloud", self.cloud.url, "--state", folder)
        eventually(lambda: '"connected"' in self.store.log.read_text())

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()
        eventually(lambda: not self._latest_health().get("online"))

    def health(self, condition=lambda health: True, timeout=PATIENCE_S):
        def met():
            assert self.daemon.poll() is None, self.daemon.log.read_text()
            health = self._latest_health()
            return health.get("online") and condition(health) and health

        return eventually(met, timeout)

    def drive(self, batch, speed=None, until=lambda: False):
        """Returns the time of the last message that was sent."""
        began, last = time.monotonic(), batch.t[0]
        for sender, t, bsm in zip(batch.sender.tolist(), batch.t, to_maps(batch), strict=True):
            while speed and time.monotonic() < began + (t - batch.t[0]) / speed and not until():
                time.sleep(0.0005)
            if until():
                break
            self.cab.publish(f"drivenorm/bsm/{sender}", msgpack.packb(bsm))
            self._sent, last = self._sent + 1, t
        return last

    def catch_up(self):
        return self.health(lambda health: health["received"] >= self._sent)

    def warnings(self):
        return self.cab.on("warnings/#")

    def events(self):
        """As a receiver keeps them: the first arrival of each id."""
        first = {}
        for event in self.office.on("events/#"):
            first.setdefault(event["event_id"], event)
        return list(first.values())

    def missing(self):
        """The raised events that the cab has heard and the cloud has not."""
        raised = {e["event_id"] for e in self.warnings() if e.get("state") == "raised"}
        return raised - {event["event_id"] for event in self.events()}

    def open_episodes(self):
        events = [event for event in self.events() if "episode_id" in event]
        cleared = {e["episode_id"] for e in events if e.get("state") == "cleared"}
        return {event["episode_id"] for event in events} - cleared

    def stored_days(self):
        with read_state(self.state) as state:
            return [day.number - int(NOON // DAY) for day in state.history.days("car")]

    def _latest_health(self):
        del self._panel.heard[:-1]
        return next(reversed(self._panel.on("health/+")), {})

    def _end(self):
        for process in filter(None, (self.daemon, self.store)):
            process.kill()
            process.wait()


@contextlib.contextmanager
def rigged(folder):
    folder.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        yield Rig(folder, stack)


def close_call(start, seconds=0, seed=0):
    """`car` bears down on a stranger who stands, swerves, stops hard, and then drives on."""
    host = Drive(15, seed=seed).cruise(8).swerve(6).change_speed(0, 8).commute(Habits(), seconds)
    ahead = Pose(lat=Pose().lat + 130 / METRES_PER_DEGREE)
    other = Drive(0, seed=seed + 10_000).cruise(9).batch(f"n{seed}", start + 0.01, ahead)
    return interleave([host.batch("car", start), other])
