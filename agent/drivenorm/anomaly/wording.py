"""Turns the kernels' notes into events and statuses that a person can read."""

import bisect
import math
from collections.abc import Iterator, Mapping
from typing import Any

from drivenorm import __version__, events
from drivenorm.anomaly import acute, sustained
from drivenorm.anomaly.channels import Condition
from drivenorm.anomaly.episodes import Kind
from drivenorm.anomaly.journal import What
from drivenorm.anomaly.kernels import Code
from drivenorm.anomaly.kpis import KPIS, MPH, SIGNS
from drivenorm.anomaly.profile import Profile
from drivenorm.anomaly.sensors import CHANNELS
from drivenorm.anomaly.vehicle import Vehicle
from drivenorm.events import SEVERITIES, AnyEvent, Flag, Reason, Status, VehicleStatus, stable_id
from drivenorm.settings import Method
from drivenorm.structs import Floats, Records

_SEVERITY_SCORES = {Kind.ACUTE: acute.SEVERITY_SCORES, Kind.SUSTAINED: sustained.SEVERITY_SCORES}
_KINDS = [kind.name.lower() for kind in Kind]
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
        sensitivity = None if method.preset == "paper" else method.sensitivity
        self._stamp = {"schema": events.SCHEMA, "release": __version__, "sensitivity": sensitivity}

    def events(self, notes: Records, profiles: Mapping[int, Profile]) -> Iterator[AnyEvent]:
        # Whole columns go to Python at once: a field of a single record costs a microsecond.
        peaks = notes["episode"]["peaks"]
        columns = (
            notes[["slot", "what", "t"]],
            notes["episode"][["kind", "start", "score", "learning"]],
            (peaks["value"] * SIGNS).round(3),
            (peaks["limit"] * SIGNS).round(3),
            peaks["speed"].round(2),
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for place, ((slot, what, t), (kind, start, score, learning), *worst) in enumerate(rows):
            profile = profiles[slot]
            common: dict[str, Any] = {
                "vehicle": profile.name,
                "driver": profile.driver or None,
                **self._stamp,
            }
            if what == What.TRIP:
                yield _trip(notes["trip"][place], t, common)
                continue
            state: events.State = "raised" if what == What.RAISED else "cleared"
            episode_id = stable_id(profile.name, _KINDS[kind], start)
            flag = Flag(
                event_id=f"{episode_id}-{state}",
                episode_id=episode_id,
                t=start if what == What.RAISED else t,
                state=state,
                kind=_KINDS[kind],
                start=start,
                reasons=_reasons(kind, *worst),
                **common,
            )
            if kind in _SEVERITY_SCORES:
                flag.severity = SEVERITIES[bisect.bisect(_SEVERITY_SCORES[kind], score)]
                flag.score, flag.learning = round(score, 2), learning
                flag.trace = _trace(notes["trace"][place]) if what == What.CLEARED else None
            yield flag


def describe_status(vehicle: Vehicle, profile: Profile) -> VehicleStatus:
    status = Status[Code(vehicle.status).name]
    conditions = zip(CHANNELS, vehicle.memory.sensors.conditions, strict=True)
    return VehicleStatus(
        profile.name,
        status,
        progress=None if vehicle.mature or status == Status.NO_DATA else profile.progress,
        sensor_fault={name: Condition(code).name.lower() for name, code in conditions if code},
    )


def _reasons(
    kind: int, values: list[float], limits: list[float], speeds: list[float]
) -> list[Reason]:
    how = " again and again, up to" if kind == Kind.SUSTAINED else ""
    reasons = []
    for kpi, (what, unit), value, limit, speed in zip(
        KPIS, _WORDS, values, limits, speeds, strict=True
    ):
        if value:
            known = not math.isnan(speed)
            at = f"{speed / MPH:.0f} mph" if known else "an unknown speed"
            text = f"{what}{how} {abs(value):.1f} {unit} at {at}, limit {abs(limit):.1f}"
            reasons.append(Reason(kpi, value, limit, speed if known else None, text))
    return reasons


def _trace(trace: Records) -> events.Trace:
    points = trace["points"][: trace["count"]]
    limits = (points["limits"] * SIGNS[:4]).round(1).T.tolist()
    offset, speed, ax, ay = (_listed(points[name]) for name in ("offset", "speed", "ax", "ay"))
    return events.Trace(offset, speed, ax, ay, dict(zip(KPIS, limits, strict=False)))


def _listed(values: Floats) -> list[Any]:
    return [
        None if math.isnan(value) else value for value in values.astype(float).round(2).tolist()
    ]


def _trip(trip: Records, t: float, common: dict[str, Any]) -> events.Trip:
    start, end = float(trip["start"]), float(trip["end"])
    return events.Trip(
        event_id=stable_id(common["vehicle"], f"trip to {end:.6f}", start),
        t=t,
        start=start,
        end=end,
        distance_m=round(float(trip["distance"]), 1),
        seconds=int(trip["seconds"]),
        judged_s=int(trip["judged"]),
        abnormal_s=int(trip["abnormal"]),
        learning_s=int(trip["learning"]),
        fault_s=int(trip["fault"]),
        **common,
    )
