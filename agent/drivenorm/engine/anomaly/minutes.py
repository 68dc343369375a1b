"""A summary of each minute of a trip, which shows the driving that raised no flag."""

from typing import Annotated

from drivenorm.engine.anomaly.kpis import KPIS, speed_bin
from drivenorm.engine.anomaly.seconds import Second
from drivenorm.engine.anomaly.vehicle import Vehicle
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Short, Struct

KEPT = 1440  # a longer trip has its last day's
STEPS_PER_UNIT = 10
_BRAKING, _RIGHT, _LEFT = (KPIS.index(kpi) for kpi in ("ax_neg", "ay_pos", "ay_neg"))


class Minute(Struct):
    """The columns of `events.Minutes`, in steps counted from 1. 0 is unknown."""

    speed: Short
    braking: Short
    braking_limit: Short
    turning: Short


class MinuteBuffer(Struct):
    count: int  # since the trip began
    items: Annotated[Array[Minute], KEPT]  # a ring buffer


@helper
def add_second(minutes: MinuteBuffer, vehicle: Vehicle, second: Second) -> None:
    number = int(second.start) // 60 - int(vehicle.memory.trip.start) // 60
    while minutes.count <= number:
        new = minutes.items[minutes.count % KEPT]
        new.speed = new.braking = new.braking_limit = new.turning = 0
        minutes.count += 1
    minute, extremes = minutes.items[number % KEPT], second.extremes
    minute.speed = max(minute.speed, _in_steps(second.speed))
    if second.has_ay:
        minute.turning = max(minute.turning, _in_steps(max(extremes[_RIGHT], extremes[_LEFT])))
    if second.has_ax and _in_steps(extremes[_BRAKING]) > minute.braking:
        minute.braking, minute.braking_limit = _in_steps(extremes[_BRAKING]), 0
        if second.speed >= 0:
            minute.braking_limit = _in_steps(vehicle.limits[speed_bin(second.speed), _BRAKING])


@helper
def copy_minutes(target: MinuteBuffer, source: MinuteBuffer) -> None:
    target.count = source.count
    for place in range(min(source.count, KEPT)):
        target.items[place] = source.items[place]


@helper
def _in_steps(value: float) -> int:
    return int(value * STEPS_PER_UNIT + 1.5) if value >= 0 else 0
