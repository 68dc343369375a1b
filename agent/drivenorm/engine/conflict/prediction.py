"""When two oriented rectangles will touch. Metres, in the host's frame: x ahead, y to the right."""

import enum
import math
from typing import NamedTuple

from drivenorm.kernels.jit import helper

MAX_DRAC = 50.0  # m/s², in place of infinity: the braking needed has no bound at contact
STEP_S = 0.25

_STRAIGHT = 1e-4
_OTHER_LANE_M, _LEAST_HALF_WIDTH = 2.0, 0.2


class Geometry(enum.IntEnum):
    REAR_END = 0
    LANE_CHANGE = 1
    CROSSING = 2
    HEAD_ON = 3


class Body(NamedTuple):
    """A vehicle now. It keeps its acceleration until it stands."""

    x: float
    y: float
    cos: float
    sin: float
    speed: float
    ax: float
    curvature: float
    half_length: float
    half_width: float
    arc: float  # metres, after which it goes straight


Pose = tuple[float, float, float, float]  # x, y, cos, sin


@helper
def travel(body: Body, t: float) -> float:
    if body.ax < 0:
        t = min(t, -body.speed / body.ax)
    return (body.speed + body.ax * t / 2) * t


@helper
def pose_at(body: Body, t: float) -> Pose:
    distance = travel(body, t)
    curved = min(distance, body.arc)
    angle = body.curvature * curved
    if abs(angle) < _STRAIGHT:
        return body.x + body.cos * distance, body.y + body.sin * distance, body.cos, body.sin
    cos, sin = math.cos(angle), math.sin(angle)
    ahead = sin / body.curvature + cos * (distance - curved)
    aside = (1 - cos) / body.curvature + sin * (distance - curved)
    return (
        body.x + body.cos * ahead - body.sin * aside,
        body.y + body.sin * ahead + body.cos * aside,
        body.cos * cos - body.sin * sin,
        body.sin * cos + body.cos * sin,
    )


@helper
def time_to_contact(a: Body, b: Body, horizon: float) -> float:
    """Infinite if there is none by `horizon`."""
    reach = math.sqrt(a.half_length**2 + a.half_width**2) + math.sqrt(
        b.half_length**2 + b.half_width**2
    )
    if _keep_apart(a, b, reach + 2 * _LEAST_HALF_WIDTH, horizon + STEP_S):
        return math.inf
    fastest = a.speed + b.speed + (max(a.ax, 0) + max(b.ax, 0)) * horizon + 1e-9
    t, first, second = 0.0, pose_at(a, 0.0), pose_at(b, 0.0)
    while t < horizon:
        clearance = math.sqrt((second[0] - first[0]) ** 2 + (second[1] - first[1]) ** 2) - reach
        leaps = clearance > fastest * STEP_S  # nothing can touch before that is used up
        end = t + (clearance / fastest if leaps else STEP_S)
        if leaps and end >= horizon:
            break
        next_first, next_second = pose_at(a, end), pose_at(b, end)
        if not leaps:
            share = _sweep(a, b, first, second, next_first, next_second)
            if share <= 1:
                contact = t + share * STEP_S
                return contact if contact <= horizon else math.inf
        t, first, second = end, next_first, next_second
    return math.inf


@helper
def _keep_apart(a: Body, b: Body, metres: float, t: float) -> bool:
    """A quick proof that their centres stay `metres` apart until `t`. It holds for most pairs.

    Either they do not travel far enough, or their speed along the line that joins them now
    cannot grow enough.
    """
    x, y = b.x - a.x, b.y - a.y
    distance = math.sqrt(x * x + y * y)
    if distance - travel(a, t) - travel(b, t) > metres:
        return True
    a_speed, a_gain = _approach(a, (x * a.cos + y * a.sin) / distance, t)
    b_speed, b_gain = _approach(b, -(x * b.cos + y * b.sin) / distance, t)
    return distance - max((a_speed + b_speed + (a_gain + b_gain) * t / 2) * t, 0.0) > metres


@helper
def _approach(body: Body, cos: float, t: float) -> tuple[float, float]:
    """Its speed toward a point at `cos` from its heading, and the most that adds in a second."""
    fastest = body.speed + max(body.ax, 0.0) * t
    return body.speed * cos, max(body.ax * cos, 0.0) + abs(body.curvature) * fastest**2


@helper
def _sweep(a: Body, b: Body, a0: Pose, b0: Pose, a1: Pose, b1: Pose) -> float:
    """The share of a step at which they touch, by separating axes. Exact if they go straight."""
    x, y = b0[0] - a0[0], b0[1] - a0[1]
    dx, dy = b1[0] - a1[0] - x, b1[1] - a1[1] - y
    a_cos, a_sin, b_cos, b_sin = a0[2], a0[3], b0[2], b0[3]
    along, across = abs(a_cos * b_cos + a_sin * b_sin), abs(a_cos * b_sin - a_sin * b_cos)
    a_width, b_width = max(a.half_width, _LEAST_HALF_WIDTH), max(b.half_width, _LEAST_HALF_WIDTH)
    enters, leaves = 0.0, 1.0
    for axis_x, axis_y, extent in (
        (a_cos, a_sin, a.half_length + b.half_length * along + b_width * across),
        (-a_sin, a_cos, a_width + b.half_length * across + b_width * along),
        (b_cos, b_sin, b.half_length + a.half_length * along + a_width * across),
        (-b_sin, b_cos, b_width + a.half_length * across + a_width * along),
    ):
        offset, drift = x * axis_x + y * axis_y, dx * axis_x + dy * axis_y
        if min(offset, offset + drift) > extent or max(offset, offset + drift) < -extent:
            return math.inf
        if abs(drift) > 1e-9:
            one, other = (-extent - offset) / drift, (extent - offset) / drift
            enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
    return enters if enters <= leaves else math.inf


@helper
def geometry_at(a: Body, b: Body, t: float) -> int:
    """By the angle at contact, as FHWA's SSAM has it."""
    first, second = pose_at(a, t), pose_at(b, t)
    cos = first[2] * second[2] + first[3] * second[3]
    if cos < math.cos(math.radians(150)):
        return Geometry.HEAD_ON.value
    if cos < math.cos(math.radians(80)):
        return Geometry.CROSSING.value
    if cos < math.cos(math.radians(30)) or lane_offset(a, b, 1.0) > _OTHER_LANE_M:
        return Geometry.LANE_CHANGE.value
    return Geometry.REAR_END.value


@helper
def lane_offset(a: Body, b: Body, way: float) -> float:
    """The metres between their lanes, if they go the same `way` (1) or opposite ways (-1).

    Two vehicles on one arc lie along the mean of their headings, whatever its radius.
    """
    x, y = a.cos + way * b.cos, a.sin + way * b.sin
    return abs((b.y - a.y) * x - (b.x - a.x) * y) / math.sqrt(x * x + y * y)
