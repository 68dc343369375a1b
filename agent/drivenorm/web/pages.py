"""Renders the templates. Every value is HTML-escaped, except the SVG charts."""

import math
import re
from importlib import resources
from typing import Any
from zoneinfo import ZoneInfo

import jinja2

from drivenorm import __version__
from drivenorm.clock import duration
from drivenorm.settings import SPEED_UNITS
from drivenorm.web.graphics.charts import path_chart, trace_chart
from drivenorm.web.graphics.maps import length_in_words
from drivenorm.web.periods import local

VERDICT_WORDS = {
    "confirmed": "Confirmed",
    "trivial": "Real but trivial",
    "not_at_fault": "Not at fault",
    "sensor_error": "Sensor error",
}
_DISTANCE_UNITS = {"mph": "miles", "km/h": "km"}
_SPEEDS = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d)?)(?: to (\d{1,3}(?:\.\d)?))? (mph|km/h)\b")


def asset(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text("utf-8")


class Templates:
    def __init__(self, zone: ZoneInfo, speed_unit: str) -> None:
        metres, distance_unit = 3600 * SPEED_UNITS[speed_unit], _DISTANCE_UNITS[speed_unit]
        self._environment = environment = jinja2.Environment(
            loader=jinja2.PackageLoader(str(__package__)),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.globals.update(
            zone=zone.key,
            release=__version__,
            verdicts=VERDICT_WORDS,
            asset=asset,
            speed_unit=speed_unit,
        )
        environment.filters.update(
            moment=lambda t: f"{local(t, zone):%a %d %b %Y, %H:%M:%S %Z}",
            day=lambda t: f"{local(t, zone):%d %b %Y}".lstrip("0"),
            iso_day=lambda t: local(t, zone).date().isoformat(),
            length_in_words=lambda value: length_in_words(value, speed_unit),
            number=lambda value, digits=0: "–" if math.isnan(value) else f"{value:,.{digits}f}",
            percent=lambda share: f"{share:.0%}",
            duration=duration,
            chart=lambda trace: trace_chart(trace, speed_unit),
            path_chart=lambda path: path_chart(path, speed_unit),
            speed=lambda value: f"{value / SPEED_UNITS[speed_unit]:,.0f} {speed_unit}",
            distance=lambda value: f"{value / metres:,.0f} {distance_unit}",
            in_speed_unit=lambda text: _in_unit(text, speed_unit),
        )

    def render(self, name: str, **values: Any) -> str:
        return self._environment.get_template(f"{name}.html").render(values)


def _in_unit(text: str, unit: str) -> str:
    """A box words its reasons in its own unit, which need not be the reader's."""

    def convert(found: re.Match[str]) -> str:
        *speeds, given = found.groups()
        scale = SPEED_UNITS[given] / SPEED_UNITS[unit]
        converted = " to ".join(f"{float(speed) * scale:.0f}" for speed in speeds if speed)
        return found[0] if given == unit else f"{converted} {unit}"

    return _SPEEDS.sub(convert, text)
