"""Turns the kernels' notes into events and statuses that a person can read."""

import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from drivenorm import __version__, events
from drivenorm.engine.anomaly.blindness import Hindrance
from drivenorm.engine.anomaly.channels import Condition
from drivenorm.engine.anomaly.journal import Happening, Note
from drivenorm.engine.anomaly.kernels import StatusCode
from drivenorm.engine.anomaly.kpis import JX, JY, KPIS, SIGNS
from drivenorm.engine.anomaly.manoeuvres import at_speed
from drivenorm.engine.anomaly.minutes import KEPT, STEPS_PER_UNIT, MinuteBuffer
from drivenorm.engine.anomaly.presets import PRESETS
from drivenorm.engine.anomaly.profile import Profile
from drivenorm.engine.anomaly.rules import RULES
from drivenorm.engine.anomaly.rules.rule import Rule
from drivenorm.engine.anomaly.sensors import CHANNELS
from drivenorm.events import SEVERITIES, AnyEvent, Flag, Reason, Status, VehicleStatus, stable_id
from drivenorm.kernels.structs import Floats, Records
from drivenorm.settings import Method

_CLEARED, _ESCALATED, _TRIP = (Happening[name].value for name in ("CLEARED", "ESCALATED", "TRIP"))
_UNITS = ["m/s²" if kpi.startswith("a") else "m/s³" for kpi in KPIS]


def events_of(
    notes: Records, profiles: Mapping[int, Profile], method: Method, positions: bool
) -> Iterator[AnyEvent]:
    sensitivity = method.sensitivity if PRESETS[method.preset].has_sensitivity else None
    # Whole columns go to Python at once: a field of a single record costs a microsecond.
    rows = zip(
        notes[["slot", "happening", "rule", "t"]].tolist(),
        notes["episode"][["kind", "start"]].tolist(),
        notes["episode"]["pose"].tolist(),
        _reasons(notes, method.speed_unit),
        strict=True,
    )
    for place, ((slot, happening, number, t), (kind, start), pose, reasons) in enumerate(rows):
        profile, rule = profiles[slot], RULES[number]
        if happening == _TRIP:
            yield _trip(notes[place], t, profile, sensitivity)
            continue
        state: events.State = "cleared" if happening == _CLEARED else "raised"
        episode_id = stable_id(profile.name, rule.kinds[kind], start)
        flag = Flag(
            schema=events.SCHEMA,
            event_id=f"{episode_id}-{state}",
            vehicle=profile.name,
            driver=profile.driver or None,
            t=t,
            release=__version__,
            sensitivity=sensitivity,
            episode_id=episode_id,
            state=state,
            kind=rule.kinds[kind],
            start=start,
            reasons=reasons,
        )
        if positions:  # a checkpoint may hold one from when they were allowed
            flag.locate(*pose)
        if rule.severity_scores:
            _add_evidence(flag, rule, notes[place], method.speed_unit)
        yield _escalation(flag) if happening == _ESCALATED else flag


def status_of(profile: Profile, code: int, hindrance: int) -> VehicleStatus:
    status, vehicle = Status[StatusCode(code).name], profile.vehicle
    conditions = zip(CHANNELS, vehicle.memory.sensors.conditions, strict=True)
    return VehicleStatus(
        profile.name,
        status,
        progress=None if vehicle.mature or status == Status.NO_DATA else profile.progress,
        sensor_fault={name: Condition(code).name.lower() for name, code in conditions if code},
        reason=Hindrance(hindrance).name.lower() if hindrance else None,
    )


def _add_evidence(flag: Flag, rule: Rule, note: Any, unit: str) -> None:
    episode = note.episode
    flag.severity = SEVERITIES[bisect.bisect(rule.severity_scores or (), episode.score)]
    flag.score, flag.learning = round(float(episode.score), 2), bool(episode.learning)
    flag.reasons.sort(key=lambda reason: -reason.value / reason.limit)
    flag.trace = _trace(note["trace"], {reason.kpi for reason in flag.reasons})
    if rule.describe and flag.reasons and flag.trace.offset_s:
        worst = flag.reasons[0]
        text = _text(rule, KPIS.index(worst.kpi), worst.value, worst.limit, "")
        worst.text = f"{rule.describe(flag, episode, unit)}: {text}"
    if flag.state == "raised" and flag.severity == "low":
        flag.trace = None  # to save mobile data; the clear carries it


def _escalation(flag: Flag) -> events.Escalation:
    fields = {name: getattr(flag, name) for name in events.Escalation.__struct_fields__}
    fields["event_id"] = f"{flag.episode_id}-{flag.severity}"
    return events.Escalation(**fields)


def _trip(note: Note, t: float, profile: Profile, sensitivity: int | None) -> AnyEvent:
    trip = note.trip
    start, end = float(trip.start), float(trip.end)
    return events.Trip(
        schema=events.SCHEMA,
        event_id=stable_id(profile.name, f"trip to {end:.6f}", start),
        vehicle=profile.name,
        driver=profile.driver or None,
        t=t,
        release=__version__,
        sensitivity=sensitivity,
        start=start,
        end=end,
        distance_m=round(float(trip.distance), 1),
        seconds=int(trip.seconds),
        judged_s=int(trip.judged),
        abnormal_s=int(trip.abnormal),
        learning_s=int(trip.learning),
        fault_s=int(trip.fault),
        minutes=_minutes(note.minutes, start),
    )


def _minutes(buffer: MinuteBuffer, trip_start: float) -> events.Minutes:
    numbers = np.arange(max(buffer.count - KEPT, 0), buffer.count)
    items = np.asarray(buffer.items)[numbers % KEPT]
    columns = {
        name: [(steps - 1) / STEPS_PER_UNIT if steps else None for steps in items[name].tolist()]
        for name in items.dtype.names or ()
    }
    return events.Minutes(60.0 * (trip_start // 60 + int(numbers[0])), **columns)


def _reasons(notes: Records, unit: str) -> list[list[Reason]]:
    peaks = notes["episode"]["peaks"]
    values = (peaks["value"] * SIGNS).round(3)
    found = places, kpis = values.nonzero()
    columns = (
        notes["rule"][places],
        kpis,
        values[found],
        (peaks["limit"] * SIGNS)[found].round(3),
        peaks["speed"][found].round(2),
    )
    reasons = [
        Reason(
            KPIS[kpi],
            value,
            limit,
            (speed := None if math.isnan(measured) else measured),
            _text(RULES[rule], kpi, value, limit, _at(speed, unit)),
        )
        for rule, kpi, value, limit, measured in zip(*(c.tolist() for c in columns), strict=True)
    ]
    starts = places.searchsorted(np.arange(len(notes) + 1)).tolist()
    return [reasons[start:end] for start, end in itertools.pairwise(starts)]


def _text(rule: Rule, kpi: int, value: float, limit: float, at: str) -> str:
    how = "" if abs(value) >= abs(limit) else ", counted in combination"
    return f"{rule.words[kpi]} {_size(value)} {_UNITS[kpi]}{at}, limit {_size(limit)}{how}"


# Formatting floats is a third of the cost of an event, and the same values recur.
@functools.lru_cache(2**15)
def _size(value: float) -> str:
    return f"{abs(value):.1f}"


@functools.lru_cache(2**13)
def _at(speed: float | None, unit: str) -> str:
    return at_speed(speed, unit) or " at an unknown speed"


def _trace(trace: Records, named: set[str]) -> events.Trace:
    """Jerk and its limits take mobile data, so they are sent only if a reason names them."""
    points = trace["points"][: trace["count"]]
    limits = dict(zip(KPIS, (points["limits"] * SIGNS).round(2).T.tolist(), strict=True))
    ax, ay, jx, jy = map(_listed, points["values"].T)
    return events.Trace(
        _listed(points["offset"]),
        _listed(points["speed"]),
        ax,
        ay,
        {kpi: column for kpi, column in limits.items() if kpi in named or kpi in KPIS[:4]},
        jx=None if named.isdisjoint(KPIS[2 * JX : 2 * JY]) else jx,
        jy=None if named.isdisjoint(KPIS[2 * JY :]) else jy,
    )


def _listed(values: Floats) -> list[Any]:
    return [
        None if math.isnan(value) else value for value in values.astype(float).round(2).tolist()
    ]
