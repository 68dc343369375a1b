"""Reads vehicle sizes and the projection from a SUMO scenario, since its trace omits them."""

import gzip
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from drivenorm.errors import UserError


class Size(NamedTuple):
    length: float
    width: float


# SUMO's defaults, for a type that names its class and no size.
_CAR = Size(5.0, 1.8)
_CLASS_SIZES = {
    "bicycle": Size(1.6, 0.65),
    "bus": Size(12.0, 2.5),
    "coach": Size(14.0, 2.6),
    "delivery": Size(6.5, 2.16),
    "emergency": Size(6.5, 2.16),
    "moped": Size(2.1, 0.78),
    "motorcycle": Size(2.2, 0.9),
    "scooter": Size(1.2, 0.5),
    "trailer": Size(16.5, 2.55),
    "tram": Size(22.0, 2.4),
    "truck": Size(7.1, 2.4),
}


class SumoScenario:
    def __init__(self, config: Path) -> None:
        self.config = config
        self._options = {e.tag: e.get("value", e.get("v", "")) for e in _elements(config)}
        if not (nets := self._files("net-file", "net", "n")):
            raise UserError(f"{config} names no net-file, so it is not a SUMO configuration")
        locations = (e for e in _elements(nets[0]) if e.tag == "location")
        projection = next((e.get("projParameter", "!") for e in locations), "!")
        self.is_on_earth = projection != "!"
        self._meridian = _central_meridian(projection)
        demand = self._files("route-files", "routes", "r", "additional-files", "additional", "a")
        self._sizes = {"DEFAULT_BIKETYPE": _CLASS_SIZES["bicycle"]} | {
            e.get("id"): _size(e) for path in demand for e in _elements(path) if e.tag == "vType"
        }

    def size_of(self, vehicle_type: str) -> Size:
        # SUMO names a type that it has changed for one vehicle "type@vehicle".
        return self._sizes.get(vehicle_type.partition("@")[0], _CAR)

    def grid_north(self, lat: float, lon: float) -> float:
        """The bearing of the net's y axis. In UTM it reaches 3°, or a lane's width in 60 m."""
        if self._meridian is None:
            return 0.0
        return (lon - self._meridian) * math.sin(math.radians(lat))

    def _files(self, *synonyms: str) -> list[Path]:
        names = (name for option in synonyms for name in self._options.get(option, "").split(","))
        return [self.config.parent / name.strip() for name in names if name]


def _central_meridian(projection: str) -> float | None:
    if zone := re.search(r"\+proj=utm.*\+zone=(\d+)", projection):
        return 6 * int(zone[1]) - 183
    meridian = re.search(r"\+proj=tmerc.*\+lon_0=([-\d.]+)", projection)
    return float(meridian[1]) if meridian else None


def _size(vehicle_type: ElementTree.Element) -> Size:
    usual = _CLASS_SIZES.get(vehicle_type.get("vClass", ""), _CAR)
    length, width = vehicle_type.get("length", usual.length), vehicle_type.get("width", usual.width)
    try:
        return Size(float(length), float(width))
    except ValueError:
        raise UserError(
            f"the size of the type {vehicle_type.get('id')!r} is not a number"
        ) from None


def _elements(path: Path) -> Iterator[ElementTree.Element]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        try:
            for _, element in ElementTree.iterparse(file):
                yield element
                element.clear()  # a city's routes need not stay in memory
        except ElementTree.ParseError as error:
            raise UserError(f"{path} is not XML: {error}") from None
