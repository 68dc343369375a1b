"""The kernels: follow every message, and keep one warning for each encounter of each host."""

import math
from typing import Annotated

from drivenorm.bsm import Bsm
from drivenorm.engine.conflict.earth import Vector, between, dot, load, moved, store
from drivenorm.engine.conflict.grid import (
    Grid,
    bucket_near,
    file_in_grid,
    first_in_bucket,
    may_reach,
    remove_from_grid,
)
from drivenorm.engine.conflict.placement import Placement, stays_unplaced
from drivenorm.engine.conflict.threat import (
    Threat,
    Tuning,
    assess,
    is_within_reach,
    no_threat,
    reach_of,
)
from drivenorm.engine.conflict.tracks import (
    STALE_S,
    Track,
    age_at,
    follow,
    follow_clock,
    match,
    place_at,
)
from drivenorm.kernels.jit import helper, kernel, rare_helper
from drivenorm.kernels.structs import Array, Single, Struct

HOLD_S = 3.0
FORGET_S = 10.0  # of silence, after which a vehicle has left or has changed its id
MAX_ENCOUNTERS = 8  # of one host at once
_SAME_VEHICLE_M = 2.5
_SLOWING = -1.0  # m/s²
_JUST_HEARD_S = 0.11  # a little over the time between two messages
_SAID_S = 3.0  # how long a hindrance outlasts the latest message that showed it
_POINTS, _POINT_S = 40, 0.15


class Point(Struct):
    """The fields of `events.Path`, with the time in place of the offset."""

    t: float
    speed: Single
    other_speed: Single
    x: Single
    y: Single


class Encounter(Struct):
    seen: int  # messages in a row that showed a threat; 0 is a free place
    raised: bool
    own: int  # these two are tracks, for as long as they stay the same vehicles'
    other: int
    place: Vector  # the other's, at `last`
    velocity: Vector
    start: float
    last: float
    ttc: float
    drac: float
    lat: float  # these three are the host's, at `start`
    lon: float
    heading: float
    geometry: int
    near_crash: bool
    count: int
    points: Annotated[Array[Point], _POINTS]


class Host(Struct):
    t: float  # of its latest message that was followed
    heard_at: float  # these two are on the caller's clock
    unplaced_until: float
    placement: Placement  # its own, since a track lasts only as long as an id
    is_busy: bool  # false if it has no encounter, which saves looking through them
    encounters: Annotated[Array[Encounter], MAX_ENCOUNTERS]


class Note(Struct):
    host: int
    place: int  # among the host's encounters
    encounter: Encounter


class Scene(Struct):
    """What the kernels share, beside the arrays of tracks and hosts."""

    grid: Grid
    host_t: float  # of the latest message of any host, and how long after its last that came
    host_step: float
    unplaced_until: float  # on the caller's clock: some neighbour does not say where it is
    crowded_until: float  # likewise: some vehicle has no track
    needs_twin: bool  # `watch` stopped at a second vehicle with one name
    count: int
    notes: Annotated[Array[Note], 256]


@kernel
def watch(
    bsms: Array[Bsm],
    families: Array[int],
    host_slots: Array[int],
    abnormal: Array[bool],
    first: int,
    now: float,
    tracks: Array[Track],
    hosts: Array[Host],
    scene: Scene,
    tuning: Tuning,
) -> int:
    """Take the messages from `first` on, and return the row at which it needs Python.

    Each message has the first track with its name and a slot as a host, both negative for none.
    """
    for row in range(first, len(bsms)):
        bsm, family, host_slot = bsms[row], families[row], host_slots[row]
        if family < 0:
            scene.crowded_until = now + _SAID_S
            continue
        slot = match(tracks, family, bsm)
        scene.needs_twin = slot < 0
        if scene.needs_twin or _is_full(scene):
            return row
        track, before = tracks[slot], tracks[slot].t
        is_followed = follow(track, bsm)
        if stays_unplaced(track.placement, bsm, is_followed, now) and host_slot < 0:
            scene.unplaced_until = now + _SAID_S
        if host_slot >= 0 and stays_unplaced(hosts[host_slot].placement, bsm, is_followed, now):
            hosts[host_slot].unplaced_until = now + _SAID_S
        if not is_followed:
            continue
        track.abnormal, track.host, track.family = abnormal[row], host_slot, family
        if host_slot >= 0:
            scene.host_t, track.skew = track.t, 0.0
            scene.host_step = 0.1 if track.fresh else track.t - before
        elif scene.host_t:
            follow_clock(track, before, scene.host_t, scene.host_step)
        place, reach = load(track.place), reach_of(track)
        file_in_grid(scene.grid, slot, track.t - track.skew, place, track.speed, reach)
        if track.fresh:
            _supersede(slot, tracks, scene.grid)
        if track.ax < _SLOWING:
            _alert_followers(slot, tracks, hosts, scene, tuning)
        if host_slot >= 0:
            host = hosts[host_slot]
            # A clock that is set back must not hold a warning until it has caught up.
            _expire(host, host_slot, track.t if track.t > host.t - STALE_S else math.inf, scene)
            host.t, host.heard_at = track.t, now
            _look_around(host, slot, tracks, scene, tuning)
    return len(bsms)


@kernel
def expire_quiet(hosts: Array[Host], first: int, last: int, now: float, scene: Scene) -> int:
    """Let message time run on in silence. Returns the slot at which the notes were full."""
    for slot in range(first, last):
        if _is_full(scene):
            return slot
        host = hosts[slot]
        if now - host.heard_at >= HOLD_S:
            _expire(host, slot, host.t + (now - host.heard_at), scene)
    return last


@kernel
def forget(tracks: Array[Track], scene: Scene, slots: Array[int]) -> None:
    for slot in slots:
        remove_from_grid(scene.grid, slot)
        tracks[slot].known, tracks[slot].twin, tracks[slot].skew = False, 0, 0.0
        tracks[slot].placement.t = tracks[slot].placement.unplaced_s = 0.0


@helper
def _supersede(slot: int, tracks: Array[Track], grid: Grid) -> None:
    """When a vehicle changes its id or its position leaps, retire its old track."""
    new = tracks[slot]
    t, link = new.t - new.skew, first_in_bucket(grid, slot)
    while link:
        old = tracks[link - 1]
        apart = between(place_at(old, t), load(new.place))
        is_same = dot(apart, apart) < _SAME_VEHICLE_M**2 or old.family == new.family
        if is_same and link - 1 != slot and 0 < age_at(old, t) <= STALE_S:
            old.superseded, new.grade = True, old.grade
        link = grid.entries[link - 1].next


@helper
def _are_two_vehicles(tracks: Array[Track], own: int, other: int) -> bool:
    """A host's other tracks are its former ids, unless two vehicles send under one."""
    one, two = tracks[own], tracks[other]
    is_other = one.host != two.host or (own != other and one.family == two.family)
    return is_other and not (one.superseded or two.superseded)


@helper
def _look_around(host: Host, slot: int, tracks: Array[Track], scene: Scene, tuning: Tuning) -> None:
    own, grid = tracks[slot], scene.grid
    t, place, reach = own.t, load(own.place), reach_of(own)
    for corner in range(8):
        link = grid.heads[bucket_near(place, corner)]
        while link:
            other, entry = link - 1, grid.entries[link - 1]
            link, age = entry.next, t - entry.t
            if age > FORGET_S:  # its next message, if any, files it again
                remove_from_grid(grid, other)
            elif may_reach(entry, age, place, reach) and abs(age) <= STALE_S:
                threat = _threat_to(host, tracks, slot, other, tuning)
                if threat.ttc < math.inf:
                    _face(host, tracks, slot, other, t, threat, scene)
    if host.is_busy:
        _follow_encounters(host, slot, tracks)


@helper
def _follow_encounters(host: Host, slot: int, tracks: Array[Track]) -> None:
    own, host.is_busy = tracks[slot], False
    for encounter in host.encounters:
        if encounter.seen and (encounter.own == slot or tracks[encounter.own].superseded):
            encounter.near_crash |= encounter.raised and own.abnormal
            _add_point(encounter, own, tracks[encounter.other])
            if not encounter.raised and encounter.last < own.t:
                encounter.seen = 0
        host.is_busy |= encounter.seen > 0


@helper
def _alert_followers(
    slot: int, tracks: Array[Track], hosts: Array[Host], scene: Scene, tuning: Tuning
) -> None:
    """When a vehicle brakes, an urgent warning does not wait for the host's next message."""
    grid, leader = scene.grid, scene.grid.entries[slot]
    link = first_in_bucket(grid, slot)
    while link and not _is_full(scene):
        own, entry = link - 1, grid.entries[link - 1]
        link, age = entry.next, leader.t - entry.t
        is_near = may_reach(leader, age, load(entry.place), entry.reach)
        if is_near and 0 <= age <= _JUST_HEARD_S and tracks[own].host >= 0:
            host = hosts[tracks[own].host]
            threat = _threat_to(host, tracks, own, slot, tuning)
            if threat.patience == 1:
                _face(host, tracks, own, slot, leader.t, threat, scene)


@helper
def _threat_to(host: Host, tracks: Array[Track], own: int, other: int, tuning: Tuning) -> Threat:
    """A threat that deserves no warning matters only to one that is open, as its least `ttc`."""
    if _are_two_vehicles(tracks, own, other) and is_within_reach(
        tracks[own], tracks[other], tuning
    ):
        return assess(tracks[own], tracks[other], not host.is_busy, tuning)
    return no_threat()


@rare_helper
def _face(
    host: Host,
    tracks: Array[Track],
    own_slot: int,
    other_slot: int,
    t: float,
    threat: Threat,
    scene: Scene,
) -> None:
    own, other = tracks[own_slot], tracks[other_slot]
    place = _encounter_with(host, other, other_slot, own.t)
    if place < 0:
        return
    encounter = host.encounters[place]
    if encounter.raised:
        encounter.ttc = min(encounter.ttc, threat.ttc)
        encounter.drac = max(encounter.drac, threat.drac)
        encounter.near_crash |= other.abnormal
    if not threat.patience:
        return
    if not encounter.seen:
        encounter.count, host.is_busy = 0, True
    encounter.seen += encounter.last != own.t or not encounter.seen
    encounter.own, encounter.other, encounter.last = own_slot, other_slot, own.t
    store(encounter.place, place_at(other, own.t))
    store(encounter.velocity, moved((0.0, 0.0, 0.0), load(other.ahead), other.speed))
    if not encounter.raised and encounter.seen >= threat.patience:
        encounter.raised, encounter.start, encounter.geometry = True, t, threat.geometry
        encounter.ttc, encounter.drac = threat.ttc, threat.drac
        encounter.lat, encounter.lon, encounter.heading = own.lat, own.lon, own.nose
        encounter.near_crash = own.abnormal or other.abnormal
        _add_point(encounter, own, other)
        _note(scene, own.host, place, encounter)


@helper
def _add_point(encounter: Encounter, own: Track, other: Track) -> None:
    count = encounter.count
    is_due = not count or own.t - encounter.points[count - 1].t > _POINT_S
    if is_due and count < _POINTS and abs(age_at(other, own.t)) <= STALE_S:
        point, offset = encounter.points[count], between(load(own.place), place_at(other, own.t))
        nose = -1 if own.reversing else 1
        point.x, point.y = nose * dot(offset, load(own.ahead)), nose * dot(offset, load(own.right))
        point.t, point.speed, point.other_speed = own.t, own.speed, other.speed
        encounter.count += 1


@helper
def _encounter_with(host: Host, other: Track, slot: int, t: float) -> int:
    """Its place among the encounters, else a free one. A new id in the same spot is no newcomer."""
    free = -1
    for place in range(MAX_ENCOUNTERS):
        encounter = host.encounters[place]
        if encounter.seen:
            expected = moved(load(encounter.place), load(encounter.velocity), t - encounter.last)
            apart = between(expected, place_at(other, t))
            if encounter.other == slot or dot(apart, apart) < _SAME_VEHICLE_M**2:
                return place
        elif free < 0:
            free = place
    return free


@helper
def _expire(host: Host, slot: int, t: float, scene: Scene) -> None:
    if not host.is_busy:
        return
    for place in range(MAX_ENCOUNTERS):
        encounter = host.encounters[place]
        if encounter.seen and encounter.last + HOLD_S <= t:
            was_raised = encounter.raised
            encounter.seen, encounter.raised = 0, False
            if was_raised:
                _note(scene, slot, place, encounter)


@helper
def _note(scene: Scene, host: int, place: int, encounter: Encounter) -> None:
    note = scene.notes[scene.count]
    scene.count += 1
    note.host, note.place, note.encounter = host, place, encounter


@helper
def _is_full(scene: Scene) -> bool:
    return scene.count + 2 * MAX_ENCOUNTERS > len(scene.notes)
