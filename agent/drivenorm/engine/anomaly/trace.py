"""The evidence that goes with a flag: motion and limits from 10 s before it, in bounded space."""

import math
from typing import Annotated

from drivenorm.engine.anomaly.kpis import AX, AY
from drivenorm.engine.anomaly.sensors import Frame
from drivenorm.engine.anomaly.vehicle import Vehicle, bin_of
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Single, Struct

LEAD_S = 10.0
MAX_POINTS = 128
_FINEST_S = 0.2


class Point(Struct):
    """The most extreme motion in one step of time, and the four acceleration KPIs' limits."""

    offset: Single  # from the start of the episode
    speed: Single
    ax: Single
    ay: Single
    limits: Annotated[Array[Single], 4]


class TraceBuffer(Struct):
    start: float
    step: float
    count: int
    points: Annotated[Array[Point], MAX_POINTS]


@helper
def begin_trace(trace: TraceBuffer, start: float) -> None:
    trace.start, trace.step, trace.count = start, _FINEST_S, 0


@helper
def record(trace: TraceBuffer, frame: Frame, vehicle: Vehicle, against_usual: bool) -> None:
    offset = frame.t - trace.start
    if trace.count and offset < trace.points[trace.count - 1].offset + trace.step - 0.05:
        _absorb(trace.points[trace.count - 1], frame.values[AX], frame.values[AY])
        return
    if trace.count == MAX_POINTS:
        _halve(trace)
    point = trace.points[trace.count]
    trace.count += 1
    point.offset, point.speed = offset, frame.speed
    point.ax, point.ay = frame.values[AX], frame.values[AY]
    bin_ = bin_of(frame)
    for kpi in range(len(point.limits)):
        point.limits[kpi] = vehicle.usual[bin_, kpi] if against_usual else vehicle.limits[bin_, kpi]


@helper
def _absorb(point: Point, ax: float, ay: float) -> None:
    if math.isnan(point.ax) or abs(ax) > abs(point.ax):
        point.ax = ax
    if math.isnan(point.ay) or abs(ay) > abs(point.ay):
        point.ay = ay


@helper
def _halve(trace: TraceBuffer) -> None:
    trace.count //= 2
    trace.step *= 2
    for place in range(trace.count):
        later = trace.points[2 * place + 1]
        trace.points[place] = trace.points[2 * place]
        _absorb(trace.points[place], later.ax, later.ay)
