"""Turns the kernels' notes into events that a person can read."""

from collections.abc import Callable, Iterator

from drivenorm import events
from drivenorm.anomaly.episodes import Kind
from drivenorm.anomaly.journal import What
from drivenorm.anomaly.kpis import KPIS, MPH, SIGNS
from drivenorm.anomaly.seconds import TRIP_GAP_S, Trip
from drivenorm.events import AnyEvent, Flag, Reason, stable_id
from drivenorm.structs import Records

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


def to_events(notes: Records, name_of: Callable[[int], str]) -> Iterator[AnyEvent]:
    # Whole columns go to Python at once: a field of a single record costs a microsecond.
    episodes = notes["episode"]
    peaks = episodes["peaks"]
    columns = (
        notes["slot"],
        notes["what"],
        episodes[["kind", "start", "deadline"]],
        (peaks["value"] * SIGNS).round(3),
        (peaks["limit"] * SIGNS).round(3),
        peaks["speed"].round(2),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for i, (slot, what, (kind, start, deadline), *peak_columns) in enumerate(rows):
        vehicle = name_of(slot)
        if what == What.TRIP:
            yield _trip(vehicle, notes[i].trip)
            continue
        state: events.State = "raised" if what == What.RAISED else "cleared"
        episode_id = stable_id(vehicle, _KINDS[kind], start)
        yield Flag(
            event_id=f"{episode_id}-{state}",
            episode_id=episode_id,
            vehicle=vehicle,
            t=start if what == What.RAISED else deadline,
            state=state,
            kind=_KINDS[kind],
            start=start,
            reasons=_reasons(*peak_columns),
        )


def _reasons(values: list[float], limits: list[float], speeds: list[float]) -> list[Reason]:
    return [
        Reason(
            kpi,
            value,
            limit,
            speed,
            f"{what} {abs(value):.1f} {unit} at {speed / MPH:.0f} mph, limit {abs(limit):.1f}",
        )
        for kpi, (what, unit), value, limit, speed in zip(
            KPIS, _WORDS, values, limits, speeds, strict=True
        )
        if value
    ]


def _trip(vehicle: str, trip: Trip) -> events.Trip:
    return events.Trip(
        event_id=stable_id(vehicle, f"trip to {trip.end:.6f}", trip.start),
        vehicle=vehicle,
        t=float(trip.end) + TRIP_GAP_S,
        start=float(trip.start),
        end=float(trip.end),
        distance_m=round(float(trip.distance), 1),
        seconds=int(trip.seconds),
        judged_s=int(trip.judged),
        abnormal_s=int(trip.abnormal),
    )
