"""Turns the kernels' notes into events and statuses that a person can read."""

import bisect
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from drivenorm import __version__, events
from drivenorm.engine.anomaly import acute, sustained
from drivenorm.engine.anomaly.channels import Condition
from drivenorm.engine.anomaly.episodes import Kind
from drivenorm.engine.anomaly.journal import What
from drivenorm.engine.anomaly.kernels import Code
from drivenorm.engine.anomaly.kpis import KPIS, MPH, SIGNS
from drivenorm.engine.anomaly.profile import Profile
from drivenorm.engine.anomaly.seconds import Trip
from drivenorm.engine.anomaly.sensors import CHANNELS
from drivenorm.engine.anomaly.vehicle import Vehicle
from drivenorm.events import SEVERITIES, AnyEvent, Flag, Reason, Status, VehicleStatus, stable_id
from drivenorm.kernels.structs import Floats, Records
from drivenorm.settings import Method

_SEVERITY_SCORES = {Kind.ACUTE: acute.SEVERITY_SCORES, Kind.SUSTAINED: sustained.SEVERITY_SCORES}
_KINDS = [kind.name.lower() for kind in Kind]
_RAISED, _TRIP = What.RAISED.value, What.TRIP.value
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


class Narrator:
    def __init__(self, method: Method) -> None:
        self._sensitivity = None if method.preset == "paper" else method.sensitivity

    def events(self, notes: Records, profiles: Mapping[int, Profile]) -> Iterator[AnyEvent]:
        # Whole columns go to Python at once: a field of a single record costs a microsecond.
        episodes = notes["episode"]
        rows = zip(
            notes[["slot", "what", "t"]].tolist(),
            episodes[["kind", "start", "score", "learning"]].tolist(),
            _reasons(episodes),
            strict=True,
        )
        for place, ((slot, what, t), (kind, start, score, learning), reasons) in enumerate(rows):
            profile = profiles[slot]
            if what == _TRIP:
                yield self._trip(notes[place].trip, t, profile)
                continue
            state: events.State = "raised" if what == _RAISED else "cleared"
            episode_id = stable_id(profile.name, _KINDS[kind], start)
            flag = Flag(
                schema=events.SCHEMA,
                event_id=f"{episode_id}-{state}",
                vehicle=profile.name,
                driver=profile.driver or None,
                t=start if what == _RAISED else t,
                release=__version__,
                sensitivity=self._sensitivity,
                episode_id=episode_id,
                state=state,
                kind=_KINDS[kind],
                start=start,
                reasons=reasons,
            )
            if kind in _SEVERITY_SCORES:
                flag.severity = SEVERITIES[bisect.bisect(_SEVERITY_SCORES[kind], score)]
                flag.score, flag.learning = round(score, 2), learning
                flag.trace = None if what == _RAISED else _trace(notes["trace"][place])
            yield flag

    def _trip(self, trip: Trip, t: float, profile: Profile) -> AnyEvent:
        start, end = float(trip.start), float(trip.end)
        return events.Trip(
            schema=events.SCHEMA,
            event_id=stable_id(profile.name, f"trip to {end:.6f}", start),
            vehicle=profile.name,
            driver=profile.driver or None,
            t=t,
            release=__version__,
            sensitivity=self._sensitivity,
            start=start,
            end=end,
            distance_m=round(float(trip.distance), 1),
            seconds=int(trip.seconds),
            judged_s=int(trip.judged),
            abnormal_s=int(trip.abnormal),
            learning_s=int(trip.learning),
            fault_s=int(trip.fault),
        )


def describe_status(vehicle: Vehicle, profile: Profile) -> VehicleStatus:
    status = Status[Code(vehicle.status).name]
    conditions = zip(CHANNELS, vehicle.memory.sensors.conditions, strict=True)
    return VehicleStatus(
        profile.name,
        status,
        progress=None if vehicle.mature or status == Status.NO_DATA else profile.progress,
        sensor_fault={name: Condition(code).name.lower() for name, code in conditions if code},
    )


def _reasons(episodes: Records) -> list[list[Reason]]:
    peaks = episodes["peaks"]
    values = (peaks["value"] * SIGNS).round(3)
    found = places, kpis = values.nonzero()
    columns = (
        values[found],
        (peaks["limit"] * SIGNS)[found].round(3),
        peaks["speed"][found].round(2),
    )
    lasting = episodes["kind"][places] == Kind.SUSTAINED
    reasons: list[list[Reason]] = [[] for _ in episodes["kind"]]
    for place, kpi, again, value, limit, speed in zip(
        *(column.tolist() for column in (places, kpis, lasting, *columns)), strict=True
    ):
        (what, unit), how = _WORDS[kpi], " again and again, up to" if again else ""
        speed = None if math.isnan(speed) else speed
        text = f"{what}{how} {_size(value)} {unit} at {_mph(speed)}, limit {_size(limit)}"
        reasons[place].append(Reason(KPIS[kpi], value, limit, speed, text))
    return reasons


# Spelling out a float is a third of the cost of an event, and the same ones come again and again.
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
