"""Joins each pair's seconds into encounters."""

import math

from drivenorm.engine.conflict.earth import load, store
from drivenorm.engine.conflict.prediction import Geometry
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array
from drivenorm.study.conflicts.measures import Meeting, Moment, clear

QUIET_S = 5.0  # so long with no collision course and no encroachment ends an encounter


@kernel
def join(
    meetings: Array[Meeting], carried: Array[bool], following: bool, out: Array[Meeting]
) -> int:
    """Join meetings that are sorted by pair and time. Returns how many rows of `out` it wrote.

    A meeting that is `carried` is a pair's last row from an earlier call.
    """
    count = 0
    for row in range(len(meetings)):
        meeting = meetings[row]
        known = count > 0 and out[count - 1].a == meeting.a and out[count - 1].b == meeting.b
        shared = out[count - 1].shared if known else -math.inf
        if meeting.shared > -math.inf and not carried[row]:
            # Whether it is plain following is settled where one first enters the other's trail.
            enters = meeting.second - shared > QUIET_S
            if following or (enters and meeting.entry_geometry != Geometry.REAR_END.value):
                meeting.start = min(meeting.start, meeting.entry)
                meeting.end, meeting.encroaches = max(meeting.end, meeting.shared), True
        quiet = not known or min(meeting.start, meeting.second) - out[count - 1].end > QUIET_S
        if quiet and (not known or out[count - 1].start < math.inf):
            clear(out[count])
            count += 1
        whole = out[count - 1]
        whole.a, whole.b, whole.second = meeting.a, meeting.b, meeting.second
        whole.shared = max(shared, meeting.shared)
        if min(whole.start, meeting.start) < math.inf:
            _add(whole, meeting)
    return count


@helper
def _add(whole: Meeting, part: Meeting) -> None:
    whole.start, whole.end = min(whole.start, part.start), max(whole.end, part.end)
    whole.drac = max(whole.drac, part.drac)
    if part.encroaches and not whole.encroaches:
        whole.encroaches, whole.entry_geometry = True, part.entry_geometry
    _keep_least(whole.ttc, part.ttc)
    _keep_least(whole.pet, part.pet)


@helper
def _keep_least(least: Moment, other: Moment) -> None:
    if other.value < least.value:
        least.value, least.t, least.geometry = other.value, other.t, other.geometry
        least.speed_a, least.speed_b = other.speed_a, other.speed_b
        store(least.place, load(other.place))
