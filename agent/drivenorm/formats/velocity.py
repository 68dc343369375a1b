"""Derives speed and heading from positions, for a track that lacks them.

The velocity is the least-squares slope of the positions around a fix. The noisier the track, the
wider that window, so that noise never looks like braking.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from drivenorm.bsm import FIELD_SPECS, Batch
from drivenorm.kernels.structs import Floats
from drivenorm.physics import METRES_PER_DEGREE

Vectors = NDArray[np.complex128]  # north + i east, so that an angle is a heading

# The window's reach to either side in seconds, and the most noise in metres that it brings down
# to about 0.4 m/s². A noisier track gets no speed.
_WINDOWS = ((1.0, 0.4), (2.0, 1.1), (3.0, 2.3), (4.0, 3.8), (5.0, 6.0))
_NOISE_S = 40  # noise is measured over this much of the past
_BEHIND_S, _AHEAD_S = 60.0, 8.0  # how far away a fix can bear on a velocity
_MOST_HELD = 8000  # rows on either side, in case the time stands still
_GAP_S = 5.5
_LEAP = 4.0  # metres, or m/s over a longer step, by which a shifted fix stands out from noise
_ROLLING = 1.0  # m/s; below it, a heading is noise
_DRIVING, _FEWEST_SECONDS = 3.0, 10  # m/s, and how long at that speed it takes to check one
_DOPPLER_ROUGHNESS = 0.6  # m/s: the most for the median second difference, a second apart


class Velocities:
    """Completes a stream of rows. One with no speed waits for the fixes that follow it."""

    def __init__(self) -> None:
        self._past: dict[str, Batch] = {}
        self._waiting: dict[str, Batch] = {}

    def push(self, batch: Batch) -> Iterator[Batch]:
        for rows in batch.by_sender() if batch else ():
            if waiting := self._waiting.pop(rows.sender.first, None):
                rows = Batch.concat([waiting, rows])
            is_recent = np.abs(rows.t - rows.t[-1]) < _AHEAD_S
            must_wait = is_recent & np.isnan(rows.column("speed"))
            must_wait[:-_MOST_HELD] = False
            ready = int(must_wait.argmax() if must_wait.any() else len(rows))
            yield from self._release(rows, ready)

    def flush(self) -> Iterator[Batch]:
        while self._waiting:
            _, rows = self._waiting.popitem()
            yield from self._release(rows, len(rows))

    def _release(self, rows: Batch, count: int) -> Iterator[Batch]:
        sender = rows.sender.first
        if count < len(rows):
            self._waiting[sender] = rows[np.arange(count, len(rows))]
        if not count:
            return
        past = self._past.get(sender)
        track = Batch.concat([past, rows] if past else [rows])
        end = len(track) - len(rows) + count
        latest = track[max(end - _MOST_HELD, 0) : end]
        self._past[sender] = latest[np.abs(latest.t - latest.t[-1]) < _BEHIND_S]
        _complete(track)
        yield track[end - count : end]


def with_velocities(batches: Iterable[Batch]) -> Iterator[Batch]:
    velocities = Velocities()
    for batch in batches:
        yield from velocities.push(batch)
    yield from velocities.flush()


@np.errstate(all="ignore")  # the values have not been screened
def has_measured_speed(t: Floats, lat: Floats, lon: Floats, speed: Floats) -> bool:
    """Whether `speed` is a receiver's own, in m/s.

    Such a speed comes from the Doppler shift. It agrees with the positions, but is far smoother.
    """
    seconds = np.unique(np.floor(t), return_index=True)[1]
    stated = speed[seconds][1:]
    implied = np.abs(_steps(lat[seconds], lon[seconds])) / np.diff(t[seconds])
    moving = np.isfinite(stated + implied) & (stated > _DRIVING)
    if moving.sum() < _FEWEST_SECONDS:
        return False
    stated, implied = stated[moving], implied[moving]
    own, of_positions = (np.median(np.abs(np.diff(each, 2))) for each in (stated, implied))
    agrees = 0.8 < np.median(stated / implied) < 1.2
    return bool(agrees and own < min(of_positions / 4, _DOPPLER_ROUGHNESS))


def _steps(lat: Floats, lon: Floats) -> Vectors:
    """The metres from each position to the next."""
    east = ((np.diff(lon) + 180) % 360 - 180) * np.cos(np.radians(lat[1:]))
    return np.asarray((np.diff(lat) + 1j * east) * METRES_PER_DEGREE, np.complex128)


def _complete(track: Batch) -> None:
    """Fill in one vehicle's missing speeds and headings. Its rows may be in any order."""
    speed, heading, lat, lon = map(track.column, ("speed", "heading", "lat", "lon"))
    located = np.flatnonzero(np.isfinite(lat + lon) & ((lat != 0) | (lon != 0)))
    if len(located) < 3 or not np.isnan(speed + heading).any():
        return
    t, firsts, fix_of = np.unique(track.t[located], return_index=True, return_inverse=True)
    position = np.append(0, _steps(lat[located[firsts]], lon[located[firsts]])).cumsum()
    derived = np.full(len(track), np.nan, np.complex128)
    derived[located] = _velocity(t, position)[fix_of]
    derived[np.abs(derived) > FIELD_SPECS["speed"].high] = np.nan
    np.copyto(speed, np.abs(derived), where=np.isnan(speed))
    is_wanted = np.isnan(heading) & (np.abs(derived) > _ROLLING)
    np.copyto(heading, np.angle(derived, deg=True).round(3) % 360, where=is_wanted)


def _velocity(t: Floats, position: Vectors) -> Vectors:
    velocity = np.full(len(t), np.nan, np.complex128)
    fresh = np.flatnonzero(~_is_stale(t, position))
    for fixes in np.split(fresh, np.flatnonzero(np.diff(t[fresh]) > _GAP_S) + 1):
        if len(fixes) >= 3:
            rows = slice(fixes[0], fixes[-1] + 1)
            velocity[rows] = np.interp(t[rows], t[fixes], _fit(t[fixes], position[fixes]))
    return velocity


def _is_stale(t: Floats, position: Vectors) -> NDArray[np.bool_]:
    """A logger repeats its last fix until it gets another. Unlike a stop, that ends in a leap."""
    distance = np.abs(np.diff(position))
    moves = np.flatnonzero(distance)
    is_leap = distance[moves] > np.maximum(2.0, 2 * _LEAP * np.diff(t)[moves])
    ends_in_leap = np.append(is_leap, False)[np.searchsorted(moves, np.arange(len(distance)))]
    return np.append(False, (distance == 0) & ends_in_leap)


def _fit(t: Floats, position: Vectors) -> Vectors:
    """The velocity at each fix of a stretch with no gap; NaN where the window does not fit."""
    steps, durations = np.diff(position), np.diff(t)
    rate = min(1 / float(np.median(durations)), 100)
    noise = _noise(t, position)
    steps = _without_leaps(steps, durations, noise[1:])
    velocity = np.full(len(t), np.nan, np.complex128)
    for (_, least), (reach_s, most) in itertools.pairwise([(0, -1.0), *_WINDOWS]):
        reach = max(round(reach_s * rate), 1)
        suits = ((least < noise) & (noise <= most))[reach:-reach]
        if suits.any():
            ranks = np.arange(1.0, 2 * reach + 1)
            weights = ranks * ranks[::-1]  # on the steps, these give the least-squares slope
            slope = np.convolve(steps, weights, "valid") / np.convolve(durations, weights, "valid")
            velocity[reach:-reach][suits] = slope[suits]
    return velocity


def _noise(t: Floats, position: Vectors) -> Floats:
    """The error of each fix in metres, from third differences a second apart.

    Driving adds to those only in moments, which a median ignores.
    """
    seconds = np.unique(np.searchsorted(t, np.arange(t[0], t[-1], 1.0) - 0.01))
    if len(seconds) < 4:
        return np.zeros(len(t))
    durations = np.diff(t[seconds])
    speeds = np.diff(position[seconds]) / durations
    roughness = np.abs(np.diff(speeds, 2)) / 5.27  # its median for errors of 1 m on each axis
    padded = np.pad(roughness, (_NOISE_S, 0), "symmetric")
    typical = np.median(sliding_window_view(padded, _NOISE_S + 1), axis=1)
    return np.interp(t, t[seconds[:-3]], typical)


def _without_leaps(steps: Vectors, durations: Floats, noise: Floats) -> Vectors:
    """A reflection shifts a fix at once. A median of five removes that, and keeps a hard stop."""
    around = sliding_window_view(np.pad(steps / durations, 2, "reflect"), 5)
    usual = (np.median(around.real, axis=1) + 1j * np.median(around.imag, axis=1)) * durations
    return np.where(np.abs(steps - usual) > _LEAP * durations.clip(1) + 7 * noise, usual, steps)
