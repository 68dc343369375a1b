"""The second being judged, and the trip that the seconds add up to."""

import math
from typing import Annotated

from drivenorm.engine.anomaly.episodes import Peak, Pose, forget, keep_worst
from drivenorm.engine.anomaly.kpis import AX, AY, N_KPIS
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

TRIP_GAP_S = 120.0  # silence that ends a trip


class Second(Struct):
    start: float
    speed: float  # the latest that was available
    pose: Pose
    has_ax: bool
    has_ay: bool
    judged: bool  # a sample had a limit to be held against
    abnormal: bool
    fault: bool  # of a sensor
    learning: bool
    outliers: int  # KPIs with a sample beyond their limit
    extremes: Annotated[Array[float], N_KPIS]
    peaks: Annotated[Array[Peak], N_KPIS]


class TripTotals(Struct):
    open: bool
    start: float
    end: float
    distance: float
    seconds: int
    judged: int
    abnormal: int
    learning: int
    fault: int


@helper
def begin_second(second: Second, t: float, learning: bool) -> None:
    second.learning = learning
    second.start, second.speed = math.floor(t), math.nan
    second.judged = second.abnormal = second.fault = second.has_ax = second.has_ay = False
    second.outliers = 0
    forget(second.peaks)
    for kpi in range(N_KPIS):
        second.extremes[kpi] = 0.0


@helper
def compare(second: Second, kpi: int, magnitude: float, limit: float, speed: float) -> bool:
    """Hold one value against its limit, and say whether it is an outlier."""
    second.extremes[kpi] = max(second.extremes[kpi], magnitude)
    second.has_ax |= kpi // 2 == AX
    second.has_ay |= kpi // 2 == AY
    second.judged |= not math.isnan(limit)
    if not magnitude > limit:
        return False
    second.outliers += second.peaks[kpi].value == 0
    keep_worst(second.peaks[kpi], magnitude, limit, speed)
    return True


@helper
def begin_trip(trip: TripTotals, t: float) -> None:
    trip.open = True
    trip.start = trip.end = t
    trip.distance = 0.0
    trip.seconds = trip.judged = trip.abnormal = trip.learning = trip.fault = 0


@helper
def travel(trip: TripTotals, t: float, speed: float) -> None:
    if speed > 0:
        trip.distance += speed * (t - trip.end)
    trip.end = t


@helper
def count(trip: TripTotals, second: Second) -> None:
    trip.seconds += 1
    trip.learning += second.learning
    trip.fault += second.fault
    trip.judged += second.judged
    trip.abnormal += second.abnormal
