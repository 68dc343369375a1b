"""What the default detector learns as it goes: today's table, and the unit's own noise."""

from drivenorm.engine.anomaly.kpis import AX, AY, JX, kpi_of, speed_bin
from drivenorm.engine.anomaly.sensors import ROLLING
from drivenorm.engine.anomaly.table import add
from drivenorm.engine.anomaly.vehicle import Memory, Vehicle, frame_back
from drivenorm.kernels.jit import helper

_DELAY = 20  # frames, so that the onset of a flagged manoeuvre can still be kept out
_DEAD_BAND = 0.01
_NOISE_DELAY = 10  # frames, so that a manoeuvre does not raise its own limit
_NOISE_SAMPLES = 200
_MOST_NOISE = 8.0  # m/s³; one violent moment must not blind the next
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


@helper
def follow_noise(vehicle: Vehicle) -> None:
    """Give the latest frame jerk limits that stand clear of the unit's recent jerk.

    Motion that is derived from GNSS wobbles as if the vehicle swerved and braked. A lateral
    accelerometer does not, so sideways this applies only where the yaw rate stands in for one.
    """
    memory = vehicle.memory
    earlier, latest = frame_back(memory, _NOISE_DELAY), frame_back(memory, 0)
    for axis in (AX, AY):
        applies = axis == AX or memory.sensors.lateral_from_yaw
        jerk = abs(earlier.values[JX + axis])
        if (
            applies
            and jerk >= 0
            and not earlier.speed < ROLLING
            and memory.frame_count > _NOISE_DELAY
        ):
            memory.noise_samples[axis] = count = min(memory.noise_samples[axis] + 1, _NOISE_SAMPLES)
            memory.jerk_noise[axis] += (min(jerk, _MOST_NOISE) - memory.jerk_noise[axis]) / count
        multiple = vehicle.parameters.noise_multiples[axis] if applies else 0.0
        latest.noise_limits[axis] = multiple * memory.jerk_noise[axis]
