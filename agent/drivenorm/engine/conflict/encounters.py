"""The kernels: follow every message, and keep one warning for each encounter of each host."""

import math
from typing import Annotated

from drivenorm.bsm import Bsm
from drivenorm.engine.conflict.earth import Vector, between, dot, load, moved, store
from drivenorm.engine.conflict.threat import Threat, assess
from drivenorm.engine.conflict.tracks import (
    STALE_S,
    Grid,
    Track,
    bucket_near,
    file_in_grid,
    follow,
    place_at,
    remove_from_grid,
)
from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Array, Struct

HOLD_S = 3.0
MAX_ENCOUNTERS = 8  # of one host at once
_SAME_VEHICLE_M = 2.5
_BRAKING, _JUST_HEARD_S = -1.0, 0.11


class Encounter(Struct):
    seen: int  # messages in a row that showed a threat; 0 is a free place
    raised: bool
    other: int  # a track, for as long as that stays the same vehicle's
    place: Vector  # the other's, at `last`
    velocity: Vector
    start: float
    last: float
    ttc: float
    drac: float
    geometry: int
    near_crash: bool


class Host(Struct):
    t: float
    heard_at: float  # on the caller's clock
    encounters: Annotated[Array[Encounter], MAX_ENCOUNTERS]


class Note(Struct):
    host: int
    place: int  # among the host's encounters
    encounter: Encounter


class Journal(Struct):
    count: int
    notes: Annotated[Array[Note], 256]


class Row(Struct):
    """What Python knows about a message."""

    track: int  # these two are negative for none
    host: int
    abnormal: bool


@kernel
def watch(
    reports: Array[Bsm],
    rows: Array[Row],
    now: float,
    tracks: Array[Track],
    grid: Grid,
    hosts: Array[Host],
    journal: Journal,
) -> int:
    """Returns how many messages it took before the journal was full."""
    for i in range(len(reports)):
        if _is_full(journal):
            return i
        row = rows[i]
        if row.track < 0 or not follow(tracks[row.track], reports[i]):
            continue
        track = tracks[row.track]
        track.abnormal, track.host = row.abnormal, row.host
        file_in_grid(grid, tracks, row.track)
        if track.fresh:
            _supersede(track, tracks, grid)
        if track.ax < _BRAKING:
            _alert_followers(row.track, tracks, grid, hosts, journal)
        if row.host >= 0:
            host = hosts[row.host]
            # A clock that is set back must not hold a warning until it has caught up.
            _expire(host, row.host, track.t if track.t > host.t - STALE_S else math.inf, journal)
            host.t, host.heard_at = track.t, now
            _look_around(host, track, tracks, grid, journal)
    return len(reports)


@kernel
def expire_quiet(hosts: Array[Host], first: int, last: int, now: float, journal: Journal) -> int:
    """Let message time run on in silence. Returns the slot at which the journal was full."""
    for slot in range(first, last):
        if _is_full(journal):
            return slot
        host = hosts[slot]
        if now - host.heard_at >= HOLD_S:
            _expire(host, slot, host.t + (now - host.heard_at), journal)
    return last


@kernel
def forget(tracks: Array[Track], grid: Grid, slots: Array[int]) -> None:
    for slot in slots:
        remove_from_grid(grid, tracks, slot)
        tracks[slot].known = False


@helper
def _supersede(new: Track, tracks: Array[Track], grid: Grid) -> None:
    """A vehicle that changes its id must not leave a ghost that coasts on."""
    link = grid.heads[new.bucket - 1]
    while link:
        old = tracks[link - 1]
        apart = between(place_at(old, new.t), load(new.place))
        if 0 < new.t - old.t <= STALE_S and dot(apart, apart) < _SAME_VEHICLE_M**2:
            old.superseded, new.grade = True, old.grade
        link = old.next


@helper
def _look_around(
    host: Host, own: Track, tracks: Array[Track], grid: Grid, journal: Journal
) -> None:
    for corner in range(8):
        link = grid.heads[bucket_near(load(own.place), corner)]
        while link:
            other = tracks[link - 1]
            if other.host != own.host and abs(own.t - other.t) <= STALE_S and not other.superseded:
                threat = assess(own, other)
                if threat.patience:
                    _face(host, own, other, link - 1, own.t, threat, journal)
            link = other.next
    for encounter in host.encounters:
        if encounter.raised:
            encounter.near_crash |= own.abnormal
        elif encounter.last < own.t:
            encounter.seen = 0


@helper
def _alert_followers(
    slot: int, tracks: Array[Track], grid: Grid, hosts: Array[Host], journal: Journal
) -> None:
    """When a vehicle brakes, an urgent warning does not wait for the host's next message."""
    leader = tracks[slot]
    link = grid.heads[leader.bucket - 1]
    while link and not _is_full(journal):
        own = tracks[link - 1]
        is_current = 0 <= leader.t - own.t <= _JUST_HEARD_S and not own.superseded
        if own.host >= 0 and own.host != leader.host and is_current:
            threat = assess(own, leader)
            if threat.patience == 1:
                _face(hosts[own.host], own, leader, slot, leader.t, threat, journal)
        link = own.next


@helper
def _face(
    host: Host, own: Track, other: Track, slot: int, t: float, threat: Threat, journal: Journal
) -> None:
    place = _encounter_with(host, other, slot, own.t)
    if place < 0:
        return
    encounter = host.encounters[place]
    encounter.seen += encounter.last != own.t or not encounter.seen
    encounter.other, encounter.last = slot, own.t
    store(encounter.place, place_at(other, own.t))
    store(encounter.velocity, moved((0.0, 0.0, 0.0), load(other.ahead), other.speed))
    if encounter.raised:
        encounter.ttc, encounter.drac = (
            min(encounter.ttc, threat.ttc),
            max(encounter.drac, threat.drac),
        )
        encounter.near_crash |= other.abnormal
    elif encounter.seen >= threat.patience:
        encounter.raised, encounter.start, encounter.geometry = True, t, threat.geometry
        encounter.ttc, encounter.drac = threat.ttc, threat.drac
        encounter.near_crash = own.abnormal or other.abnormal
        _note(journal, own.host, place, encounter)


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
def _expire(host: Host, slot: int, t: float, journal: Journal) -> None:
    for place in range(MAX_ENCOUNTERS):
        encounter = host.encounters[place]
        if encounter.seen and encounter.last + HOLD_S <= t:
            was_raised = encounter.raised
            encounter.seen, encounter.raised = 0, False
            if was_raised:
                _note(journal, slot, place, encounter)


@helper
def _note(journal: Journal, host: int, place: int, encounter: Encounter) -> None:
    note = journal.notes[journal.count]
    journal.count += 1
    note.host, note.place, note.encounter = host, place, encounter


@helper
def _is_full(journal: Journal) -> bool:
    return journal.count + 2 * MAX_ENCOUNTERS > len(journal.notes)
