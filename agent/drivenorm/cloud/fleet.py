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
from drivenorm.engine.advice import Problem, problems_of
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
    "no_data": "No data",
    "offline": "Offline",
    "silent": "Silent",
    "learning": "Learning",
    "normal": "Normal",
    "running": "Running",  # only an agent
    "parked": "Parked",
}
_ADVICE = {  # for each condition that calls for a look
    **dict.fromkeys(aftermath.CONDITIONS, "Call the driver, and open the event."),
    "abnormal": "Open its events to see why.",
    "lost": "Its link or its agent died on the road. Wait for coverage, then look at the box.",
    "not_judged": "Run drivenorm doctor on the box.",
    "sensor_fault": "Only its healthy sensors are judged. Have the failed one seen to.",
    "no_data": "The agent runs, but no messages reach it, so nothing is judged. "
    "Check the unit and its link, with drivenorm doctor.",
    "offline": "The agent is stopped or out of reach. "
    "Check the box's power and link, and start the drivenorm service.",
    "silent": "Nothing for three days. If it is in use, look at the box.",
}
_DEAD_FEED_S = 60.0
_RANKS = {condition: rank for rank, condition in enumerate(CONDITIONS)}
_UNHEARD = ("lost", "silent", "no_data", "parked", "offline")
_read_status = msgspec.json.Decoder(VehicleStatus).decode


class Vehicle(NamedTuple):
    name: str
    condition: str
    progress: float | None
    heard_s_ago: float
    release: str
    advice: str  # empty unless its condition calls for a look
    faults: list[Problem]
    impact: StoredEpisode | None  # from which it has not driven on

    @property
    def is_urgent(self) -> bool:
        """Whether its condition alone calls for a look."""
        return bool(self.advice)

    @property
    def problems(self) -> list[str]:
        return [fault.cause for fault in self.faults]

    @property
    def needs_attention(self) -> bool:
        return bool(self.faults) or self.is_urgent


def read_fleet(db: sqlite3.Connection, wall: float) -> list[Vehicle]:
    """Every vehicle, with those that need attention first."""
    now, daemons = store_time(db, wall), queries.daemons(db)
    agents = [daemon for daemon in daemons if daemon.is_agent]
    own = {daemon.name: daemon for daemon in daemons if not daemon.is_agent}
    rows = {name: (name, daemon.received, None, "") for name, daemon in own.items()}
    rows |= {row[0]: row for row in queries.vehicles(db)}
    found, struck, missing = [], impacts.unended(db), checks.never_arrived(db, daemons)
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
        # A fleet agent's vehicles come and go. If it or its feed stops, its own row says so, once.
        is_excused = not daemon and condition in ("no_data", "offline")
        found.append(
            Vehicle(
                name,
                condition,
                status.progress and min(max(status.progress, 0), 1),
                ago,
                (_release(daemon) or release or "")[:40],
                "" if is_excused else _ADVICE.get(condition, ""),
                list(_problems(status, daemon, missing.get(name, 0))),
                impact.episode if impact else None,
            )
        )
    return _ranked(found)


def read_agents(db: sqlite3.Connection, wall: float) -> list[Vehicle]:
    """The daemons that serve fleets, in the shape of vehicles."""
    now, found = store_time(db, wall), []
    daemons = queries.daemons(db, "fleet*")
    missing = checks.never_arrived(db, daemons)
    for agent in daemons:
        if agent.is_agent:
            is_fed = (agent.health.last_bsm_age_s or 0) < _DEAD_FEED_S
            condition = ("running" if is_fed else "no_data") if _is_up(agent, now) else "offline"
            status = VehicleStatus(agent.name, Status.NO_DATA)
            faults = list(_problems(status, agent, missing.get(agent.name, 0)))
            if agent.health.online and not agent.online:
                faults.append(Problem("lost without a clean stop", "Read its log."))
            ago, advice = now - agent.received, _ADVICE.get(condition, "")
            found.append(
                Vehicle(agent.name, condition, None, ago, _release(agent), advice, faults, None)
            )
    return _ranked(found)


def _ranked(found: list[Vehicle]) -> list[Vehicle]:
    """Name the old releases, and put those that need attention first."""
    newest = max(map(_version, {__version__, *(vehicle.release for vehicle in found)}))
    for vehicle in found:
        if vehicle.release and _version(vehicle.release) < newest:
            vehicle.faults.append(Problem(f"old release {vehicle.release}", "Upgrade the box."))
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


def _problems(status: VehicleStatus, daemon: Daemon | None, missing: int) -> Iterator[Problem]:
    health = daemon.health if daemon else None
    reason = status.reason or (health and health.reason) or None
    if reason == "unplaced_neighbour":  # the fault is in another's unit
        reason = None
    for problem in problems_of(msgspec.structs.replace(status, reason=reason)):
        yield problem.spelled_out()
    if not (daemon and health):
        return
    if refused := health.events_refused:
        cause = f" ({health.refusal[:200]})" if health.refusal else ""
        yield Problem(
            f"the broker refused {refused:,} of its events{cause}",
            "Mend the broker's ACL or its packet limit.",
        )
    if missing:
        yield Problem(f"{missing:,} of its events never arrived", "Read the broker's log.")
    if health.storage_fault:
        yield Problem("cannot save", "Free space on the box, or change its card.")
    if health.recording_fault:
        yield Problem(
            f"cannot record ({health.recording_fault[:200]})",
            "Its recording lacks the latest driving. Free space on the box, or change its card.",
        )
    if health.outbox_full or health.events_lost > 0:
        yield Problem("events lost", "Its outbox filled up. Mend its link to the cloud.")
    if health.damaged_states > 0:
        yield Problem("state was damaged", "Change its card, or delete its damaged-N folders.")
    if health.dropped > 0:
        yield Problem("overloaded", "It dropped messages. Give it fewer vehicles, or shard it.")


def _version(release: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", release)[:3]]
