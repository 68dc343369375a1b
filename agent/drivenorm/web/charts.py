"""The charts of the dashboard and the report, as inline SVG."""

import contextlib
import datetime
import functools
import io
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import msgspec
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from drivenorm.cloud.store.records import StoredTrace
from drivenorm.engine.anomaly.kpis import MPH
from drivenorm.kernels.structs import Floats
from drivenorm.settings import SPEED_UNITS

INK, MUTED, LINE, BLUE, RED, GREEN = (
    "#1c2733",
    "#5d6b7a",
    "#dfe5ec",
    "#1f63b5",
    "#c2332b",
    "#e2f1e8",
)
DARK_GREEN = "#6fae88"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "drivenorm",
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": LINE,
    "axes.labelcolor": MUTED,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}
_drawing = threading.Lock()  # matplotlib's style is global
_MEASURES = (
    ("ax", "Accelerating (+) and braking (−), m/s²"),
    ("ay", "Turning right (+) and left (−), m/s²"),
    ("jx", "Jerk forward (+) and in braking (−), m/s³"),
    ("jy", "Jerk to the right (+) and left (−), m/s³"),
)
_SPEED_TICKS = {"mph": (0, 30, 60), "km/h": (0, 50, 100)}


@contextlib.contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    with _drawing, matplotlib.rc_context(_STYLE):
        yield Figure((width, height), layout="constrained")


def _svg(figure: Figure, label: str) -> Markup:
    figure.savefig(text := io.StringIO(), format="svg", transparent=True, metadata={"Date": None})
    svg = text.getvalue()
    box = re.search(r'viewBox="[^"]*"', svg)
    assert box
    body = re.sub(
        r"<style.*?</style>| id=\"\w+_\d+\"", "", svg.partition("</metadata>")[2], flags=re.S
    )
    body = re.sub(r"font-family: [^;\"]*;?|(?<=\.\d\d)\d+(?=[ \"\n)])", "", " ".join(body.split()))
    return Markup('<svg class="chart" role="img" aria-label="{}" ').format(label) + Markup(
        f"{box[0]}>{body}"
    )


def trace_chart(trace: StoredTrace, speed_unit: str) -> Markup:
    """The seconds around a flag, against that driver's limits."""
    return _trace_chart(msgspec.json.encode(trace), speed_unit)


@functools.lru_cache(64)  # an open page reloads its chart every few seconds
def _trace_chart(encoded: bytes, speed_unit: str) -> Markup:
    trace = msgspec.json.decode(encoded, type=StoredTrace)
    t = np.array(trace.offset_s, float)
    measures = [(name, title) for name, title in _MEASURES if getattr(trace, name) is not None]
    height = 1.8 + 1.4 * len(measures)
    with _figure(5.6, height) as figure:
        figure.set_layout_engine(None)  # automatic layout would draw the figure twice
        figure.subplots_adjust(
            left=0.09, right=0.975, bottom=0.46 / height, top=1 - 0.23 / height, hspace=0.26
        )
        *panels, below = figure.subplots(
            len(measures) + 1, sharex=True, height_ratios=[3] * len(measures) + [2]
        )
        for panel, (name, title) in zip(panels, measures, strict=True):
            values = np.array(getattr(trace, name), float)
            low, high = (
                np.array(trace.limits.get(f"{name}_{s}", t * np.nan), float) for s in ("neg", "pos")
            )
            for limit in (low, high):  # a jerk may have a limit on one side only
                panel.fill_between(t, 0, limit, color=GREEN, linewidth=0)
                panel.plot(t, limit, color=DARK_GREEN, linewidth=0.7)
            panel.axhline(0, color="#b9c4cf", linewidth=0.6)
            panel.plot(t, values, color=BLUE, linewidth=1.6)
            beyond = (values < low) | (values > high)
            panel.plot(t[beyond], values[beyond], "o", color=RED, markersize=4, clip_on=False)
            panel.set_title(title if np.isfinite(values).any() else f"{title}: no sensor")
        below.plot(
            t, np.array(trace.speed, float) / SPEED_UNITS[speed_unit], color=INK, linewidth=1.6
        )
        below.set(title=f"Speed, {speed_unit}", xlabel="Seconds from the flag", ylim=(0, None))
        for panel in (*panels, below):
            panel.axvline(0, color=RED, linewidth=0.8, linestyle=":")
            panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))
            panel.margins(x=0)
        return _svg(figure, "Acceleration and speed around the flag, against the driver's limits")


@functools.lru_cache(16)
def daily_chart(days: tuple[tuple[datetime.date, float, int], ...]) -> Markup:
    """Bars of flags and hours. Each item of `days` is a bar's first day, hours and flag count."""
    firsts, hours, flags = zip(*days, strict=True)
    shown = range(0, len(days), -(-len(days) // 7))
    date_format = "%a %d" if (firsts[-1] - firsts[0]).days < 14 else "%d %b"
    with _figure(5.6, 2.9) as figure:
        panels = figure.subplots(2, sharex=True)
        for panel, values, title, colour in zip(
            panels, (flags, hours), ("Flags", "Hours driven"), (RED, BLUE), strict=True
        ):
            panel.bar(range(len(days)), values, 0.7, color=colour)
            panel.set(title=title, ylim=(0, 1.1 * max(values) or 1))
            panel.yaxis.set_major_locator(
                MaxNLocator(3, integer=max(values) >= 1 or not any(values))
            )
            panel.grid(axis="y", color=LINE)
        panels[1].set_xticks(shown, [f"{firsts[place]:{date_format}}" for place in shown])
        return _svg(figure, "Flags and hours of driving over the period")


def limits_chart(
    own: Sequence[Floats], population: Floats, titles: Sequence[str], speed_unit: str
) -> Markup:
    """Drivers' limits against the population's. Arrays have a row per mph, a column per title."""
    step = MPH / SPEED_UNITS[speed_unit]
    speeds, ticks = np.arange(len(population)) * step, _SPEED_TICKS[speed_unit]
    with _figure(5.6, 2.1) as figure:
        panels = figure.subplots(1, len(titles), sharey=True)
        for place, (panel, title) in enumerate(zip(panels, titles, strict=True)):
            for limits in own:
                panel.plot(
                    speeds,
                    limits[:, place],
                    color=BLUE,
                    linewidth=1.6,
                    alpha=max(len(own) ** -0.5, 0.1),
                )
            panel.plot(speeds, population[:, place], color=INK, linewidth=1.2, linestyle="--")
            panel.set(title=title, xlabel=speed_unit, xlim=(0, len(speeds) * step), xticks=ticks)
            panel.grid(axis="y", color=LINE)
        panels[0].set(ylabel="m/s²")
        panels[0].update_datalim([(0, 1.5), (0, 3.2)])  # so that the charts share a scale
        panels[0].autoscale_view(scalex=False)
        return _svg(figure, "Limits by speed, against the population's")
