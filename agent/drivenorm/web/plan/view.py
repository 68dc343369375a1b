"""Follows the local broker, and serves the plan's page and the scene that its script asks for."""

import asyncio
import time
from typing import Any, NoReturn

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from drivenorm.bsm import Batch
from drivenorm.clock import Clock
from drivenorm.events import Conflict
from drivenorm.mqtt.broker import local_broker
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import Topics
from drivenorm.vehicle.feed import Feed
from drivenorm.vehicle.intake import Intake
from drivenorm.web.plan.agents import Agents
from drivenorm.web.plan.drawing import RADIUS, draw
from drivenorm.web.plan.traffic import Traffic
from drivenorm.web.site import Site, name_in

_REACHES_M, _USUAL_REACH_M = ("40", "80", "160"), "80"
_STEP_S = 0.05


class Plan:
    """Its handlers are coroutines, so that they read the state between two steps of `run`."""

    def __init__(self, site: Site) -> None:
        self._site, settings = site, site.settings
        self._topics, self._broker = Topics(settings.prefix), local_broker(settings)
        self._traffic, self._agents = Traffic(), Agents(self._topics)
        self._feed, self._inbox = Feed(settings), Inbox()
        self._subscriber = Subscriber(self._broker, self._agents.filters, self._inbox)
        self._is_loaded = False

    async def run(self) -> NoReturn:
        intake = Intake(self._topics, self._feed.origin, Clock())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._subscriber.run())
            await asyncio.to_thread(self._traffic.load_kernels)
            self._is_loaded = True
            tasks.create_task(self._feed.subscriber.run())
            while True:
                await asyncio.sleep(_STEP_S)
                now = time.monotonic()
                for item in intake.read(self._feed.inbox.take(), now):
                    if isinstance(item, Batch):
                        self._traffic.take(item, now)
                self._traffic.forget_quiet(now)
                for topic, payload, _ in self._inbox.take():
                    self._agents.take(topic, payload, now)
                if not self._subscriber.subscribed:
                    self._agents.forget()

    async def page(self, request: Request) -> Response:
        values = self._scene(request) | {"hosts": self._hosts(), "reaches": _REACHES_M}

        def render() -> Response:
            with self._site.store() as db:
                return self._site.render("plan", request, db, **values)

        return await run_in_threadpool(render)

    async def scene(self, request: Request) -> Response:
        return HTMLResponse(self._site.templates.render("plan_scene", **self._scene(request)))

    def _hosts(self) -> list[str]:
        """Those with an agent first."""
        now = time.monotonic()
        return sorted(self._traffic.hosts, key=lambda host: not self._agents.health_of(host, now))

    def _scene(self, request: Request) -> dict[str, Any]:
        own = self._site.settings.vehicle
        host = name_in(request, "host") or own or next(iter(self._hosts()), "")
        asked, now = request.query_params.get("reach", ""), time.monotonic()
        reach = int(asked if asked in _REACHES_M else _USUAL_REACH_M)
        warnings = self._agents.warnings_of(host)
        conflicts = [each for each in warnings if isinstance(each, Conflict)]
        seen = self._traffic.around(host, reach, {each.other for each in conflicts}, now)
        names = {each.threat: each.name for each in seen}
        return {
            "host": host,
            "reach": reach,
            "radius": RADIUS,
            "broker": self._broker,
            "is_loaded": self._is_loaded,
            "is_connected": self._subscriber.subscribed and self._feed.subscriber.subscribed,
            "health": self._agents.health_of(host, now),
            "conflicts": [(names.get(each.other, each.other), each) for each in conflicts],
            "flags": [each for each in warnings if not isinstance(each, Conflict)],
            "seen": seen,
            "marks": draw(seen, reach) if seen else [],
        }
