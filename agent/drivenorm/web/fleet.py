"""Each vehicle's current condition, from its last status, health report and impact."""

import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from drivenorm import __version__
from drivenorm.clock import DAY_S
from drivenorm.cloud import aftermath
from drivenorm.cloud.store import impacts, queries
from drivenorm.cloud.store.queries import StoredEpisode
from drivenorm.engine.advice import problems_of
from drivenorm.events import Status, VehicleStatus
from drivenorm.mqtt.health import Health
from drivenorm.vehicle.health import CLOUD_EVERY_S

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
    "no_data": "No data",
    "parked": "Parked",
    "offline": "Offline",
}
_RANKS = {condition: rank for rank, condition in enumerate(CONDITIONS)}
_UNHEARD = ("lost", "silent", "no_data", "parked", "offline")
_read_status = msgspec.json.Decoder(VehicleStatus).decode
_read_health = msgspec.json.Decoder(Health).decode


class Vehicle(NamedTuple):
    name: str
    condition: str
    progress: float | None
    heard_s_ago: float
    release: str
    problems: list[str]
    impact: StoredEpisode | None  # from which it has not driven on

    @property
    def needs_attention(self) -> bool:
        return bool(self.problems) or _RANKS[self.condition] <= _RANKS["silent"]


def read_fleet(db: sqlite3.Connection, now: float) -> list[Vehicle]:
    """Every vehicle and fleet daemon, with those that need attention first."""
    found, fleet_daemons = [], queries.fleet_daemons(db)
    fleet_daemon_is_up = any(online and now - at < _CURRENT_S for _, at, online, _ in fleet_daemons)
    struck = impacts.unended(db)
    rows = queries.vehicles(db) + [
        (name, at, None, "", at, *rest) for name, at, *rest in fleet_daemons
    ]
    for name, heard_at, status_json, release, health_at, online, health_json in rows:
        status = _read_status(status_json) if status_json else VehicleStatus(name, Status.NO_DATA)
        health = _read_health(health_json) if health_json else None
        ago = now - max(heard_at, health_at or heard_at)
        if health:
            condition = _condition(status, health, online and now - health_at < _CURRENT_S)
        else:
            is_current = fleet_daemon_is_up or (not fleet_daemons and ago < _CURRENT_S)
            condition = status.status.value if is_current else "offline"
        condition = "silent" if ago > SILENT_S else condition
        impact = struck.get(name)
        if impact and health and condition not in _UNHEARD and aftermath.is_moving(health):
            is_cleared = impact.episode.end is not None
            if aftermath.moved_on(health_at, now, impact.received, is_cleared):
                impact = None
        if impact:
            # A report from before the impact says nothing of what followed it, and a will
            # leaves such a report in place under its own time.
            is_later = health and health.online == online and health_at >= impact.received
            is_standing = bool(is_later and health and health.standing)
            is_heard = condition not in _UNHEARD
            condition = aftermath.condition_after(
                impact.episode.record, is_heard=is_heard, is_standing=is_standing
            )
        release = (health.settings and health.release if health else "") or release or ""
        problems = list(_problems(status, health))
        progress = status.progress and min(max(status.progress, 0), 1)
        found.append(
            Vehicle(
                name,
                condition,
                progress,
                ago,
                release[:40],
                problems,
                impact.episode if impact else None,
            )
        )
    newest = max(map(_version, {__version__, *(vehicle.release for vehicle in found)}))
    for vehicle in found:
        if vehicle.release and _version(vehicle.release) < newest:
            vehicle.problems.append(f"old release {vehicle.release}")
    return sorted(found, key=lambda v: (not v.needs_attention, _RANKS[v.condition], v.name))


def _condition(status: VehicleStatus, health: Health, online: bool) -> str:
    if online and health.status is None and health.vehicles:
        return "normal"
    if online and status.status != Status.NO_DATA:
        return status.status.value
    if health.standing:
        return "parked"
    if online:
        return "no_data"
    # After a clean stop, the last health report says offline. If it still says online, the daemon
    # died or lost its connection.
    return "lost" if health.online and health.standing is False else "offline"


def _problems(status: VehicleStatus, health: Health | None) -> Iterator[str]:
    reason = status.reason or (health and health.reason) or None
    yield from map(str, problems_of(msgspec.structs.replace(status, reason=reason)))
    if health:
        yield from ["cannot save"] * bool(health.storage_fault)
        yield from ["events lost"] * (health.outbox_full or health.events_lost > 0)
        yield from ["state was damaged"] * (health.damaged_states > 0)
        yield from ["overloaded"] * (health.dropped > 0)


def _version(release: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", release)[:3]]
