"""The demo: simulated drivers, through the real broker and the real daemon, on loopback."""

import asyncio
import contextlib
import itertools
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from pathlib import Path
from typing import Any

from drivenorm.anomaly.days import DAY_S
from drivenorm.bsm import Batch
from drivenorm.engine import Engine
from drivenorm.links.broker import LOOPBACK, local_broker
from drivenorm.links.embedded import embedded_broker, free_port
from drivenorm.links.topics import Topics
from drivenorm.services.daemon import run_daemon
from drivenorm.services.monitor import Board, watch
from drivenorm.settings import Settings
from drivenorm.store.state import open_state
from drivenorm_sim.driving import Drive, Habits, interleave
from drivenorm_sim.replay import replay

DRIVERS = {
    "sim-gentle": Habits(accelerating=1.1, braking=1.3, cornering=1.2, cruising=13),
    "sim-average": Habits(),
    "sim-brisk": Habits(accelerating=2.3, braking=2.6, cornering=2.6, cruising=18),
    "sim-erratic": Habits(),
}
ERRATIC = "sim-erratic"
_DAILY_DRIVE_S = 600
_ROUND_S = 120


async def run_demo(seconds: float) -> None:
    print(
        "Simulating a month of driving. The first start also compiles the kernels.", file=sys.stderr
    )
    with tempfile.TemporaryDirectory(prefix="drivenorm-demo-") as folder:
        port = free_port()
        settings = Settings(fleet=True, state=Path(folder), broker=f"mqtt://{LOOPBACK}:{port}")
        _learn_a_month(settings)
        broker, topics = local_broker(settings), Topics()
        board, ready = Board(topics, "drivenorm demo: simulated traffic"), asyncio.Event()

        def check_ready() -> None:
            if any(health.online for health in board.daemons.values()):
                ready.set()

        async with (
            embedded_broker(port),
            _running(run_daemon(settings)),
            _running(watch(broker, board, check_ready)),
        ):
            await ready.wait()
            print(f"Ready, on {broker}. Watch {ERRATIC}; Ctrl-C stops.", file=sys.stderr)
            async with _running(replay(_traffic(time.time()), broker, topics, 1.0, "msgpack")):
                await asyncio.sleep(seconds)


@contextlib.asynccontextmanager
async def _running(service: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run a service for the length of a block. Nested, they stop in reverse order."""
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(service)
        yield
        task.cancel()


def _learn_a_month(settings: Settings) -> None:
    today = time.time()
    with open_state(settings.state, settings) as state:
        engine = Engine(settings, state.history)
        for number, (name, habits) in enumerate(DRIVERS.items()):
            for days_ago in range(settings.n_d, 0, -1):
                drive = Drive(seed=1000 * number + days_ago).commute(habits, _DAILY_DRIVE_S)
                engine.feed(drive.batch(name, today - days_ago * DAY_S))
            engine.retire(name)
        state.commit()


def _traffic(start: float) -> Iterator[Batch]:
    """Round after round, each from cruising speed back to it. One driver is erratic in each."""
    for number in itertools.count():
        batches = []
        for place, (name, habits) in enumerate(DRIVERS.items()):
            drive = Drive(habits.cruising, seed=10**6 + len(DRIVERS) * number + place).cruise(4)
            if name == ERRATIC:
                drive.swerve(6).change_speed(3, 8).change_speed(habits.cruising, 2)
            drive.commute(habits, 1).change_speed(habits.cruising, habits.accelerating)
            batches.append(drive.cruise(_ROUND_S).batch(name, start)[: _ROUND_S * 10])
        yield interleave(batches)
        start += _ROUND_S
