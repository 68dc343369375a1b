"""What a status says is wrong, and what to do, in the words that every command and page uses."""

from typing import NamedTuple

from drivenorm.events import HINDRANCES, Status, VehicleStatus

_SENSOR_ADVICE = {
    "reversed": "The default detector corrects it. Check the unit's mounting and sign convention.",
    "unavailable": "Have the unit send it. Either of ay and yaw is enough.",
    "stuck": "Check the sensor, or the unit's link to the vehicle's bus.",
    "unresponsive": "Check the sensor, and its unit of measure.",
    "noisy": "Check that the unit is fixed firmly.",
    "implausible": "Check the sensor's unit of measure and its calibration.",
}
_TERMS = {
    "ax": "braking and acceleration (ax)",
    "ay": "sideways acceleration (ay)",
    "yaw": "rate of turn (yaw)",
    "low_rate": "too few messages",
    "bad_times": "wrong times in its messages",
    "no_values": "no motion in its messages",
    "two_senders": "two senders under one name",
    "no_position": "no position",
    "unplaced_neighbour": "a neighbour with no position",
    "too_many_neighbours": "too many neighbours",
}


class Problem(NamedTuple):
    cause: str
    advice: str  # empty for a cause that only a later release knows

    def __str__(self) -> str:
        return f"{self.cause}: {self.advice}" if self.advice else self.cause

    def spelled_out(self) -> "Problem":
        """For a reader who does not know the messages' field names."""
        term, space, rest = self.cause.partition(" ")
        return Problem(_TERMS.get(term, term) + space + rest, self.advice)


def problems_of(status: VehicleStatus) -> list[Problem]:
    """A sensor that a unit lacks is no problem while the others make up for it."""
    problems = [
        Problem(f"{channel} sensor {condition}"[:80], _SENSOR_ADVICE.get(condition, ""))
        for channel, condition in status.sensor_fault.items()
        if condition != "unavailable" or status.status == Status.SENSOR_FAULT
    ]
    for reason in dict.fromkeys([status.reason, status.unwatched and "no_position"]):
        if reason:
            problems.append(Problem(reason[:80], HINDRANCES.get(reason, "")))
    return problems
