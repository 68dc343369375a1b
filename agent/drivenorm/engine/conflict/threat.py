"""Whether a neighbour deserves a warning. docs/conflicts.md gives the reasons.

A warning is due when, after a reaction time, only hard braking is left to avoid a contact. What
counts as a contact depends on how two vehicles meet, because their headings are known far better
than their lanes: one behind the other, facing each other, or at an angle.
"""

import math
from typing import NamedTuple

from drivenorm.engine.conflict.earth import between, dot, load
from drivenorm.engine.conflict.prediction import (
    MAX_DRAC,
    STEP_S,
    Body,
    Geometry,
    Pose,
    geometry_at,
    lane_offset,
    time_to_contact,
    travel,
)
from drivenorm.engine.conflict.tracks import CAR_WIDTH, Track, age_at, place_at
from drivenorm.kernels.jit import helper, rare_helper
from drivenorm.physics import TIGHTEST_TURN_M

_HORIZON_S = 4.5
_GAINED_SPEED = 1.5  # m/s, on average over the horizon, for a vehicle that speeds up
_SLOWER_IF_ABNORMAL = 1.45  # the reaction time, for a neighbour that is flagged
_SLOWER_IN_LINE = 1.15  # less, since a leader is mostly flagged for braking that is foreseen anyway
_HARD = 5.0  # m/s²: braking that few drivers ever use
_BRAKING, _BRAKING_ALREADY = -2.0, -3.5  # m/s²
_CREEPING, _MOVING, _SLOW = 0.5, 1.0, 3.0  # m/s, as are the next three lines
_GENTLE_IMPACT, _CLOSING_SIDEWAYS = 4.0, 0.5
_LEAST_DRIFT_SPEED, _THROUGH_SPEED, _OPEN_ROAD_SPEED = 5.0, 8.0, 10.0
_FASTEST_TURN, _FASTEST_SHARP_TURN = 10.0, 14.0
_WRONG_WAY_S, _DRIFT_S, _SIDESWIPE_S, _STEERING_S = 3.0, 2.5, 1.2, 0.8  # before contact
_LAST_MOMENT_S = 0.6  # too late to act, so a warning only records the danger
_ALIGNED, _ON_ONE_BEND = math.cos(math.radians(30)), math.cos(math.radians(45))
_IN_LINE = 0.1  # radians
_LANE_M = 3.2
# Metres by which a lane narrows for each m² of the fixes' variance, behind each kind of leader.
_NARROWING_IF_SLOWING, _NARROWING_IF_STEADY = 0.3, 1.4
_EASY_TURN_M = 12.0  # the radius to which a driver can tighten a turn
_BENDING, _TURNING = 1 / 1000, 1 / 100  # curvatures
_MOST_DOUBT_M = 0.8
_HIDDEN_BEND = 0.001  # metres sideways for each metre of a road that looks straight
_LEAST_RISE_M, _LEAST_UNRATED_RISE_M = 4.0, 30.0  # between two levels of road
_HIDDEN_GRADE = 0.01
_NONE = math.inf


class Tuning(NamedTuple):
    """The fitted constants. `python3 run.py bench conflicts` chooses them."""

    reaction_behind: float = 1.2  # seconds
    reaction_across: float = 1.4
    lane: float = 1.9  # metres between two cars' centres that count as one lane, with perfect fixes
    skew: float = 0.04  # radians between the headings of two vehicles in one lane
    margin_in_turns: float = 0.5  # metres around a vehicle that turns across oncoming traffic
    swerve: float = 2.0  # degrees by which a drifting vehicle has left its own course
    drift: float = 1.5  # degrees by which it has left the road's
    drift_m: float = 1.4  # between the two lanes, by then


TUNING = Tuning()


class Threat(NamedTuple):
    patience: int  # how many messages in a row must show it; 0 if no warning is due
    ttc: float  # infinite if they are not on course to touch
    drac: float
    geometry: int


@helper
def reach_of(track: Track) -> float:
    """Two vehicles can be a threat to each other only within the sum of these metres."""
    return (track.speed + _GAINED_SPEED) * _HORIZON_S + track.length


@helper
def is_within_reach(host: Track, other: Track, tuning: Tuning) -> bool:
    """A quick test of whether a pair is worth assessing."""
    offset = between(load(host.place), place_at(other, host.t))
    squared = dot(offset, offset)
    is_far = squared > (reach_of(host) + reach_of(other)) ** 2
    if is_far or max(host.speed, other.speed) < _CREEPING:
        return False
    age = abs(age_at(other, host.t))
    least_cos = dot(load(host.ahead), load(other.ahead)) - math.radians(abs(other.yaw)) * age
    if host.reversing != other.reversing or least_cos <= _ALIGNED:
        return True
    # Two that go the same way can only catch up in one lane, or sideswipe soon.
    far, soon = _HORIZON_S + STEP_S, _SIDESWIPE_S + STEP_S
    ax, gained = abs(host.ax) + abs(other.ax), abs(other.ax) * age
    catching_up = (abs(host.speed - other.speed) + gained + ax * far / 2) * far
    sideswiping = (host.speed + other.speed + gained + ax * soon / 2) * soon
    sizes = host.length + other.length + host.width + other.width + tuning.lane
    return squared <= (max(catching_up, sideswiping) + sizes) ** 2


@rare_helper
def assess(host: Track, other: Track, only_due: bool, tuning: Tuning) -> Threat:
    """If `only_due`, a threat that deserves no warning may be given as none, which is quicker."""
    offset = between(load(host.place), place_at(other, host.t))
    ahead, right, its_ahead = load(host.ahead), load(host.right), load(other.ahead)
    pose = dot(offset, ahead), dot(offset, right), dot(its_ahead, ahead), dot(its_ahead, right)
    a = _body(host, (0.0, 0.0, 1.0, 0.0), 0.0, pose[2], pose[3])
    b = _body(other, pose, age_at(other, host.t), pose[2], -pose[3])
    slower = _SLOWER_IF_ABNORMAL if other.abnormal else 1.0
    variance = host.error**2 + other.error**2

    if host.reversing != other.reversing:
        threat = _at_an_angle(a, b, variance, True, slower, tuning)
    elif b.cos > _ALIGNED and _is_in_lane(a, b, variance, tuning):
        threat = _one_behind(a, b, _SLOWER_IN_LINE if other.abnormal else 1.0, only_due, tuning)
    elif b.cos > _ALIGNED:
        threat = _side_by_side(host, other, a, b, only_due, tuning)
    elif _is_oncoming(a, b) and not (_is_turning(a) or _is_turning(b)):
        threat = _oncoming(host, other, a, b, slower, tuning)
    else:
        threat = _at_an_angle(a, b, variance, False, slower, tuning)
    if threat.ttc < _NONE and _on_other_level(host, other, a, b, threat.ttc):
        return no_threat()
    return threat


@helper
def _is_in_lane(a: Body, b: Body, variance: float, tuning: Tuning) -> bool:
    """The worse the fixes, the more nearly in line they must be.

    A vehicle that holds its speed is often overtaken and seldom hit, so that needs more.
    """
    follower, leader = (a, b) if _is_ahead(b) else (b, a)
    lane = tuning.lane + a.half_width + b.half_width - CAR_WIDTH
    if leader.ax < _BRAKING or leader.speed < _SLOW:
        lane = max(lane - _NARROWING_IF_SLOWING * variance, 1.0)
    else:
        lane = max(
            lane - _NARROWING_IF_STEADY * variance,
            min((follower.speed - leader.speed - _GENTLE_IMPACT) / 15, 1.0),
        )
    if lane_offset(a, b, 1.0) >= lane:
        return False
    if leader.speed > _MOVING:
        return abs(b.sin - (a.curvature + b.curvature) / 2 * b.x) < tuning.skew
    # One that stands shows no curvature, and may have stopped askew.
    is_aligned = abs(b.sin - follower.curvature * b.x) < tuning.skew
    return is_aligned or time_to_contact(a, b, _HORIZON_S) < _NONE


@helper
def _is_oncoming(a: Body, b: Body) -> bool:
    """They face each other, or a bend in the road can explain why they do not."""
    is_lane_apart = abs(lane_offset(a, b, -1.0) - _LANE_M) < _LANE_M / 2
    if b.cos > -_ALIGNED:
        return b.cos < -_ON_ONE_BEND and is_lane_apart and min(a.speed, b.speed) > _OPEN_ROAD_SPEED
    is_bending = max(abs(a.curvature), abs(b.curvature)) > _BENDING
    return abs(b.sin) < 2 * _IN_LINE or is_bending or is_lane_apart


@rare_helper
def _one_behind(a: Body, b: Body, slower: float, only_due: bool, tuning: Tuning) -> Threat:
    follower, leader = (a, b) if _is_ahead(b) else (b, a)
    along = math.sqrt(max(b.x**2 + b.y**2 - lane_offset(a, b, 1.0) ** 2, 0.0))
    gap = along - a.half_length - b.half_length
    needed = _braking_behind(follower, leader, gap, tuning.reaction_behind * slower)
    is_urgent = gap > 0 and needed > _HARD  # with no gap it is the host's echo, or too late
    if only_due and not is_urgent:
        return no_threat()
    ttc = time_to_contact(_in_line(follower, 0.0), _in_line(leader, along), _HORIZON_S)
    if ttc == _NONE:
        return no_threat()
    is_due = (
        is_urgent
        and _speed_at(follower, ttc) - _speed_at(leader, ttc) > _GENTLE_IMPACT
        and (_is_ahead(b) or ttc < _LAST_MOMENT_S * slower)  # a leader can only brace
    )
    drac = _braking_behind(follower, leader, gap, 0.0)
    return Threat(int(is_due), ttc, drac, Geometry.REAR_END.value)


@rare_helper
def _oncoming(host: Track, other: Track, a: Body, b: Body, slower: float, tuning: Tuning) -> Threat:
    """One that holds its line is in its lane, unless two good fixes say otherwise."""
    distance, offset = math.sqrt(b.x**2 + b.y**2), lane_offset(a, b, -1.0)
    ttc = max(distance - a.half_length - b.half_length, 0.0) / (a.speed + b.speed)
    if b.x < 0 or offset > tuning.drift_m or ttc > _HORIZON_S:
        return no_threat()
    turn = math.degrees(math.atan2(-b.sin, -b.cos))  # from facing each other
    drifts = _drifts(host, other, -turn, distance, tuning) or _drifts(
        other, host, turn, distance, tuning
    )
    is_due = drifts and ttc < _DRIFT_S * slower
    if host.is_rated and other.is_rated:
        # A bend between them could hide a lane's width, the more so the further apart they are.
        hidden = distance * (_HIDDEN_BEND + abs(math.radians(turn)) / 8)
        doubt = 3 * math.sqrt(host.error**2 + other.error**2) + hidden
        is_due |= (
            offset + doubt < _LANE_M
            and offset < a.half_width + b.half_width
            and ttc < _WRONG_WAY_S * slower
        )
    return Threat(2 * (is_due and ttc > 0), ttc, _drac(a, b, ttc), Geometry.HEAD_ON.value)


@helper
def _drifts(track: Track, other: Track, turn: float, distance: float, tuning: Tuning) -> bool:
    """Whether it has just turned away from the road, whose bend the other vehicle shows.

    `turn` is its heading against the other's reversed, in degrees. On one road, opposite yaw rates
    cancel.
    """
    off_the_road = turn - other.bend / max(other.speed, 1.0) * distance
    way = math.copysign(1.0, off_the_road)
    own_turn = max(track.swerve * way, (track.bend + other.bend) * way * 1.5)
    is_fast = track.speed > _LEAST_DRIFT_SPEED
    return abs(off_the_road) > tuning.drift and own_turn > tuning.swerve and is_fast


@rare_helper
def _side_by_side(
    host: Track, other: Track, a: Body, b: Body, only_due: bool, tuning: Tuning
) -> Threat:
    """A slip road points at the next lane until it straightens, so only a swerve warns early."""
    is_closing = abs(b.sin) * max(a.speed, b.speed) > _CLOSING_SIDEWAYS
    if only_due and not is_closing:
        return no_threat()
    ttc = time_to_contact(a, b, _SIDESWIPE_S)
    if ttc == _NONE:
        return no_threat()
    doubt, toward = _doubt(host.error**2 + other.error**2), math.copysign(1.0, b.y)
    swerves = max(host.swerve * toward, -other.swerve * toward) > tuning.swerve
    within = _SIDESWIPE_S if swerves else _LAST_MOMENT_S / 2
    is_sure = time_to_contact(_grown(a, -doubt), _grown(b, -doubt), within) < _NONE
    return Threat(
        2 * (is_sure and is_closing and ttc > 0), ttc, _drac(a, b, ttc), geometry_at(a, b, ttc)
    )


@rare_helper
def _at_an_angle(
    a: Body, b: Body, variance: float, is_backing: bool, slower: float, tuning: Tuning
) -> Threat:
    """Either could give way, so a warning waits until neither can do so with ease."""
    reaction, patience, doubt = tuning.reaction_across * slower, 3, _doubt(variance)
    is_facing = b.cos < -_ALIGNED
    turns_to_face = (b.curvature - a.curvature) * math.copysign(1.0, b.sin) > _TURNING
    if is_facing and a.curvature * b.curvature > (_TURNING / 2) ** 2:
        # Both turn the same way, and will steer to pass each other if they can.
        if time_to_contact(_tighter(a), _tighter(b), reaction) == _NONE:
            return no_threat()
    elif abs(b.sin) > _IN_LINE and turns_to_face:
        # One turns into the other's road, and will steer into its own lane if it can.
        ttc = time_to_contact(a, b, _HORIZON_S)
        can_steer = _STEERING_S * slower < ttc < _NONE
        if can_steer and geometry_at(a, b, ttc) == Geometry.HEAD_ON.value:
            return no_threat()
    elif is_facing and min(a.speed, b.speed) > _MOVING and max(a.speed, b.speed) > _THROUGH_SPEED:
        # A turn across oncoming traffic shows late. A slower car may be about to turn as well.
        a, b, patience = _grown(a, tuning.margin_in_turns), _grown(b, tuning.margin_in_turns), 1
    ttc = time_to_contact(a, b, _HORIZON_S)
    if ttc == _NONE:
        return no_threat()

    own = _braking_across(a, b, ttc, reaction, doubt)
    its = _braking_across(b, a, ttc, reaction, doubt)
    is_due = ttc > 0 and min(own, its) > _HARD and a.ax > _BRAKING_ALREADY
    geometry = geometry_at(a, b, ttc)
    if is_backing and geometry == Geometry.HEAD_ON.value:
        geometry = Geometry.REAR_END.value
    return Threat(patience * is_due, ttc, _drac(a, b, ttc), geometry)


@helper
def _doubt(variance: float) -> float:
    """The metres by which a graze may be no contact at all."""
    return min(math.sqrt(variance) / 2, _MOST_DOUBT_M)


@helper
def _drac(a: Body, b: Body, ttc: float) -> float:
    return max(_braking_to_stop(a, ttc, 0.0), _braking_to_stop(b, ttc, 0.0))


@helper
def _braking_across(body: Body, other: Body, ttc: float, reaction: float, doubt: float) -> float:
    """What a vehicle needs to keep out of the other's way. One that stands in it cannot."""
    if body.speed > _MOVING:
        return _braking_to_stop(body, ttc, reaction)
    steers_past = abs(other.curvature) * travel(other, ttc) > math.radians(20)
    if not steers_past and time_to_contact(_grown(body, -doubt), other, _HORIZON_S) < _NONE:
        return MAX_DRAC
    return 0.0


@helper
def _braking_to_stop(body: Body, ttc: float, reaction: float) -> float:
    room = travel(body, ttc) - travel(body, reaction)
    if not room > 0:
        return MAX_DRAC if body.speed > 0.3 else 0.0
    return min(_speed_at(body, reaction) ** 2 / (2 * room), MAX_DRAC)


@helper
def _braking_behind(follower: Body, leader: Body, gap: float, reaction: float) -> float:
    """The steady deceleration, after `reaction`, that stays behind a leader who may be braking."""
    gap += travel(leader, reaction) - travel(follower, reaction)
    if gap <= 0:
        return MAX_DRAC
    speed, its_speed = _speed_at(follower, reaction), _speed_at(leader, reaction)
    closing, braking = speed - its_speed, max(-leader.ax, 0.0)
    if braking > 0 and (closing <= 0 or 2 * gap / closing > its_speed / braking):  # it stands first
        return min(speed**2 / (2 * gap + its_speed**2 / braking), MAX_DRAC)
    return min(braking + max(closing, 0.0) ** 2 / (2 * gap), MAX_DRAC)


@helper
def _on_other_level(host: Track, other: Track, a: Body, b: Body, t: float) -> bool:
    """Elevations are twice as far off as positions, and unrated ones can be 25 m apart."""
    rise = other.elev + other.grade * travel(b, t) - host.elev - host.grade * travel(a, t)
    is_rated = host.is_rated and other.is_rated
    error = math.sqrt(host.error**2 + other.error**2)
    doubt = max(6 * error, _LEAST_RISE_M) if is_rated else _LEAST_UNRATED_RISE_M
    return abs(rise) > doubt + _HIDDEN_GRADE * math.sqrt(b.x**2 + b.y**2)


@helper
def _body(track: Track, pose: Pose, age: float, to_cos: float, to_sin: float) -> Body:
    """`to_cos` and `to_sin` give the other vehicle's heading against this one's."""
    x, y, cos, sin = pose
    curvature = math.radians(track.yaw) / max(track.speed, 1.0)
    curvature = min(max(curvature, -1 / TIGHTEST_TURN_M), 1 / TIGHTEST_TURN_M)
    turned = curvature * track.speed * age  # since its message: a small angle
    speed = max(track.speed + track.ax * age, 0.0)
    ax = track.ax if speed > 0.1 or track.ax > 1 else 0.0  # at a standstill, mostly bias and slope
    cos, sin = cos - sin * turned, sin + cos * turned
    arc = math.inf
    if abs(curvature) > _TURNING and (speed > 0 or ax > 0):
        # A turn ends in line with the other's road, or square to it.
        to_go = math.atan2(to_sin * math.copysign(1.0, curvature), to_cos)
        to_go += math.pi * (to_go < 0)
        if not _IN_LINE < to_go < math.pi - 2 * _IN_LINE:  # the turn begins, or is over
            is_over = track.bend / track.yaw > 0.75 and abs(track.bend) > 8
            to_go = (to_go if to_go < _IN_LINE else 0.0) if is_over else math.pi / 2
        arc = min(to_go, math.pi / 2) / abs(curvature)
    return Body(x, y, cos, sin, speed, ax, curvature, track.length / 2, track.width / 2, arc)


@helper
def _in_line(b: Body, x: float) -> Body:
    return Body(x, 0.0, 1.0, 0.0, b.speed, b.ax, 0.0, b.half_length, b.half_width, 0.0)


@helper
def _grown(b: Body, metres: float) -> Body:
    length, width = max(b.half_length + metres, 0.1), max(b.half_width + metres, 0.1)
    return Body(b.x, b.y, b.cos, b.sin, b.speed, b.ax, b.curvature, length, width, b.arc)


@helper
def _tighter(b: Body) -> Body:
    curvature = math.copysign(max(abs(b.curvature), 1 / _EASY_TURN_M), b.curvature)
    arc = math.pi / 2 / abs(curvature)
    return Body(b.x, b.y, b.cos, b.sin, b.speed, b.ax, curvature, b.half_length, b.half_width, arc)


@helper
def _is_ahead(b: Body) -> bool:
    return b.x * (1 + b.cos) + b.y * b.sin > 0


@helper
def _is_turning(body: Body) -> bool:
    is_under_way = abs(body.curvature) > _TURNING and abs(body.curvature) * body.arc > 0.15
    fastest = _FASTEST_SHARP_TURN if abs(body.curvature) > 3 * _TURNING else _FASTEST_TURN
    return is_under_way and _MOVING < body.speed < fastest


@helper
def _speed_at(body: Body, t: float) -> float:
    return max(body.speed + body.ax * t, 0.0)


@helper
def no_threat() -> Threat:
    return Threat(0, _NONE, 0.0, 0)
