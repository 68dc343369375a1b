"""Checks an installation, and says what to do about each finding."""

import asyncio
import contextlib
import os
import shutil
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from drivenorm.bsm import Batch
from drivenorm.clock import Clock
from drivenorm.engine.advice import problems_of
from drivenorm.engine.runner import Listener, Runner
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent, Status, Trip, VehicleStatus
from drivenorm.formats.wire.messages import load_kernels, name_of
from drivenorm.mqtt.broker import Broker, LinkError, cloud_broker, local_broker
from drivenorm.mqtt.embedded import own_broker
from drivenorm.mqtt.session import open_session
from drivenorm.mqtt.topics import Topics
from drivenorm.settings import Method, Settings
from drivenorm.state.database import has_state, read_state, scratch_state
from drivenorm.vehicle import gpsd
from drivenorm.vehicle.feed import Feed, arrivals
from drivenorm.vehicle.intake import Intake

_MAX_OFFSET_S = 2.0
_MIN_RATE = 8.0
_MIN_FREE = 100 * 2**20
_MOST_CAUSES = 5
_CONNECT_S = 5.0
_MOST_PROBLEMS = 20


class Finding(NamedTuple):
    level: Literal["ok", "warn", "fail"]
    subject: str
    fact: str
    advice: str = ""


@dataclass
class Heard(Listener):
    formats: Counter[str] = field(default_factory=Counter)
    topics: Counter[str] = field(default_factory=Counter)
    senders: Counter[str] = field(default_factory=Counter)
    offsets: list[float] = field(default_factory=list)  # message time less ours
    statuses: dict[str, VehicleStatus] = field(default_factory=dict)  # the last with data
    judged_s: Counter[str] = field(default_factory=Counter)

    def status_changed(self, status: VehicleStatus) -> None:
        if status.status != Status.NO_DATA:
            self.statuses[status.vehicle] = status

    def count(self, events: list[AnyEvent]) -> None:
        for trip in events:
            if isinstance(trip, Trip):
                self.judged_s[trip.vehicle] += trip.judged_s


async def examine(settings: Settings, seconds: float) -> AsyncIterator[Finding]:
    yield _check_state(settings)
    if not Clock().is_synchronised():
        advice = "Frames with no date of their own take it from this clock: see docs/operations.md."
        yield Finding("warn", "clock", "neither NTP nor GPS keeps this box's clock", advice)
    feed, heard = Feed(settings), Heard()
    intake = Intake(Topics(settings.prefix), feed.origin, Clock())
    load_kernels()
    async with own_broker(settings, or_shared=True):
        yield await _check_broker("broker", local_broker(settings))
        if settings.cloud:
            yield await _check_broker("cloud", cloud_broker(settings))
        for finding in _check_refusals(settings):
            yield finding
        with scratch_state(Method()) as scratch:
            runner = Runner(
                Method(),
                scratch.history,
                host=settings.vehicle,
                capacity=1000,
                conflicts=bool(settings.vehicle) and settings.conflicts,
                listener=heard,
            )
            try:
                await _listen(feed, intake, runner, heard, seconds)
            except UserError as error:
                yield Finding(
                    "fail", "udp", str(error), "Stop the daemon while you check its ports."
                )
            for finding in (
                *_check_gpsd(feed, heard),
                *_check_input(intake, heard, seconds),
                *_check_streams(settings, heard, seconds),
                *_check_judging(heard, settings.vehicle),
            ):
                yield finding


async def _listen(feed: Feed, intake: Intake, runner: Runner, heard: Heard, seconds: float) -> None:
    async for messages in arrivals(feed, seconds):
        heard.formats.update(name_of(payload) for _, payload, _ in messages)
        heard.topics.update(topic for topic, _, _ in messages)
        for item in intake.read(messages, now := time.monotonic()):
            if isinstance(item, Batch):
                heard.senders.update(item.sender.tolist())
                heard.offsets.append(statistics.median(item.t) - time.time())
                heard.count(runner.feed(item, now))
        heard.count(runner.tick(time.monotonic()))
    for vehicle in runner.vehicles:
        heard.status_changed(runner.status(vehicle, time.monotonic()))
    heard.count(runner.finish())


def _check_state(settings: Settings) -> Finding:
    folder = settings.state
    existing = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path)
    )
    try:
        tempfile.TemporaryFile(dir=existing).close()
        with read_state(folder, settings) if has_state(folder) else contextlib.nullcontext():
            free = shutil.disk_usage(existing).free
    except OSError as error:
        return Finding(
            "fail",
            "state",
            f"cannot write to {folder}: {error.strerror}",
            "Give --state a folder that this user may write to.",
        )
    except UserError as error:
        return Finding(
            "fail", "state", str(error), "If it is damaged, the daemon will use its last good copy."
        )
    fact = f"{folder} is writable, with {free / 2**20:,.0f} MB free"
    return (
        Finding("ok", "state", fact)
        if free >= _MIN_FREE
        else Finding("warn", "state", fact, "Free some space.")
    )


async def _check_broker(role: str, broker: Broker) -> Finding:
    try:
        async with asyncio.timeout(_CONNECT_S), open_session(broker):
            return Finding("ok", role, f"{broker} accepts the connection")
    except (LinkError, TimeoutError) as error:
        fact = f"cannot reach {broker}: {str(error) or 'no answer'}"
    if "certificate" in fact and ("not yet valid" in fact or "expired" in fact):
        today = time.strftime("%Y-%m-%d", time.gmtime())
        return Finding(
            "fail", role, fact, f"This box's clock says {today}. If that is wrong, set the clock."
        )
    if "certificate" in fact.lower():
        return Finding("fail", role, fact, f"Check the host's name, {role}_ca and {role}_cert.")
    if "authori" in fact or "password" in fact:
        return Finding(
            "fail", role, fact, f"Check {role}_username and its password or certificate."
        )
    return Finding("fail", role, fact, f"Check that the broker runs, and the address in --{role}.")


def _check_refusals(settings: Settings) -> Iterator[Finding]:
    """A broker that accepts the connection may still refuse events, which only the daemon sees."""
    with contextlib.suppress(UserError), read_state(settings.state) as state:  # checked already
        for cause, count in Counter(state.outbox.refused().values()).most_common(_MOST_CAUSES):
            advice = (
                "Mend the broker's rules or limits, and they are sent. "
                "For a vehicle's mistaken name, 'drivenorm profile reset' drops them."
            )
            yield Finding("fail", "events", f"the broker refused {count:,} for {cause}", advice)


def _check_gpsd(feed: Feed, heard: Heard) -> Iterator[Finding]:
    if not feed.gpsd:
        return
    if fixes := heard.topics[gpsd.TOPIC]:
        yield Finding("ok", "gpsd", f"{fixes:,} fixes")
    elif feed.gpsd.fault:
        advice = "Check that gpsd runs, and the address in the setting gpsd."
        yield Finding("fail", "gpsd", f"cannot reach it: {feed.gpsd.fault}", advice)
    else:
        advice = "Plug the receiver in under open sky, and wait until cgps shows a fix."
        yield Finding("fail", "gpsd", "it reports no fix", advice)


def _check_input(intake: Intake, heard: Heard, seconds: float) -> Iterator[Finding]:
    if not heard.senders:
        advice = "Check that the unit sends, and the settings bsm_topics, host_topic and udp_port."
        yield Finding(
            "fail", "input", f"no BSM among {intake.received:,} messages in {seconds:g} s", advice
        )
    else:
        formats = ", ".join(f"{name} ({count:,})" for name, count in heard.formats.most_common())
        per_second, senders = heard.senders.total() / seconds, len(heard.senders)
        rate = f"{per_second:,.1f} BSMs a second from {senders:,} sender{'s' * (senders != 1)}"
        yield Finding(
            "ok", "input", f"{rate}; formats: {formats}; {intake.skipped:,} of other types"
        )
        offset = statistics.median(heard.offsets)
        fact = f"message times are {offset:+,.1f} s from this box's clock"
        advice = "Unless this is a replay, take the box's time from GPS or NTP."
        yield (
            Finding("ok", "clock", fact)
            if abs(offset) <= _MAX_OFFSET_S
            else Finding("warn", "clock", fact, advice)
        )
    if intake.rejected:
        fact = f"{intake.rejected.total():,} rejected; the first was {intake.first_fault!r}"
        yield Finding("warn", "input", fact, "docs/inputs.md lists the formats and ranges.")


def _check_streams(settings: Settings, heard: Heard, seconds: float) -> Iterator[Finding]:
    host = settings.vehicle
    streams = ", ".join(
        f"{topic!r} ({count / seconds:.0f}/s)" for topic, count in heard.topics.most_common(5)
    )
    if heard.senders and not settings.fleet and host not in heard.senders:
        advice = (
            "Pass --vehicle, and name its stream by host_topic or host_udp_port, or publish it on "
            f"{settings.prefix}/bsm/<vehicle>. One vehicle sends 10 a second."
        )
        yield Finding(
            "fail" if host else "warn",
            "host",
            f"no stream is the host's; there are {streams}",
            advice,
        )
    elif host and host in heard.senders:
        rate = heard.senders[host] / seconds
        fact = f"{host} sends {rate:.1f} BSMs a second; the streams are {streams}"
        advice = "Set the unit to forward every one of its own BSMs: 10 a second."
        if settings.gpsd:
            advice = "Set the receiver to 10 Hz if it can: see docs/first-drive.md."
        yield (
            Finding("ok", "host", fact)
            if rate >= _MIN_RATE
            else Finding("warn", "host", fact, advice)
        )


def _check_judging(heard: Heard, host: str | None) -> Iterator[Finding]:
    """The engine's own verdict on what was heard."""
    findings = []
    for vehicle, status in heard.statuses.items():
        is_blind = status.status == Status.NOT_JUDGED or not heard.judged_s[vehicle]
        for cause, advice in problems_of(status):
            fact = f"{vehicle} is {status.status}: {cause}"
            findings.append(Finding("fail" if is_blind else "warn", "judging", fact, advice))
        if status.status != Status.SENSOR_FAULT and status.sensor_fault.get("ax") == "unavailable":
            fact = f"{vehicle} sends no acceleration, so only its change of speed is judged"
            advice = "That is all a GPS receiver can give. Have a V2X unit send ax and yaw."
            findings.append(Finding("warn", "judging", fact, advice))
    yield from sorted(findings)[:_MOST_PROBLEMS]  # failures first
    if findings or not heard.senders or (host and host not in heard.senders):
        return
    if judged_s := heard.judged_s.total():
        advice = (
            "A stuck or reversed sensor shows only in bends and stops: drive with --seconds 300."
        )
        yield Finding("ok", "judging", f"{judged_s:,} s judged, and no fault seen", advice)
    else:
        advice = "Listen for longer to learn the cause: --seconds 30."
        yield Finding("fail", "judging", "nothing that was heard could be judged", advice)
