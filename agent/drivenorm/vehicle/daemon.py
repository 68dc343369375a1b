"""The daemon: feed → intake → backlog → runner → state → output."""

import asyncio
import gc
import math
import sys
from collections.abc import Sequence

import msgspec
import structlog

from drivenorm.bsm import Batch
from drivenorm.clock import Clock
from drivenorm.engine.advice import problems_of
from drivenorm.engine.runner import TICK_S, Runner
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent, Located
from drivenorm.formats.wire.messages import load_kernels
from drivenorm.mqtt.broker import local_broker
from drivenorm.mqtt.embedded import own_broker
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.inbox import Message
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Settings
from drivenorm.state.live import LiveState, with_live_state
from drivenorm.state.recovery import set_aside
from drivenorm.vehicle import health
from drivenorm.vehicle.backlog import Backlog
from drivenorm.vehicle.black_box import BlackBox
from drivenorm.vehicle.feed import Feed
from drivenorm.vehicle.host import ClockSteps, rows_of
from drivenorm.vehicle.intake import MOST_TOPICS, Intake
from drivenorm.vehicle.leases import FlaggedNeighbours
from drivenorm.vehicle.output import Output

_BUSY_S = 0.05  # the longest that the runner keeps the links waiting
_UPKEEP_S = 0.2  # between rounds of ticking, saving and reporting, unless an event calls for one
_GOODBYE_S = 2.0
_LAST_WRITE_S = 0.5  # a slower disk is waited for only after the goodbye
_SWITCH_S = 0.0002  # the disk's thread waits this long for the GIL after each SQL statement

log = structlog.get_logger()


async def run_daemon(settings: Settings, clock: Clock) -> None:
    """Run until cancelled; then save, and say goodbye."""
    feed = Feed(settings)

    async def serve(state: LiveState) -> None:
        async with own_broker(settings, or_shared=False):
            with feed.listening():
                broker = str(local_broker(settings))
                log.info("starting", state=str(state.folder), preset=settings.preset, broker=broker)
                await Daemon(settings, state, feed, clock).run()

    await with_live_state(settings, clock, serve)


def _most_topics(settings: Settings) -> int:
    """A shard hears the whole fleet, and each vehicle has a topic for BSMs and one for drivers."""
    vehicles = settings.max_vehicles * (settings.shard.of if settings.shard else 1)
    return MOST_TOPICS if settings.vehicle else max(MOST_TOPICS, 2 * vehicles)


def _most_waiting(settings: Settings) -> int:
    """In messages. At midnight, each vehicle of a fleet has its history read before it goes on."""
    return max(1_000_000, 0 if settings.vehicle else 200 * settings.max_vehicles)


class Daemon:
    def __init__(self, settings: Settings, state: LiveState, feed: Feed, clock: Clock) -> None:
        self._host, self._state, self._feed, self._clock = settings.vehicle, state, feed, clock
        topics = Topics(settings.prefix, settings.region)
        self._intake = Intake(topics, feed.origin, clock, settings.shard, _most_topics(settings))
        self._backlog = Backlog(_most_waiting(settings), one_vehicle=bool(settings.vehicle))
        self._output = output = Output(settings, state)
        self._runner = Runner.live(
            settings, state.history, output, positions=settings.share_position
        )
        self._black_box = (
            BlackBox(settings, self._runner.driver_of) if settings.record_days else None
        )
        self._clock_steps = ClockSteps()
        self._flagged = FlaggedNeighbours()
        if self._runner.watches_neighbours:
            output.cloud.listen(topics.flag_list(), self._flagged.take)
        self._reporter = health.Reporter(output)
        self._next_upkeep = -math.inf
        self._settings_hash = health.settings_hash(settings)
        load_kernels()
        self._runner.resume(clock.now())

    async def run(self) -> None:
        gc.freeze()  # a pass of the collector over all the libraries would stall the input
        sys.setswitchinterval(_SWITCH_S)
        # Not a task group: when we are cancelled, the links must live on to carry the goodbye.
        links = self._feed.start()
        links += [asyncio.create_task(each.run()) for each in self._output.publishers]
        health.tell_systemd("READY=1")
        try:
            while not (failed := [link for link in links if link.done()]):
                self.step(await self._feed.inbox.receive(0 if self._backlog else TICK_S))
            failed[0].result()
        except asyncio.CancelledError:
            self.stop()
            await asyncio.gather(*(each.drain(_GOODBYE_S) for each in self._output.publishers))
            self._state.flush_last()
            if lost := self._state.outbox.at_risk:
                raise UserError(
                    f"stopped, and lost {lost:,} of its events: the cloud did not take them, "
                    f"and the state could not be saved ({self._state.fault})"
                ) from None
            log.info("stopped")
            raise
        finally:
            for link in links:
                link.cancel()
            await asyncio.wait(links, timeout=_GOODBYE_S)
            if self._black_box:
                self._black_box.close()

    def step(self, messages: Sequence[Message]) -> None:
        now = self._clock.now()
        if self._host:
            own_id = self._output.leases.latest_id(self._host)
            self._runner.flagged_ids = self._flagged.ids(now) - {own_id}
        for item in self._intake.read(messages, now):
            if isinstance(item, Batch):
                item = self._noted(item)
            else:
                self._next_upkeep = now  # a sign-on is saved at once
            self._backlog.add(item, now)
        events = self._judge()
        # Most batches of a busy feed bring no event, and need nothing more.
        if events or not messages or now >= self._next_upkeep:
            self._next_upkeep = now + _UPKEEP_S
            self._send(events + self._runner.tick(self._backlog.caught_up_to(now)), now)
            self._report(self._feed.subscriber.subscribed, now)

    def stop(self) -> None:
        health.tell_systemd("STOPPING=1")
        self.step(self._feed.inbox.take())
        while self._backlog:
            self.step([])
        self._send(self._runner.stop(), now := self._clock.now())
        self._state.flush(now, _LAST_WRITE_S)
        self._report(False, now)  # a clean disconnect suppresses the will

    def _noted(self, batch: Batch) -> Batch:
        """Note the ids of those we judge, and the host's times. Returns the part that must wait."""
        if not self._host:
            self._output.leases.note_ids(batch)
            return batch if self._black_box else batch.motion_only()
        if own := rows_of(batch, self._host):
            self._output.leases.note_ids(own)
            if self._clock_steps.take(own):
                self._next_upkeep = -math.inf
        return batch

    def _judge(self) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        until = self._clock.now() + _BUSY_S
        for item, arrived in self._backlog.take():
            events += self._runner.feed(item, arrived)
            if self._black_box and isinstance(item, Batch):
                self._black_box.add(item)
            if self._clock.now() >= until:
                break
        return events

    def _send(self, events: list[AnyEvent], now: float) -> None:
        for event in events:
            event.clock_unsynchronised |= self._intake.has_unsynchronised_date(event.t)
        self._output.send(events, now)
        if self._black_box:
            self._black_box.write(now, warned=any(isinstance(e, Located) for e in events))

    def _report(self, online: bool, now: float) -> None:
        state, host = self._state, self._host
        standing = self._runner.is_standing(host) if host else None
        recording_fault = self._black_box.fault if self._black_box else None
        troubles = state.fault, recording_fault, state.outbox.is_full, bool(state.outbox.refused)
        news = online, self._output.cloud.connected, standing, troubles
        if self._reporter.is_due(news, self._clock_steps.count, now):
            self._reporter.send(self._health(online, standing, now), now)

    def _health(self, online: bool, standing: bool | None, now: float) -> Health:
        intake, runner, state = self._intake, self._runner, self._state
        report = Health(
            online=online,
            settings=self._settings_hash,
            received=intake.received,
            rejected=intake.rejected.total(),
            rejected_by_reason=intake.rejected,
            skipped=intake.skipped,
            dropped=runner.dropped + self._backlog.dropped,
            last_bsm_age_s=intake.last_bsm_at and round(now - intake.last_bsm_at, 1),
            standing=standing,
            vehicles=len(runner.vehicles),
            flagged_neighbours=len(runner.flagged_ids),
            outbox=len(state.outbox),
            outbox_full=state.outbox.is_full,
            events_lost=state.outbox.lost,
            events_sent=state.outbox.sent,
            events_refused=len(state.outbox.refused),
            refusal=next(reversed(state.outbox.refused.values()), None),
            cloud_connected=self._output.cloud.connected,
            storage_fault=state.fault,
            damaged_states=len(set_aside(state.folder)),
            free_disk_mb=health.free_megabytes(state.folder),
            clock_synchronised=self._clock.is_synchronised(),
        )
        if self._black_box and self._black_box.fault:
            report.recording_fault = self._black_box.fault
        if self._host:
            host = runner.status(self._host, self._backlog.caught_up_to(now))
            report.status, report.progress = host.status, host.progress
            report.sensor_fault = host.sensor_fault or msgspec.UNSET
            report.reason = host.reason or msgspec.UNSET
            report.unwatched = host.unwatched or msgspec.UNSET
            report.clock_steps = self._clock_steps.count or msgspec.UNSET
            report.advice = list(map(str, problems_of(host))) or msgspec.UNSET
        return report
