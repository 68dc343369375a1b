"""What shows that a vehicle has driven since an impact, for the store and the monitor alike.

Being heard does not: a box that restarts in a wreck reports a status, its health and a trip.
"""

import math

from drivenorm.cloud.store.records import StoredEvent
from drivenorm.events import Status
from drivenorm.mqtt.health import Health

SETTLE_S = 30.0  # a struck vehicle may roll, and raise other flags, for this long
CONDITIONS = {
    "impact_lost": "Lost after an impact",
    "impact_stood": "Standing after an impact",
    "impact": "After an impact",
}
_DRIFT_M, _DRIFT_SPEED = 100.0, 0.25  # what a noisy speed adds to a trip that goes nowhere
_TOP_SPEED, _DRIVING_SPEED = 70.0, 3.0
_MOVING_S = 5.0  # `standing` is also false for a blip of speed, and for a second after a start


def condition_after(impact: StoredEvent, *, is_heard: bool, is_standing: bool) -> str:
    """One of `CONDITIONS`. The two flags are what the vehicle's daemon says now."""
    if impact.aftermath == "stood" or is_standing:
        return "impact_stood"
    return "impact" if is_heard else "impact_lost"


def trip_drove_at(start: float, end: float, metres: float) -> float:
    """A time at or after which a trip was surely moving. It does not say when it covered what."""
    driven = metres - _DRIFT_M - _DRIFT_SPEED * (end - start)
    return min(start + driven / _TOP_SPEED, end) if driven > 0 else -math.inf


def ends_impacts_until(record: StoredEvent) -> float:
    """The event shows that the vehicle has driven on from any impact that began by this time."""
    start = record.began
    if record.type == "trip":
        return trip_drove_at(start, record.end or start, record.distance_m) - SETTLE_S
    if record.is_impact:
        return start if record.aftermath == "drove_on" else -math.inf
    is_moving = any((reason.speed or 0) >= _DRIVING_SPEED for reason in record.reasons)
    return start - SETTLE_S if is_moving else -math.inf


def is_heard(health: Health) -> bool:
    return health.online and health.status not in (None, Status.NO_DATA)


def is_moving(health: Health) -> bool:
    """A unit that falls silent on the move, or has no speed, is not `standing` either."""
    has_speed = not (health.sensor_fault and "speed" in health.sensor_fault)
    return is_heard(health) and health.standing is False and has_speed


def kept_moving(earlier: Health, later: Health) -> bool:
    """Whether it moved from one report to the next. A daemon reports as soon as it stands."""
    return is_moving(earlier) and is_heard(later) and later.received >= earlier.received


def moved_on(since: float, until: float, impact_received: float, is_cleared: bool) -> bool:
    """Whether moving from `since` to `until` ends an impact. The times are the receiver's."""
    has_settled = is_cleared or until - impact_received >= SETTLE_S
    return since >= impact_received and until - since >= _MOVING_S and has_settled
