"""Renders the templates. Every value is HTML-escaped, except the SVG charts."""

import math
from importlib import resources
from typing import Any
from zoneinfo import ZoneInfo

import jinja2

from drivenorm import __version__
from drivenorm.clock import DAY_S
from drivenorm.web.charts import trace_chart
from drivenorm.web.periods import local

VERDICT_WORDS = {
    "confirmed": "Confirmed",
    "not_at_fault": "Not at fault",
    "sensor_error": "Sensor error",
}


def asset(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text("utf-8")


class Pages:
    def __init__(self, zone: ZoneInfo) -> None:
        self._templates = templates = jinja2.Environment(
            loader=jinja2.PackageLoader(str(__package__)),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.globals.update(
            zone=zone.key, release=__version__, verdicts=VERDICT_WORDS, asset=asset
        )
        templates.filters.update(
            moment=lambda t: f"{local(t, zone):%a %d %b %Y, %H:%M:%S}",
            day=lambda t: f"{local(t, zone):%d %b %Y}".lstrip("0"),
            number=lambda value, digits=0: "–" if math.isnan(value) else f"{value:,.{digits}f}",
            percent=lambda share: f"{share:.0%}",
            duration=_duration,
            chart=trace_chart,
        )

    def render(self, name: str, **values: Any) -> str:
        return self._templates.get_template(f"{name}.html").render(values)


def _duration(seconds: float) -> str:
    for size, unit in ((DAY_S, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
