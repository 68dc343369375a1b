"""Each vehicle's current condition, from its last status, health report and impact."""

import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from drivenorm import __version__
from drivenorm.clock import DAY_S
from drivenorm.cloud import aftermath
from drivenorm.cloud.store import checks, impacts, queries
from drivenorm.cloud.store.clock import store_time
from drivenorm.cloud.store.queries import Daemon, StoredEpisode
from drivenorm.engine.advice import problems_of
from drivenorm.events import Status, VehicleStatus
from drivenorm.mqtt.health import CLOUD_EVERY_S, Health

SILENT_S = 3 * DAY_S
_CURRENT_S = 3 * CLOUD_EVERY_S
CONDITIONS = {  # in order of urgency
    **aftermath.CONDITIONS,
    "abnormal": "Flagged now",
    "lost": "Lost while moving",
    "not_judged": "Not judged",
    "sensor_fault": "Sensor fault",
    "silent": "Silent",
    "learning": "Learning",
    "normal": "Normal",
    "running": "Running",  # only an agent
    "no_data": "No data",
    "parked": "Parked",
    "offline": "Offline",
}
_RANKS = {condition: rank for rank, condition in enumerate(CONDITIONS)}
_UNHEARD = ("lost", "silent", "no_data", "parked", "offline")
_read_status = msgspec.json.Decoder(VehicleStatus).decode


class Vehicle(NamedTuple):
    name: str
    condition: str
    progress: float | None
    heard_s_ago: float
    release: str
    problems: list[str]
    impact: StoredEpisode | None  # from which it has not driven on

    @property
    def is_urgent(self) -> bool:
        """Whether its condition alone calls for a look."""
        return _RANKS[self.condition] <= _RANKS["silent"]

    @property
    def needs_attention(self) -> bool:
        return bool(self.problems) or self.is_urgent


def read_fleet(db: sqlite3.Connection, wall: float) -> list[Vehicle]:
    """Every vehicle, with those that need attention first."""
    now, daemons = store_time(db, wall), queries.daemons(db)
    agents = [daemon for daemon in daemons if daemon.is_agent]
    own = {daemon.name: daemon for daemon in daemons if not daemon.is_agent}
    rows = {name: (name, daemon.received, None, "") for name, daemon in own.items()}
    rows |= {row[0]: row for row in queries.vehicles(db)}
    found, struck = [], impacts.unended(db)
    for name, heard_at, status_json, release in rows.values():
        status = _read_status(status_json) if status_json else VehicleStatus(name, Status.NO_DATA)
        daemon, impact = own.get(name), struck.get(name)
        ago = now - max(heard_at, daemon.received if daemon else heard_at)
        if daemon:
            condition = _condition(status, daemon.health, _is_up(daemon, now))
        else:
            is_served = any(_is_up(agent, now) and agent.serves(name) for agent in agents)
            is_current = is_served if agents else ago < _CURRENT_S
            condition = status.status.value if is_current else "offline"
        condition = "silent" if ago > SILENT_S else condition
        is_heard = condition not in _UNHEARD
        if impact and daemon and is_heard and aftermath.is_moving(daemon.health):
            is_cleared = impact.episode.end is not None
            if aftermath.moved_on(daemon.received, now, impact.received, is_cleared):
                impact = None
        if impact:
            condition = aftermath.condition_after(
                impact.episode.record, is_heard=is_heard, is_standing=_stands_after(impact, daemon)
            )
        found.append(
            Vehicle(
                name,
                condition,
                status.progress and min(max(status.progress, 0), 1),
                ago,
                (_release(daemon) or release or "")[:40],
                list(_problems(db, status, daemon)),
                impact.episode if impact else None,
            )
        )
    return _ranked(found)


def read_agents(db: sqlite3.Connection, wall: float) -> list[Vehicle]:
    """The daemons that serve fleets, in the shape of vehicles."""
    now, found = store_time(db, wall), []
    for agent in queries.daemons(db, "fleet*"):
        if agent.is_agent:
            condition = "running" if _is_up(agent, now) else "offline"
            problems = list(_problems(db, VehicleStatus(agent.name, Status.NO_DATA), agent))
            problems += ["lost without a clean stop"] * (agent.health.online and not agent.online)
            ago = now - agent.received
            found.append(Vehicle(agent.name, condition, None, ago, _release(agent), problems, None))
    return _ranked(found)


def _ranked(found: list[Vehicle]) -> list[Vehicle]:
    """Name the old releases, and put those that need attention first."""
    newest = max(map(_version, {__version__, *(vehicle.release for vehicle in found)}))
    for vehicle in found:
        if vehicle.release and _version(vehicle.release) < newest:
            vehicle.problems.append(f"old release {vehicle.release}")
    return sorted(found, key=lambda v: (not v.needs_attention, _RANKS[v.condition], v.name))


def _is_up(daemon: Daemon, now: float) -> bool:
    return daemon.online and now - daemon.received < _CURRENT_S


def _release(daemon: Daemon | None) -> str:
    """A will has no settings, and its release is only the default."""
    return daemon.health.release[:40] if daemon and daemon.health.settings else ""


def _stands_after(impact: impacts.Impact, daemon: Daemon | None) -> bool:
    # A report from before the impact says nothing of what followed it, and a will leaves such a
    # report in place under its own time.
    if not daemon or daemon.health.online != daemon.online or daemon.received < impact.received:
        return False
    return bool(daemon.health.standing)


def _condition(status: VehicleStatus, health: Health, online: bool) -> str:
    if online and status.status != Status.NO_DATA:
        return status.status.value
    if health.standing:
        return "parked"
    if online:
        return "no_data"
    # After a clean stop, the last health report says offline. If it still says online, the daemon
    # died or lost its connection.
    return "lost" if health.online and health.standing is False else "offline"


def _problems(
    db: sqlite3.Connection, status: VehicleStatus, daemon: Daemon | None
) -> Iterator[str]:
    health = daemon.health if daemon else None
    reason = status.reason or (health and health.reason) or None
    yield from map(str, problems_of(msgspec.structs.replace(status, reason=reason)))
    if daemon and health:
        if refused := health.events_refused:
            cause = f" ({health.refusal[:200]})" if health.refusal else ""
            yield f"the broker refused {refused:,} of its events{cause}"
        if missing := checks.read(db, daemon.name).never_arrived:
            yield f"{missing:,} of its events never arrived"
        yield from ["cannot save"] * bool(health.storage_fault)
        yield from ["events lost"] * (health.outbox_full or health.events_lost > 0)
        yield from ["state was damaged"] * (health.damaged_states > 0)
        yield from ["overloaded"] * (health.dropped > 0)


def _version(release: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", release)[:3]]
