"""Places as Earth-centred vectors, which have no seam at a pole or at the 180th meridian."""

import math

from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Struct

_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.694_379_990e-3  # WGS 84

Triple = tuple[float, float, float]


class Vector(Struct):
    x: float
    y: float
    z: float


@helper
def store(vector: Vector, value: Triple) -> None:
    vector.x, vector.y, vector.z = value


@helper
def load(vector: Vector) -> Triple:
    return vector.x, vector.y, vector.z


@helper
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def moved(start: Triple, direction: Triple, distance: float) -> Triple:
    return (
        start[0] + direction[0] * distance,
        start[1] + direction[1] * distance,
        start[2] + direction[2] * distance,
    )


@helper
def between(start: Triple, end: Triple) -> Triple:
    return moved(end, start, -1.0)


@helper
def locate(lat: float, lon: float, heading: float) -> tuple[Triple, Triple, Triple]:
    """A point on the ellipsoid, and the unit vectors ahead and to the right there."""
    sin_lat, cos_lat = math.sin(math.radians(lat)), math.cos(math.radians(lat))
    sin_lon, cos_lon = math.sin(math.radians(lon)), math.cos(math.radians(lon))
    radius = _RADIUS / math.sqrt(1 - _ECCENTRICITY_SQUARED * sin_lat**2)
    across = radius * cos_lat
    place = across * cos_lon, across * sin_lon, radius * (1 - _ECCENTRICITY_SQUARED) * sin_lat
    east, north = (-sin_lon, cos_lon, 0.0), (-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat)
    sin, cos, zero = (
        math.sin(math.radians(heading)),
        math.cos(math.radians(heading)),
        (0.0, 0.0, 0.0),
    )
    return (
        place,
        moved(moved(zero, north, cos), east, sin),
        moved(moved(zero, east, cos), north, -sin),
    )
