"""The evidence that goes with a flag: motion and limits from 10 s before it, in bounded space."""

import math
from typing import Annotated

from drivenorm.engine.anomaly.kpis import N_KPIS, kpi_of
from drivenorm.engine.anomaly.sensors import Frame
from drivenorm.engine.anomaly.vehicle import Vehicle, bin_of, limit_of
from drivenorm.kernels.jit import helper, rare_helper
from drivenorm.kernels.structs import Array, Single, Struct

LEAD_S = 10.0
MAX_POINTS = 128
_FINEST_S = 0.2


class Point(Struct):
    """The most extreme value of each measure in one step of time, and the limits that it met."""

    offset: Single  # from the start of the episode
    speed: Single
    values: Annotated[Array[Single], 4]
    limits: Annotated[Array[Single], N_KPIS]


class TraceBuffer(Struct):
    start: float
    step: float
    count: int
    points: Annotated[Array[Point], MAX_POINTS]
    newest: Point  # room to build a point before it is merged


@helper
def begin_trace(trace: TraceBuffer, start: float) -> None:
    trace.start, trace.step, trace.count = start, _FINEST_S, 0


@rare_helper
def record(trace: TraceBuffer, frame: Frame, vehicle: Vehicle, against_usual: bool) -> None:
    point = trace.newest
    point.offset, point.speed = frame.t - trace.start, frame.speed
    for measure in range(len(point.values)):
        point.values[measure] = frame.values[measure]
    for kpi in range(N_KPIS):
        is_usual = against_usual and kpi < 4
        limit = vehicle.usual[bin_of(frame), kpi] if is_usual else limit_of(vehicle, frame, kpi)
        point.limits[kpi] = limit
    if trace.count and point.offset < trace.points[trace.count - 1].offset + trace.step - 0.05:
        _merge(trace.points[trace.count - 1], point)
        return
    if trace.count == MAX_POINTS:
        _halve(trace)
    trace.points[trace.count] = point
    trace.count += 1


@helper
def _merge(point: Point, later: Point) -> None:
    for measure in range(len(point.values)):
        value, kept = later.values[measure], point.values[measure]
        if math.isnan(kept) or abs(value) > abs(kept):
            kpi = kpi_of(measure, value)
            point.values[measure], point.limits[kpi] = value, later.limits[kpi]


@helper
def _halve(trace: TraceBuffer) -> None:
    trace.count //= 2
    trace.step *= 2
    for place in range(trace.count):
        trace.points[place] = trace.points[2 * place]
        _merge(trace.points[place], trace.points[2 * place + 1])
