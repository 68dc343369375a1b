"""The daemon: input link → engine → store → output links."""

import asyncio
import functools
import gc
import time
from collections.abc import Iterator, Sequence

import msgspec
import structlog

from drivenorm import clock
from drivenorm.bsm import Batch
from drivenorm.engine.risk.model import read_live_model
from drivenorm.engine.runner import Engine
from drivenorm.events import AnyEvent, Conflict, Risk, Status, VehicleStatus, to_json
from drivenorm.formats.wire.messages import load_kernels
from drivenorm.mqtt.broker import cloud_broker, local_broker
from drivenorm.mqtt.embedded import own_broker
from drivenorm.mqtt.health import LAST_WILL, Health
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.publisher import Publisher
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.state.keeper import Keeper
from drivenorm.state.recovery import set_aside
from drivenorm.vehicle import health
from drivenorm.vehicle.backlog import Backlog
from drivenorm.vehicle.checkpoints import Checkpoints
from drivenorm.vehicle.feed import Feed
from drivenorm.vehicle.intake import Intake, SignOn
from drivenorm.vehicle.leases import FlaggedNeighbours, LeaseHolder
from drivenorm.vehicle.output import Courier
from drivenorm.vehicle.safekeeping import with_sound_state
from drivenorm.vehicle.systemd import notify

TICK_S = 0.5
BUSY_S = 0.05  # the longest that the engine keeps the links waiting
GOODBYE_S = 2.0
_MOST_EVENTS = 150  # in a step, since each is saved with its vehicle
_TIDY_EVERY_S = 60.0  # for delivered events to leave the disk, if no checkpoint comes first

log = structlog.get_logger()


async def run_daemon(settings: Settings) -> None:
    """Run until cancelled; then save, and say goodbye."""
    feed = Feed(settings)

    async def serve(keeper: Keeper) -> None:
        async with own_broker(settings, or_shared=False):
            with feed.listening():
                broker = str(local_broker(settings))
                log.info(
                    "starting", state=str(settings.state), preset=settings.preset, broker=broker
                )
                await Daemon(settings, keeper, feed).run()

    await with_sound_state(settings, serve)


class Daemon:
    def __init__(self, settings: Settings, keeper: Keeper, feed: Feed) -> None:
        self._host, self._keeper, self._feed = settings.vehicle, keeper, feed
        self._folder, self._settings_hash = settings.state, health.settings_hash(settings)
        self._topics = topics = Topics(settings.prefix, settings.region)
        self._engine = Engine.for_stream(settings, keeper, read_live_model(settings.risk_model))
        self._intake = Intake(topics, feed.origin, settings.shard)
        self._backlog, self._checkpoints = Backlog(), Checkpoints()
        self._statuses: dict[str, Status] = {}
        self._standing: bool | None = None
        self._next_tick = self._next_tidying = 0.0

        broker, cloud = local_broker(settings), cloud_broker(settings)
        will = (topics.health(health.daemon_name(settings)), LAST_WILL)
        if cloud != broker:
            self._local = Publisher(broker, "local", will, None)
            self._cloud = Publisher(cloud, "cloud", will, keeper)
        else:
            self._local = self._cloud = Publisher(broker, "output", will, keeper)
        self._courier = Courier(topics, keeper, self._local, self._cloud)
        self._reporter = health.Reporter(will[0], self._local, self._cloud)
        self._leases = LeaseHolder(topics, self._cloud)
        self._flagged = FlaggedNeighbours(cloud, topics)

    async def run(self) -> None:
        self._resume()
        gc.freeze()  # a pass of the collector over all the libraries would stall the input
        publishers = {self._local, self._cloud}
        # Not a task group: when we are cancelled, the links must live on to carry the goodbye.
        runs = [self._feed.subscriber.run(), *(publisher.run() for publisher in publishers)]
        if self._engine.watches_neighbours:
            runs.append(self._flagged.subscriber.run())
        links = list(map(asyncio.create_task, runs))
        notify("READY=1")
        try:
            while not (failed := [link for link in links if link.done()]):
                self._step(await self._feed.inbox.receive(0 if self._backlog else TICK_S))
            failed[0].result()
        except asyncio.CancelledError:
            self._stop()
            await asyncio.gather(*(publisher.drain(GOODBYE_S) for publisher in publishers))
            self._keeper.flush(time.monotonic())
            log.info("stopped")
            raise
        finally:
            for link in links:
                link.cancel()
            await asyncio.wait(links, timeout=GOODBYE_S)

    def _resume(self) -> None:
        """Take back the vehicles whose trips are open, so that they end even in silence."""
        load_kernels()
        self._keeper.keep_promises()
        for vehicle in [self._host] if self._host else self._keeper.on_trip():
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
            self._standing = self._engine.is_standing(self._host) if self._host else None
            notify("WATCHDOG=1")
        if events:
            self._publish(events)
        if events or ticks:
            self._follow_statuses(caught_up)
            self._leases.prune_ids(self._statuses)
        if ticks or self._checkpoints.are_due(now):
            self._save(self._checkpoints.take_due(now), now)
        self._leases.renew(now)
        self._report(self._feed.subscriber.subscribed, now)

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
        # Saved with their events, so that after a crash every raised flag is still cleared.
        for vehicle in {e.vehicle for e in events if not isinstance(e, Risk | Conflict)}:
            self._engine.save(vehicle, with_day=False)
        for event in events:
            event.clock_unsynchronised |= self._intake.was_dated_blindly(event.t)
        self._courier.deliver(events)

    def _follow_statuses(self, now: float) -> None:
        for change in self._engine.status_changes(now):
            self._set_status(change)
            if change.status == Status.NO_DATA:  # the ignition may be about to take our power
                self._checkpoints.finish(change.vehicle)
            else:
                self._checkpoints.schedule(change.vehicle, now)
        if not self._host:
            for vehicle in self._engine.evict_idle(now):
                self._checkpoints.cancel(vehicle)
                self._statuses.pop(vehicle, None)
                self._cloud.release(self._topics.status(vehicle))

    def _set_status(self, change: VehicleStatus) -> None:
        self._statuses[change.vehicle] = change.status
        self._cloud.retain(self._topics.status(change.vehicle), to_json(change))
        self._leases.follow(change)

    def _save(self, vehicles: Sequence[str], now: float) -> None:
        for vehicle in vehicles:
            self._engine.save(vehicle)
        if self._keeper.has_news or now >= self._next_tidying:
            self._keeper.flush(now)
            self._next_tidying = now + _TIDY_EVERY_S

    def _report(self, online: bool, now: float) -> None:
        news = (
            online,
            self._cloud.connected,
            self._standing,
            self._keeper.fault,
            self._keeper.is_full,
        )
        self._reporter.report(functools.partial(self._health, online, now), news, now)

    def _health(self, online: bool, now: float) -> Health:
        intake, keeper = self._intake, self._keeper
        report = Health(
            online=online,
            settings=self._settings_hash,
            received=intake.received,
            rejected=intake.rejected.total(),
            rejected_by_reason=intake.rejected,
            skipped=intake.skipped,
            dropped=self._engine.dropped + self._backlog.dropped,
            last_bsm_age_s=intake.last_bsm_at and round(now - intake.last_bsm_at, 1),
            standing=self._standing,
            vehicles=len(self._engine.vehicles),
            flagged_neighbours=len(self._engine.flagged_ids),
            outbox=keeper.waiting,
            outbox_full=keeper.is_full,
            events_lost=keeper.lost,
            cloud_connected=self._cloud.connected,
            storage_fault=keeper.fault,
            damaged_states=len(set_aside(self._folder)),
            free_disk_mb=health.free_megabytes(self._folder),
            clock_synchronised=clock.is_synchronised(),
        )
        if self._host:
            host = self._engine.status(self._host)
            report.status, report.progress = self._statuses[self._host], host.progress
            report.sensor_fault = host.sensor_fault or msgspec.UNSET
        return report

    def _stop(self) -> None:
        notify("STOPPING=1")
        self._step(self._feed.inbox.take())
        while self._backlog:
            self._step([])
        if self._host:
            self._publish(self._engine.clear_conflicts(self._host))
        self._keeper.retry_now()
        self._save(self._engine.vehicles, time.monotonic())
        for vehicle in [v for v, status in self._statuses.items() if status != Status.NO_DATA]:
            self._set_status(VehicleStatus(vehicle, Status.NO_DATA))
        self._report(False, time.monotonic())  # a clean disconnect suppresses the will
