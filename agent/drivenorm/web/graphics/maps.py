"""Lays out a map in Web Mercator. templates/maps.html draws it, with or without tiles."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from drivenorm.formats.units import FOOT_M
from drivenorm.physics import METRES_PER_DEGREE
from drivenorm.settings import Settings

ZOOMS = range(1, 20)
STREET_ZOOM = 17
_TILE_PX = 256
_MAX_LAT = 85.0511  # where the projection's square ends
# From the middle. A narrow screen crops the map and does not shrink it, so the scale stays true.
_HALF_WIDTH_PX, _HALF_HEIGHT_PX, _ALWAYS_SHOWN_PX = 360, 180, 135
_SCALE_PX = 110
_LENGTH_UNITS = {"mph": (("mi", 5280 * FOOT_M), ("ft", FOOT_M)), "km/h": (("km", 1000), ("m", 1))}


class Tiles(NamedTuple):
    template: str
    origin: str
    attribution: str


def tiles_of(settings: Settings) -> Tiles | None:
    if not settings.map_tiles:
        return None
    url = urlsplit(settings.map_tiles)
    credit = settings.map_attribution or f"Map from {url.hostname}"
    return Tiles(settings.map_tiles, f"{url.scheme}://{url.netloc}", credit)


@dataclass(frozen=True)
class Map:
    """A view with north up. Its pixels count right and down from its middle."""

    lat: float
    lon: float
    zoom: int = STREET_ZOOM

    @classmethod
    def around(cls, positions: Iterable[tuple[float, float]]) -> Self:
        """The closest view that shows them all, down to the street."""
        first, *_ = positions = list(positions)
        world = cls(*first, zoom=0)
        xs, ys = zip(*(world.pixel(*position) for position in positions), strict=True)
        reach = max(max(xs) - min(xs), max(ys) - min(ys)) / 2
        fitting = (zoom for zoom in ZOOMS[:STREET_ZOOM] if reach * 2**zoom <= _ALWAYS_SHOWN_PX)
        down = _project(*first)[1] + (max(ys) + min(ys)) / 2 / _TILE_PX
        lat = math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * down))))
        lon = first[1] + (max(xs) + min(xs)) / 2 / _TILE_PX * 360
        return cls(lat, math.remainder(lon, 360), max(fitting, default=ZOOMS[0]))

    def pixel(self, lat: float, lon: float) -> tuple[float, float]:
        (x, y), (own_x, own_y) = _project(lat, lon), _project(self.lat, self.lon)
        return math.remainder(x - own_x, 1) * self._world_px, (y - own_y) * self._world_px

    def pixels(self, metres: float) -> float:
        parallel = 360 * METRES_PER_DEGREE * math.cos(math.radians(min(abs(self.lat), _MAX_LAT)))
        return metres / parallel * self._world_px

    def scale(self, speed_unit: str) -> tuple[float, str]:
        """A round length for the scale bar, in pixels and in words."""
        longest, (large, small) = _SCALE_PX / self.pixels(1), _LENGTH_UNITS[speed_unit]
        unit, metres = large if longest >= large[1] else small
        power = 10.0 ** math.floor(math.log10(longest / metres))
        length = power * max(step for step in (1, 2, 5) if step * power <= longest / metres)
        return self.pixels(length * metres), f"{length:,g} {unit}"

    def tiles(self, template: str) -> Iterator[tuple[int, int, str]]:
        """The corner and the address of each tile in view."""
        x, y = (round(part * self._world_px) for part in _project(self.lat, self.lon))
        count = 2**self.zoom
        for row in _tile_numbers(y, _HALF_HEIGHT_PX):
            for column in _tile_numbers(x, _HALF_WIDTH_PX) if 0 <= row < count else ():
                address = template.format(z=self.zoom, x=column % count, y=row)
                yield column * _TILE_PX - x, row * _TILE_PX - y, address

    @property
    def _world_px(self) -> int:
        return _TILE_PX << self.zoom


def length_in_words(metres: float, speed_unit: str) -> str:
    unit, size = _LENGTH_UNITS[speed_unit][1]
    return f"{round(metres / size, -1):,.0f} {unit}"


def _project(lat: float, lon: float) -> tuple[float, float]:
    """Right and down from the top left of the world, as shares of its width."""
    north = math.asinh(math.tan(math.radians(min(max(lat, -_MAX_LAT), _MAX_LAT))))
    return lon / 360 + 0.5, 0.5 - north / math.tau


def _tile_numbers(middle: int, reach: int) -> range:
    return range((middle - reach) // _TILE_PX, (middle + reach) // _TILE_PX + 1)
