"""The demo: simulated drivers, through the real broker, agents and cloud service, on loopback."""

import asyncio
import contextlib
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path
from typing import Any

from drivenorm.clock import DAY_S, Clock
from drivenorm.cloud.monitor import Board, watch
from drivenorm.cloud.service import run_cloud
from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.writes import StoreSink, mark_simulated
from drivenorm.engine.runner import Runner
from drivenorm.events import AnyEvent
from drivenorm.mqtt.broker import LOOPBACK, local_broker
from drivenorm.mqtt.embedded import embedded_broker, free_port
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.state.database import open_state
from drivenorm.vehicle.daemon import run_daemon
from drivenorm.web.server import run_dashboard
from drivenorm_sim.demo_traffic import DRIVERS, ERRATIC, FOLLOWER, traffic
from drivenorm_sim.driving import Drive
from drivenorm_sim.replay import replay

_DAILY_DRIVE_S = 600


async def run_demo(seconds: float, password: str | None = None) -> None:
    print(
        "Simulating a month of driving. The first start also compiles the kernels.", file=sys.stderr
    )
    with tempfile.TemporaryDirectory(prefix="drivenorm-demo-") as folder:
        port = free_port()
        url, topics = f"mqtt://{LOOPBACK}:{port}", Topics()
        agents = [
            Settings(vehicle=name, state=Path(folder, name), broker=url, share_position=True)
            for name in DRIVERS
        ]
        cloud = Settings(
            vehicle=FOLLOWER,
            state=Path(folder, "cloud"),
            broker=url,
            dashboard_port=0,
            dashboard_password=password,
        )
        with open_store(cloud.state, create=True) as db, db:
            mark_simulated(db)
            for seed, agent in enumerate(agents):
                StoreSink(db).take_events(_learn_a_month(agent, seed))
        broker = local_broker(agents[0])
        board, ready = Board(topics, "drivenorm demo: simulated traffic"), asyncio.Event()

        def announce(address: str) -> None:
            board.note = f"The dashboard is at {address}"
            print(board.note, file=sys.stderr)

        def check_ready() -> None:
            if sum(health.online for health in board.daemons.values()) == len(agents):
                ready.set()

        async with embedded_broker(port), contextlib.AsyncExitStack() as services:
            for service in (
                run_cloud(cloud),
                run_dashboard(cloud, announce),
                *(run_daemon(agent, Clock()) for agent in agents),
                watch(broker, board, check_ready),
            ):
                await services.enter_async_context(_running(service))
            await ready.wait()
            print(
                f"Ready, on {broker}. Watch {ERRATIC} and {FOLLOWER}; Ctrl-C stops.",
                file=sys.stderr,
            )
            async with _running(replay(traffic(time.time()), broker, topics, 1.0, "msgpack")):
                await asyncio.sleep(seconds)


@contextlib.asynccontextmanager
async def _running(service: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run a service for the length of a block. Nested, they stop in reverse order."""
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(service)
        yield
        task.cancel()


def _learn_a_month(agent: Settings, seed: int) -> list[AnyEvent]:
    name, today = str(agent.vehicle), time.time()
    with open_state(agent.state, agent) as state:
        runner, events = Runner(agent, state.history), []
        for days_ago in range(agent.n_d, 0, -1):
            drive = Drive(seed=1000 * seed + days_ago).commute(DRIVERS[name], _DAILY_DRIVE_S)
            events += runner.feed(drive.batch(name, today - days_ago * DAY_S))
        events += runner.finish()
        state.commit()
    return events
