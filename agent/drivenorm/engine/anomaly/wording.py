"""Turns the kernels' notes into events and statuses that a person can read."""

import bisect
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from drivenorm import __version__, events
from drivenorm.engine.anomaly.channels import Condition
from drivenorm.engine.anomaly.journal import Happening
from drivenorm.engine.anomaly.kernels import StatusCode
from drivenorm.engine.anomaly.kpis import KPIS, MPH, SIGNS
from drivenorm.engine.anomaly.profile import Profile
from drivenorm.engine.anomaly.rules import RULES
from drivenorm.engine.anomaly.seconds import Trip
from drivenorm.engine.anomaly.sensors import CHANNELS
from drivenorm.events import SEVERITIES, AnyEvent, Flag, Reason, Status, VehicleStatus, stable_id
from drivenorm.kernels.structs import Floats, Records

_RAISED, _TRIP = Happening.RAISED.value, Happening.TRIP.value
_WORDS = (
    ("accelerating", "m/s²"),
    ("braking", "m/s²"),
    ("turning right", "m/s²"),
    ("turning left", "m/s²"),
    ("forward jerk", "m/s³"),
    ("braking jerk", "m/s³"),
    ("rightward jerk", "m/s³"),
    ("leftward jerk", "m/s³"),
)


def events_of(
    notes: Records, profiles: Mapping[int, Profile], sensitivity: int | None
) -> Iterator[AnyEvent]:
    # Whole columns go to Python at once: a field of a single record costs a microsecond.
    rows = zip(
        notes[["slot", "happening", "rule", "t"]].tolist(),
        notes["episode"][["kind", "start", "score", "learning"]].tolist(),
        _reasons(notes),
        strict=True,
    )
    for place, ((slot, what, number, t), (kind, start, score, learning), why) in enumerate(rows):
        profile, rule = profiles[slot], RULES[number]
        if what == _TRIP:
            yield _trip(notes[place].trip, t, profile, sensitivity)
            continue
        state: events.State = "raised" if what == _RAISED else "cleared"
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
            reasons=why,
        )
        if rule.severity_scores:
            flag.severity = SEVERITIES[bisect.bisect(rule.severity_scores, score)]
            flag.score, flag.learning = round(score, 2), learning
            flag.trace = None if what == _RAISED else _trace(notes["trace"][place])
        yield flag


def status_of(profile: Profile, code: int) -> VehicleStatus:
    status, vehicle = Status[StatusCode(code).name], profile.vehicle
    conditions = zip(CHANNELS, vehicle.memory.sensors.conditions, strict=True)
    return VehicleStatus(
        profile.name,
        status,
        progress=None if vehicle.mature or status == Status.NO_DATA else profile.progress,
        sensor_fault={name: Condition(code).name.lower() for name, code in conditions if code},
    )


def _trip(trip: Trip, t: float, profile: Profile, sensitivity: int | None) -> AnyEvent:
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
    )


def _reasons(notes: Records) -> list[list[Reason]]:
    peaks = notes["episode"]["peaks"]
    values = (peaks["value"] * SIGNS).round(3)
    found = places, kpis = values.nonzero()
    columns = (
        notes["rule"][places],
        values[found],
        (peaks["limit"] * SIGNS)[found].round(3),
        peaks["speed"][found].round(2),
    )
    reasons: list[list[Reason]] = [[] for _ in range(len(notes))]
    for place, kpi, rule, value, limit, speed in zip(
        *(column.tolist() for column in (places, kpis, *columns)), strict=True
    ):
        (what, unit), how = _WORDS[kpi], RULES[rule].manner
        speed = None if math.isnan(speed) else speed
        text = f"{what}{how} {_size(value)} {unit} at {_mph(speed)}, limit {_size(limit)}"
        reasons[place].append(Reason(KPIS[kpi], value, limit, speed, text))
    return reasons


# Formatting floats is a third of the cost of an event, and the same values recur.
@functools.lru_cache(2**15)
def _size(value: float) -> str:
    return f"{abs(value):.1f}"


@functools.lru_cache(2**13)
def _mph(speed: float | None) -> str:
    return "an unknown speed" if speed is None else f"{speed / MPH:.0f} mph"


def _trace(trace: Records) -> events.Trace:
    points = trace["points"][: trace["count"]]
    limits = (points["limits"] * SIGNS[:4]).round(1).T.tolist()
    offset, speed, ax, ay = (_listed(points[name]) for name in ("offset", "speed", "ax", "ay"))
    return events.Trace(offset, speed, ax, ay, dict(zip(KPIS, limits, strict=False)))


def _listed(values: Floats) -> list[Any]:
    return [
        None if math.isnan(value) else value for value in values.astype(float).round(2).tolist()
    ]
