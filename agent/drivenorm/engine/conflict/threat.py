"""Whether a predicted contact deserves a warning. docs/conflicts.md gives the reasons."""

import math
from typing import NamedTuple

from drivenorm.engine.conflict.earth import between, dot, load
from drivenorm.engine.conflict.prediction import (
    Body,
    Geometry,
    Pose,
    geometry_at,
    lane_offset,
    time_to_contact,
    travel,
)
from drivenorm.engine.conflict.tracks import Track, place_at
from drivenorm.kernels.jit import helper

_HORIZON_S = 4.0
_URGENT_S, _URGENT_DRAC, _HARD_DRAC = 2.2, 0.75, 3.0  # going the same way
_CROSSING_S, _CROSSING_DRAC = 3.0, 1.5
_CONVERGING_S = 1.5
_EARLIER = 1.4  # for an abnormal neighbour
_PATIENCE = 3  # messages in a row, where there is time to be sure
_DOUBT = 0.15  # m/s
_OTHER_LANE_M, _ROAD_M, _OTHER_LEVEL_M = 2.0, 8.0, 4.0
_TIGHTEST_TURN_M, _MOST_TURN = 4.0, math.radians(20)
_BENDING, _TIGHT = 1 / 400, 1 / 60  # curvatures
_FACING = math.cos(math.radians(135))
_MOST_DRAC = 50.0


class Threat(NamedTuple):
    patience: int  # how many messages in a row must show it; 0 is no threat
    ttc: float
    drac: float
    geometry: int


@helper
def assess(host: Track, other: Track) -> Threat:
    none = Threat(0, math.inf, 0.0, 0)
    earlier = _EARLIER if other.abnormal else 1.0
    horizon = _HORIZON_S * earlier
    offset = between(load(host.place), place_at(other, host.t))
    distance = math.sqrt(dot(offset, offset))
    if distance > (host.speed + other.speed + 3 * horizon) * horizon + 30:
        return none
    ahead, right, its_ahead = load(host.ahead), load(host.right), load(other.ahead)
    x, y = dot(offset, ahead), dot(offset, right)
    cos, sin = dot(its_ahead, ahead), dot(its_ahead, right)
    a = _body(host, (0.0, 0.0, 1.0, 0.0), 0.0, cos, sin)
    b = _body(other, (x, y, cos, sin), host.t - other.t, cos, -sin)
    sure = time_to_contact(a, b, horizon, _DOUBT)
    # Two that overlap already are one vehicle and its echo, or past warning.
    if not 0 < sure <= horizon or _on_other_level(host, other, a, b, sure, distance):
        return none
    geometry = geometry_at(a, b, sure)
    if geometry != Geometry.REAR_END.value and _road_explains(a, b, geometry, sure):
        return none
    ttc = max(min(time_to_contact(a, b, horizon, 0.0), sure), 0.01)
    converging = geometry == Geometry.LANE_CHANGE.value and b.cos > math.cos(math.radians(30))
    if converging and sure > _CONVERGING_S * earlier:
        return none  # as every slip road and lane change looks, until it straightens
    if geometry <= Geometry.LANE_CHANGE.value:
        follower, leader = (a, b) if x * (1 + b.cos) + y * b.sin > 0 else (b, a)
        drac = _drac_behind(follower, leader, ttc)
        lacking = drac + min(follower.ax, 0.0) / 2  # one who brakes already has seen it
        urgent = sure <= _URGENT_S * earlier and lacking > _URGENT_DRAC / earlier
        due = urgent or drac > _HARD_DRAC / earlier
        patience = 1 if urgent and geometry == Geometry.REAR_END.value else _PATIENCE
    else:
        drac = max(_drac_to_stop(a, ttc), _drac_to_stop(b, ttc))
        due, patience = sure <= _CROSSING_S * earlier and drac > _CROSSING_DRAC / earlier, _PATIENCE
    return Threat(patience, ttc, min(drac, _MOST_DRAC), geometry) if due else none


@helper
def _body(track: Track, pose: Pose, age: float, to_cos: float, to_sin: float) -> Body:
    """`to_cos` and `to_sin` give the other vehicle's heading against this one's."""
    x, y, cos, sin = pose
    curvature = math.radians(track.yaw) / max(track.speed, 1.0)
    curvature = min(max(curvature, -1 / _TIGHTEST_TURN_M), 1 / _TIGHTEST_TURN_M)
    turned = curvature * track.speed * age  # since its message: a small angle
    speed = max(track.speed + track.ax * age, 0.0)
    ax = track.ax if speed > 0.1 or track.ax > 1 else 0.0  # at a standstill, mostly bias and slope
    cos, sin = cos - sin * turned, sin + cos * turned
    arc = math.inf
    if abs(curvature) > _TIGHT:  # a turn ends in line with the road that the other one is on
        to_go = math.atan2(to_sin * math.copysign(1.0, curvature), to_cos) % math.pi
        arc = to_go / abs(curvature) if to_go < math.pi - 0.1 else 0.0
    return Body(x, y, cos, sin, speed, ax, curvature, track.length / 2, track.width / 2, arc)


@helper
def _on_other_level(host: Track, other: Track, a: Body, b: Body, t: float, distance: float) -> bool:
    rise = other.elev + other.grade * travel(b, t) - host.elev - host.grade * travel(a, t)
    return abs(rise) > _OTHER_LEVEL_M + 0.01 * distance


@helper
def _road_explains(a: Body, b: Body, geometry: int, t: float) -> bool:
    """Whether a contact comes only of foreseeing a bend or a turn wrongly."""
    if _turns_past(a, b, t) or _turns_past(b, a, t):
        return True
    if geometry == Geometry.HEAD_ON.value:
        return t > 1 and lane_offset(a, b, -1.0) > _OTHER_LANE_M
    # Two that nearly face each other may have the whole bend still between them.
    bending = max(abs(a.curvature), abs(b.curvature)) > _BENDING or b.cos < _FACING
    oncoming = geometry == Geometry.CROSSING.value and a.curvature * b.curvature < _BENDING**2
    return bending and oncoming and t > 1 and _OTHER_LANE_M < lane_offset(a, b, -1.0) < _ROAD_M


@helper
def _turns_past(turning: Body, waiting: Body, t: float) -> bool:
    """In a tight turn the steering keeps changing, and a driver can see who is waiting there."""
    tight = abs(turning.curvature) > _TIGHT
    return tight and waiting.speed < 2 and abs(turning.curvature) * travel(turning, t) > _MOST_TURN


@helper
def _drac_to_stop(body: Body, ttc: float) -> float:
    return body.speed**2 / (2 * max(travel(body, ttc), 0.01))


@helper
def _drac_behind(follower: Body, leader: Body, ttc: float) -> float:
    """The steady deceleration that keeps the follower behind a leader who may be braking."""
    along = max(follower.cos * leader.cos + follower.sin * leader.sin, 0.0)
    gap = max(travel(follower, ttc) - along * travel(leader, ttc), 0.01)
    speed, braking = along * leader.speed, max(-along * leader.ax, 0.0)
    closing = follower.speed - speed
    stands_first = braking > 0 and (closing <= 0 or 2 * gap / closing > speed / braking)
    if stands_first:
        return follower.speed**2 / (2 * gap + speed**2 / braking)
    return braking + max(closing, 0.0) ** 2 / (2 * gap)
