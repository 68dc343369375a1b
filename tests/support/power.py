"""Kills a daemon at random moments, and counts what that cost."""

import contextlib
import os
import random
import shutil
import time
from dataclasses import dataclass

from drivenorm.state.database import DATABASE, read_state
from support.drives import DAY, NOON
from support.processes import eventually
from support.rig import close_call

SPEED = 20  # of the replay, and of the daemon's checkpoints
_MOMENTS = ("compile", "event", "checkpoint", "start", "driving", "driving")
_MOST_IN_COMPILE = 5
_COMPILE_S = 600  # a start that is slow on a busy machine has not failed


@dataclass
class Toll:
    kills: int = 0
    failed_starts: int = 0
    raised_flags: int = 0
    raised_conflicts: int = 0
    events_lost: int = 0
    never_cleared: int = 0
    damaged_states: int = 0
    most_learning_lost_s: float = 0.0


def cut_power(rig, kills, seed=0, finish_compile=True):
    """With `finish_compile`, all later starts use the cache whose filling was cut short."""
    chance, toll = random.Random(seed), Toll(kills)
    cache = rig.state.with_name("kernels")
    cold = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    env = cold if finish_compile else None
    moments = [_MOMENTS[n % len(_MOMENTS)] for n in range(kills)]
    compiles = min(moments.count("compile"), _MOST_IN_COMPILE)
    others = [moment for moment in moments if moment != "compile"]
    others += chance.choices(_MOMENTS[1:], k=kills - compiles - len(others))
    chance.shuffle(others)

    for life, moment in enumerate(["compile"] * compiles + others):
        rig.link.mode = "up"
        if chance.random() < 0.5:  # so that events have to outlive the kill on disk
            rig.link.cut()
        daemon = rig.launch(speed=SPEED, env=cold if moment == "compile" else env)
        sent = None
        try:
            if moment == "compile":
                _wait_for_a_kernel(cache, daemon)
            elif moment == "start":
                time.sleep(chance.uniform(0, 1.5))
            else:
                rig.health(timeout=_COMPILE_S)
                drive = close_call(NOON + 3 * DAY + 600 * life, 150, life)
                sent = drive.t[0], rig.drive(drive, SPEED, _trigger(rig, moment, chance))
            toll.failed_starts += daemon.poll() is not None
        except AssertionError as error:
            print(f"start {life} failed: {error}")
            toll.failed_starts += 1
        rig.kill()
        if sent:
            lost = sent[1] - max(sent[0], _learned_until(rig.state))
            toll.most_learning_lost_s = max(toll.most_learning_lost_s, float(lost))

    rig.link.mode = "up"
    toll.damaged_states = rig.start(speed=SPEED, env=env)["damaged_states"]
    with contextlib.suppress(AssertionError):  # what does not come is counted
        rig.health(lambda health: not (health["outbox"] or rig.missing() or rig.open_episodes()))
    raised = [event["type"] for event in rig.warnings() if event.get("state") == "raised"]
    toll.raised_flags, toll.raised_conflicts = raised.count("flag"), raised.count("conflict")
    toll.events_lost, toll.never_cleared = len(rig.missing()), len(rig.open_episodes())
    return toll


def _wait_for_a_kernel(cache, daemon):
    """Until the cache is being written, or else has long been full."""
    files, deadline = len(list(cache.rglob("*.nb*"))), time.monotonic() + 60

    def written():
        return len(list(cache.rglob("*.nb*"))) > files

    eventually(lambda: written() or daemon.poll() is not None or time.monotonic() > deadline)


def _trigger(rig, moment, chance):
    if moment == "event":
        count = len(rig.cab.heard) + chance.randint(1, 3)
        return lambda: len(rig.cab.heard) >= count
    armed_at = time.monotonic() + chance.uniform(5, 100) / SPEED
    if moment == "driving":
        return lambda: time.monotonic() > armed_at
    log, seen = rig.state / f"{DATABASE}-wal", set()

    def is_writing():
        if time.monotonic() > armed_at:
            seen.add(log.stat().st_mtime_ns)
        return len(seen) > 1

    return is_writing


def _learned_until(folder):
    """Read from a copy, so that the next start finds the files as the kill left them."""
    copy = shutil.copytree(folder, folder.with_name("inspected"))
    with read_state(copy) as state:
        ends = [end for day in state.history.days("car") for _, end in day.coverage.intervals]
    shutil.rmtree(copy)
    return max(ends, default=0.0)
