"""Groups positions into discs, densest first.

A disc goes where the positions are, so no grid line splits a junction. It has a fixed radius, so
a road with events all along it does not become one chain, as it would with DBSCAN.
"""

import math

import numpy as np
from numpy.typing import NDArray

from drivenorm.kernels.jit import helper, kernel
from drivenorm.kernels.structs import Floats
from drivenorm.physics import METRES_PER_DEGREE

Longs = NDArray[np.int64]

RADIUS_M = 60.0  # a junction, and the braking on its approaches
_EARTH_RADIUS_M = math.degrees(METRES_PER_DEGREE)
_SITE_M = 8.0  # positions in one cube of this size move together, which bounds the work in a disc
_SHIFTS = 4
_AXIS = 2**21  # more than the Earth's diameter in cubes
_FREE = -1


def to_vectors(lat: Floats, lon: Floats) -> Floats:
    """Metres from the Earth's centre, which have no seam at the 180th meridian."""
    lat, lon = np.radians(lat), np.radians(lon)
    across, up = _EARTH_RADIUS_M * np.cos(lat), _EARTH_RADIUS_M * np.sin(lat)
    return np.column_stack([across * np.cos(lon), across * np.sin(lon), up])


def clusters(vectors: Floats) -> Longs:
    """A number for each position, which those in one disc share."""
    _, site_of, counts = np.unique(
        _cubes(vectors, _SITE_M), return_inverse=True, return_counts=True
    )
    means = np.column_stack([np.bincount(site_of, axis) / counts for axis in vectors.T])
    keys = _cubes(means, RADIUS_M)
    order = np.argsort(keys, kind="stable")
    sites, keys = np.column_stack([means, counts])[order], keys[order]
    discs, densities = np.full(len(sites), _FREE), np.empty(len(sites))
    _measure(sites, keys, discs, densities)
    _cover(sites, keys, discs, np.argsort(-densities, kind="stable"))
    return discs[np.argsort(order)[site_of]]


def _cubes(vectors: Floats, size: float) -> Longs:
    x, y, z = (np.floor(vectors / size).astype(np.int64) + _AXIS // 2).T
    return np.asarray((x * _AXIS + y) * _AXIS + z)


@kernel
def _measure(sites: Floats, keys: Longs, discs: Longs, densities: Floats) -> None:
    for site in range(len(sites)):
        centre = sites[site, 0], sites[site, 1], sites[site, 2]
        densities[site] = _sweep(sites, keys, discs, centre, _FREE)[0]


@kernel
def _cover(sites: Floats, keys: Longs, discs: Longs, seeds: Longs) -> None:
    """Move each disc to the mean of what it holds, so that it slides from an arm to the middle."""
    count = 0
    for seed in seeds:
        while discs[seed] == _FREE:  # a disc may slide off its seed
            centre = sites[seed, 0], sites[seed, 1], sites[seed, 2]
            for _ in range(_SHIFTS):
                before, centre = centre, _sweep(sites, keys, discs, centre, _FREE)[1]
                if centre == before:
                    break
            _sweep(sites, keys, discs, centre, count)
            count += 1


@helper
def _sweep(
    sites: Floats, keys: Longs, discs: Longs, centre: tuple[float, float, float], disc: int
) -> tuple[float, tuple[float, float, float]]:
    """Give the free sites around `centre` to `disc`. Return their density and their mean."""
    x, y, z = centre
    cube = 0
    for axis in centre:
        cube = cube * _AXIS + int(np.floor(axis / RADIUS_M)) + _AXIS // 2
    density = total = sum_x = sum_y = sum_z = 0.0
    for column in range(9):  # three cubes along z have successive keys
        middle = cube + ((column // 3 - 1) * _AXIS + column % 3 - 1) * _AXIS
        site = np.searchsorted(keys, middle - 1)
        while site < len(keys) and keys[site] <= middle + 1:
            dx, dy, dz = sites[site, 0] - x, sites[site, 1] - y, sites[site, 2] - z
            nearness = 1 - (dx * dx + dy * dy + dz * dz) / RADIUS_M**2
            if nearness > 0 and discs[site] == _FREE:
                discs[site], count = disc, sites[site, 3]
                density, total = density + count * nearness, total + count
                sum_x, sum_y, sum_z = sum_x + count * dx, sum_y + count * dy, sum_z + count * dz
            site += 1
    return density, (x + sum_x / total, y + sum_y / total, z + sum_z / total)
