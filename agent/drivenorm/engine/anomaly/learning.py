"""How the default detector fills today's table, and what it keeps out of it."""

from drivenorm.engine.anomaly.kpis import kpi_of, speed_bin
from drivenorm.engine.anomaly.table import add
from drivenorm.engine.anomaly.vehicle import Memory, Vehicle, frame_back
from drivenorm.kernels.jit import helper

_DELAY = 20  # frames, so that the onset of a flagged manoeuvre can still be kept out
_DEAD_BAND = 0.01
# A new driver is judged by the prior, which must not stop them from getting a table of their own.
# So a pause applies only after this much history, or after less if the driving was gross.
_PAUSES_AFTER_S, _GROSS_PAUSES_AFTER_S = 1800, 300


@helper
def may_learn(vehicle: Vehicle) -> bool:
    memory = vehicle.memory
    applies = vehicle.history_s >= (_GROSS_PAUSES_AFTER_S if memory.gross else _PAUSES_AFTER_S)
    return vehicle.span.learns and not (memory.pause_s > 0 and applies)


@helper
def learn(vehicle: Vehicle) -> None:
    """Add the frame whose delay is over to today's table."""
    frame_back(vehicle.memory, 0).learnable &= may_learn(vehicle)
    frame = frame_back(vehicle.memory, _DELAY)
    if frame.learnable:
        frame.learnable = False
        bin_ = speed_bin(frame.speed)
        for measure in range(len(frame.values)):
            value = frame.values[measure]
            if abs(value) > _DEAD_BAND:
                add(vehicle.today[bin_, kpi_of(measure, value)], abs(value))


@helper
def keep_out_recent(memory: Memory) -> None:
    """Keep the frames that are still waiting out of the table."""
    for back in range(_DELAY + 1):
        frame_back(memory, back).learnable = False
