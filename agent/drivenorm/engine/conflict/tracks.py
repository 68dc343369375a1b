"""A vehicle's latest state, smoothed over its messages, and how far that can be trusted."""

import math

from drivenorm.bsm import Bsm
from drivenorm.engine.conflict.earth import Triple, Vector, between, dot, load, locate, moved, store
from drivenorm.engine.conflict.placement import Placement
from drivenorm.kernels.jit import helper
from drivenorm.kernels.maths import or_else, wrapped
from drivenorm.kernels.structs import Array, Struct
from drivenorm.physics import METRES_PER_DEGREE

STALE_S = 1.5
CAR_LENGTH, CAR_WIDTH = 4.5, 1.8

_TRUST = 0.3  # the weight of a new position, heading or yaw rate against the predicted one
_COURSE_M = 5.0
_JUMP_M, _JUMP_DEGREES, _SPIKE = 6.0, 15.0, 4.0
_HARD_BRAKING = -3.9  # m/s², as J2735 defines it
_BEND_S, _TREND_S, _SWERVE_S = 1.4, 4.0, 2.5  # time constants of a track's bend, trend and swerve
# Nearby receivers share most of their error. This is the part that one has alone.
_USUAL_ERROR_M, _WORST_GUESS_M, _ERROR_PER_JITTER = 0.6, 1.5, 5.0
_FASTEST_REVERSE, _REVERSED_M = 8.0, 1.2
_OTHER_VEHICLE_M = 12.0
_TOO_SOON_S = 0.07  # for one vehicle's next message
_LEAST_SKEW_S = 0.3  # less may be a link's delay


class Track(Struct):
    t: float  # by its own clock
    skew: float  # of its clock against the host's
    host: int  # its slot as a host, or negative
    family: int  # the first track with the same name
    known: bool
    fresh: bool  # its latest message was its first
    superseded: bool  # by a new id or a leap of position, until it is heard again
    aimless: bool  # it stands, and has never had a heading
    reversing: bool
    is_rated: bool  # whether the unit reports `error`, or we guess it
    abnormal: bool
    place: Vector
    ahead: Vector  # the way it travels, which is backward in reverse
    speed: float
    ax: float
    length: float
    width: float
    right: Vector
    since: float
    lat: float  # these four as last sent
    lon: float
    nose: float
    raw_ax: float
    heading: float  # of `ahead`
    anchor_lat: float  # from where a missing heading is measured
    anchor_lon: float
    progress: float  # metres lately moved the way that its nose points
    yaw: float  # these three in degrees a second
    bend: float  # the yaw rate that the road seems to ask for
    trend: float  # the same over a longer time
    swerve: float  # degrees by which it has lately turned away from that trend
    error: float  # of its position, in metres
    jitter: float  # the mean square of its position's sideways prediction errors
    elev: float
    grade: float
    least_lead: float  # of its time over the host's, in this second and the last
    most_lead: float
    last_least_lead: float
    last_most_lead: float
    placement: Placement
    twin: int  # one more than the next track with the same name, or 0


@helper
def match(tracks: Array[Track], first: int, bsm: Bsm) -> int:
    """Which of the tracks that share one name sent this; else a free one; else -1."""
    best, free, nearest, link = -1, -1, _OTHER_VEHICLE_M, first + 1
    while link:
        track = tracks[link - 1]
        if track.known and abs(bsm.t - track.t) <= STALE_S:
            misfit = _misfit(track, bsm)
            if misfit < nearest:
                best, nearest = link - 1, misfit
        elif free < 0:
            free = link - 1
        link = track.twin
    return best if best >= 0 else free


@helper
def follow(track: Track, bsm: Bsm) -> bool:
    """Take in a message, unless it is late or says too little, and say whether it was taken."""
    step = bsm.t - track.t
    goes_on = track.known and abs(step) <= STALE_S
    speed = or_else(bsm.speed, track.speed if goes_on else math.nan)
    if (goes_on and step <= 0) or math.isnan(bsm.lat + bsm.lon + speed):
        return False
    was_reversing, track.reversing = track.reversing, _is_reversing(track, bsm, goes_on)
    reported = or_else(bsm.heading + 180 * track.reversing, _course(track, bsm))
    ax = -bsm.ax if track.reversing else bsm.ax
    is_smooth = goes_on and track.reversing == was_reversing
    if is_smooth:
        heading = _follow_heading(track, bsm, reported, speed, step)
        ax = or_else(ax, track.ax + _TRUST * ((speed - track.speed) / step - track.ax))
        track.ax = ax if abs(ax - track.raw_ax) < _SPIKE else track.ax
    else:
        heading, ax = or_else(reported, 0.0 if speed < 0.5 else math.nan), or_else(ax, 0.0)
        if math.isnan(heading):
            return False
        track.yaw = track.bend = track.trend = or_else(bsm.yaw, 0.0)
        track.since, track.ax, track.swerve, track.grade, track.jitter = bsm.t, ax, 0.0, 0.0, 0.0
    if bsm.hard_braking > 0:
        track.ax = min(track.ax, ax, _HARD_BRAKING)
    _follow_place(track, bsm, heading, (speed + track.speed) / 2 * step if is_smooth else math.nan)
    track.known, track.fresh, track.superseded = True, not goes_on, False
    track.t, track.lat, track.lon, track.nose = bsm.t, bsm.lat, bsm.lon, bsm.heading
    track.heading = heading if 0 <= heading < 360 else heading % 360  # a remainder is slow
    track.speed, track.raw_ax, track.elev = speed, ax, bsm.elev
    track.aimless = math.isnan(reported) and (track.aimless or not goes_on)
    track.width = or_else(bsm.width, CAR_WIDTH)
    track.length = track.width if track.aimless else or_else(bsm.length, CAR_LENGTH)
    return True


@helper
def follow_clock(track: Track, before: float, host_t: float, host_step: float) -> None:
    """Learn the skew of a neighbour whose times keep away from those of the host, as they arrive.

    `before` is the time of the neighbour's previous message.
    """
    lead = track.t - host_t - host_step / 2
    if track.fresh:
        track.least_lead = track.most_lead = lead
    if track.fresh or math.floor(track.t) != math.floor(before):
        track.last_least_lead, track.last_most_lead = track.least_lead, track.most_lead
        track.least_lead = track.most_lead = lead
    track.least_lead, track.most_lead = min(track.least_lead, lead), max(track.most_lead, lead)
    least = min(track.least_lead, track.last_least_lead)
    most = max(track.most_lead, track.last_most_lead)
    tolerance = _LEAST_SKEW_S + host_step / 2
    track.skew = least if least > tolerance else most if most < -tolerance else 0.0


@helper
def age_at(track: Track, t: float) -> float:
    """Of its latest message, at the host's time `t`."""
    return t - (track.t - track.skew)


@helper
def place_at(track: Track, t: float) -> Triple:
    return moved(load(track.place), load(track.ahead), track.speed * age_at(track, t))


@helper
def _misfit(track: Track, bsm: Bsm) -> float:
    """The metres between a message and where the track would be. Infinite if it is another's."""
    # The polar parts of `ahead` and `right` give these three without trigonometry.
    cos_lat = math.sqrt(track.ahead.z**2 + track.right.z**2)
    cos, sin = track.ahead.z / cos_lat, -track.right.z / cos_lat
    step, (north, east) = bsm.t - track.t, _metres_from(track.lat, track.lon, cos_lat, bsm)
    along, across = north * cos + east * sin - track.speed * step, east * cos - north * sin
    if abs(step) < _TOO_SOON_S and (abs(across) > 2 or abs(along) > 3 + track.speed / 3):
        return math.inf
    turn = abs(or_else(wrapped(bsm.heading - track.nose), 0.0)) * (track.speed > 2)
    return or_else(math.sqrt(along**2 + across**2) + turn / 18, 0.0)


@helper
def _follow_heading(track: Track, bsm: Bsm, reported: float, speed: float, step: float) -> float:
    turn = wrapped(reported - track.heading)
    measured = or_else(bsm.yaw, or_else(turn / step, 0.0) if speed > 2 else 0.0)
    error = or_else(turn - measured * step, 0.0)
    turn = measured * step + error * (_TRUST if abs(error) < _JUMP_DEGREES else 1)
    age = bsm.t - track.since + step
    track.yaw += _TRUST * (measured - track.yaw)
    track.bend += (track.yaw - track.bend) * min(step / min(age, _BEND_S), 1)
    track.swerve += turn - (track.trend + track.swerve / _SWERVE_S) * step
    track.trend += (track.yaw - track.trend) * step / min(age, _TREND_S)
    return track.heading + turn


@helper
def _follow_place(track: Track, bsm: Bsm, heading: float, travelled: float) -> None:
    """`travelled` is NaN if the track starts here."""
    place, ahead, right = locate(bsm.lat, bsm.lon, heading)
    if not math.isnan(travelled):
        halfway = moved(load(track.place), load(track.ahead), travelled / 2)
        expected = moved(halfway, ahead, travelled / 2)
        surprise = between(expected, place)
        if dot(surprise, surprise) < _JUMP_M**2:
            place = moved(expected, surprise, _TRUST)
            track.jitter += (dot(surprise, right) ** 2 - track.jitter) / 20
        climb = or_else(bsm.elev - track.elev - track.grade * travelled, 0.0)
        grade = track.grade + climb * (travelled > 0.1) / max(travelled, 30)
        track.grade = min(max(grade, -0.15), 0.15)
    store(track.place, place)
    store(track.ahead, ahead)
    store(track.right, right)
    guess = min(max(_ERROR_PER_JITTER * math.sqrt(track.jitter), _USUAL_ERROR_M), _WORST_GUESS_M)
    track.error, track.is_rated = or_else(bsm.accuracy, guess), not math.isnan(bsm.accuracy)


@helper
def _is_reversing(track: Track, bsm: Bsm, goes_on: bool) -> bool:
    """By its gear or, where it sends none, by its positions moving against its heading."""
    if not math.isnan(bsm.reverse):
        return bsm.reverse > 0
    if not (goes_on and bsm.speed < _FASTEST_REVERSE and bsm.heading >= 0):
        track.progress = 0.0
        return False
    if bsm.speed > 0.3:
        north, east = _metres_from(track.lat, track.lon, _cos(track.lat), bsm)
        nose = math.radians(bsm.heading)
        progress = track.progress + north * math.cos(nose) + east * math.sin(nose)
        track.progress = min(max(progress, -1.5 * _REVERSED_M), _REVERSED_M / 2)
    return track.progress < (0 if track.reversing else -_REVERSED_M)


@helper
def _course(track: Track, bsm: Bsm) -> float:
    """The heading by the last few metres travelled, or NaN until there are enough."""
    if not math.isnan(bsm.heading):
        return math.nan
    north, east = _metres_from(track.anchor_lat, track.anchor_lon, _cos(track.anchor_lat), bsm)
    metres = math.hypot(north, east)
    if metres < _COURSE_M:
        return math.nan
    track.anchor_lat, track.anchor_lon = bsm.lat, bsm.lon
    return math.degrees(math.atan2(east, north)) if metres < 10 * _COURSE_M else math.nan


@helper
def _metres_from(lat: float, lon: float, cos_lat: float, bsm: Bsm) -> tuple[float, float]:
    """North and east."""
    return (bsm.lat - lat) * METRES_PER_DEGREE, wrapped(bsm.lon - lon) * cos_lat * METRES_PER_DEGREE


@helper
def _cos(degrees: float) -> float:
    return math.cos(math.radians(degrees))
