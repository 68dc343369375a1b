"""The daemon: input link → engine → store → output links."""

import asyncio
import contextlib
import gc
import time
from collections.abc import Iterator, Sequence

import msgspec
import structlog

from drivenorm.bsm import Batch
from drivenorm.engine import Engine
from drivenorm.events import AnyEvent, Conflict, Flag, Risk, Status, VehicleStatus, to_json
from drivenorm.links.broker import cloud_broker, local_broker
from drivenorm.links.feed import Feed
from drivenorm.links.inbox import Message
from drivenorm.links.publisher import Publisher
from drivenorm.links.topics import Topics
from drivenorm.risk.model import read_live_model
from drivenorm.services.backlog import Backlog
from drivenorm.services.checkpoints import Checkpoints
from drivenorm.services.flagged_neighbours import FlaggedNeighbours
from drivenorm.services.health import LAST_WILL, Health, daemon_name
from drivenorm.services.intake import Intake, SignOn
from drivenorm.services.lease_holder import LeaseHolder
from drivenorm.services.listening import own_broker
from drivenorm.settings import Settings
from drivenorm.store.state import State, open_state

TICK_S = 0.5
_MOST_EVENTS = 150  # in a step, since each is saved with its vehicle
BUSY_S = 0.05  # the longest that the engine keeps the links waiting
HEALTH_EVERY_S = 5.0
CLOUD_HEALTH_EVERY_S = 900.0
GOODBYE_S = 2.0

log = structlog.get_logger()


async def run_daemon(settings: Settings) -> None:
    """Run until cancelled; then save, and say goodbye."""
    async with contextlib.AsyncExitStack() as stack:
        state = stack.enter_context(open_state(settings.state, settings))
        await stack.enter_async_context(own_broker(settings, or_shared=False))
        feed, broker = Feed(settings), local_broker(settings)
        stack.enter_context(feed.listening())
        log.info("starting", state=str(settings.state), preset=settings.preset, broker=str(broker))
        await Daemon(settings, state, feed).run()


class Daemon:
    def __init__(self, settings: Settings, state: State, feed: Feed) -> None:
        self._host, self._state = settings.vehicle, state
        self._topics = Topics(settings.prefix, settings.region)
        self._health_topic = self._topics.health(daemon_name(settings))
        capacity = 1 if self._host else settings.max_vehicles
        self._engine = Engine(
            settings,
            state.history,
            host=self._host,
            capacity=capacity,
            conflicts=bool(self._host) and settings.conflicts,
            model=read_live_model(settings.risk_model),
        )
        self._intake = Intake(self._topics, feed.origin, settings.shard)
        self._backlog, self._checkpoints = Backlog(), Checkpoints()
        self._statuses: dict[str, Status] = {}
        self._next_tick = self._next_health = self._next_cloud_health = 0.0
        self._reported_links = (False, False)

        self._feed, broker = feed, local_broker(settings)
        will = (self._health_topic, LAST_WILL)
        if (cloud := cloud_broker(settings)) != broker:
            self._local = Publisher(broker, "local", will, None)
            self._cloud = Publisher(cloud, "cloud", will, state.outbox)
        else:
            self._local = self._cloud = Publisher(broker, "output", will, state.outbox)
        self._leases = LeaseHolder(self._topics, self._cloud)
        self._flagged = FlaggedNeighbours(cloud, self._topics)

    async def run(self) -> None:
        self._resume()
        # Messages hold no cycles, and each pass of the collector over them would stall the input.
        gc.freeze()
        gc.set_threshold(50_000)
        publishers = {self._local, self._cloud}
        # Not a task group: when we are cancelled, the links must live on to carry the goodbye.
        runs = [self._feed.subscriber.run(), *(publisher.run() for publisher in publishers)]
        if self._host:
            runs.append(self._flagged.subscriber.run())
        links = list(map(asyncio.create_task, runs))
        try:
            while not (failed := [link for link in links if link.done()]):
                self._step(await self._feed.inbox.receive(0 if self._backlog else TICK_S))
            failed[0].result()
        finally:
            self._stop()
            await asyncio.gather(*(publisher.drain(GOODBYE_S) for publisher in publishers))
            for link in links:
                link.cancel()
            await asyncio.wait(links, timeout=GOODBYE_S)
            log.info("stopped")

    def _resume(self) -> None:
        """Take back the vehicles whose trips are open, so that they end even in silence."""
        self._intake.load_kernels()
        for vehicle in [self._host] if self._host else self._state.history.on_trip():
            self._engine.admit(vehicle, time.monotonic())
            self._set_status(VehicleStatus(vehicle, Status.NO_DATA))

    def _step(self, messages: Sequence[Message]) -> None:
        now = time.monotonic()
        if self._host:
            self._engine.flagged_ids = self._flagged.ids(now) - {self._leases.latest_id(self._host)}
        self._backlog.add(self._take_in(messages, now), now)
        events = self._work_off(time.monotonic() + BUSY_S)
        caught_up = self._backlog.clock(now)
        if ticks := now >= self._next_tick:
            self._next_tick = now + TICK_S
            events += self._engine.tick(caught_up)
        if events:
            self._publish(events)
        if events or ticks:
            self._follow_statuses(caught_up)
            self._leases.prune_ids(self._statuses)
        if ticks or self._checkpoints.are_due(now):
            self._save(self._checkpoints.take_due(now))
        self._leases.renew(now)
        links = (self._feed.subscriber.subscribed, self._cloud.connected)
        if now >= self._next_health or links != self._reported_links:
            self._report_health(self._feed.subscriber.subscribed, now)

    def _take_in(self, messages: Sequence[Message], now: float) -> Iterator[Batch | SignOn]:
        for item in self._intake.read(messages, now):
            if isinstance(item, Batch):
                self._leases.note_ids(item)
                yield item if self._host else item.motion_only()
            else:
                yield item

    def _work_off(self, until: float) -> list[AnyEvent]:
        events = []
        for item, arrived in self._backlog.take(until):
            if isinstance(item, Batch):
                events += self._engine.feed(item, arrived)
            # A retained key comes again after each reconnect, long after its driver has left.
            elif not (item.retained and self._engine.is_last_key(item.vehicle, item.key, arrived)):
                events += self._engine.sign_on(item.vehicle, item.key, arrived)
            if len(events) >= _MOST_EVENTS:
                break
        return events

    def _publish(self, events: Sequence[AnyEvent]) -> None:
        for event in events:
            payload = to_json(event)
            self._state.outbox.add(self._topics.events(event.vehicle), payload)
            if isinstance(event, Flag | Conflict):
                self._local.send(self._topics.warnings(event.vehicle), payload)
        # In the same transaction, so that after a crash every raised flag is still cleared.
        for vehicle in {event.vehicle for event in events if not isinstance(event, Risk)}:
            self._engine.save(vehicle, with_day=False)
        self._state.commit()
        self._cloud.wake()

    def _follow_statuses(self, now: float) -> None:
        for change in self._engine.status_changes(now):
            self._set_status(change)
            vehicle = change.vehicle
            if change.status == Status.NO_DATA:  # the ignition may be about to take our power
                self._checkpoints.finish(vehicle)
            else:
                self._checkpoints.schedule(vehicle, now)
        if not self._host:
            for vehicle in self._engine.evict_idle(now):
                self._checkpoints.cancel(vehicle)
                self._statuses.pop(vehicle, None)
                self._cloud.release(self._topics.status(vehicle))

    def _set_status(self, change: VehicleStatus) -> None:
        self._statuses[change.vehicle] = change.status
        self._cloud.retain(self._topics.status(change.vehicle), to_json(change))
        self._leases.follow(change)

    def _save(self, vehicles: Sequence[str]) -> None:
        for vehicle in vehicles:
            self._engine.save(vehicle)
        self._state.commit()

    def _report_health(self, online: bool, now: float) -> None:
        intake = self._intake
        health = Health(
            online=online,
            received=intake.received,
            rejected=intake.rejected.total(),
            rejected_by_reason=intake.rejected,
            skipped=intake.skipped,
            dropped=self._engine.dropped + self._backlog.dropped,
            last_bsm_age_s=intake.last_bsm_at and round(now - intake.last_bsm_at, 1),
            vehicles=len(self._engine.vehicles),
            flagged_neighbours=len(self._engine.flagged_ids),
            outbox=len(self._state.outbox),
            cloud_connected=self._cloud.connected,
        )
        if self._host:
            host = self._engine.status(self._host)
            health.status, health.progress = self._statuses[self._host], host.progress
            health.sensor_fault = host.sensor_fault or msgspec.UNSET
        payload = to_json(health)
        self._local.retain(self._health_topic, payload)
        links = (online, self._cloud.connected)
        if now >= self._next_cloud_health or links != self._reported_links:
            self._next_cloud_health = now + CLOUD_HEALTH_EVERY_S
            self._cloud.retain(self._health_topic, payload)
        self._next_health, self._reported_links = now + HEALTH_EVERY_S, links

    def _stop(self) -> None:
        self._step(self._feed.inbox.take())
        while self._backlog:
            self._step([])
        if self._host:
            self._publish(self._engine.clear_conflicts(self._host))
        self._save(self._engine.vehicles)
        for vehicle in [v for v, status in self._statuses.items() if status != Status.NO_DATA]:
            self._set_status(VehicleStatus(vehicle, Status.NO_DATA))
        self._report_health(False, time.monotonic())  # a clean disconnect suppresses the will
