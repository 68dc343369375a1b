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
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from drivenorm.cloud.store.records import StoredPath, StoredTrace
from drivenorm.engine.conflict.tracks import CAR_LENGTH, CAR_WIDTH
from drivenorm.kernels.structs import Floats
from drivenorm.physics import MPH
from drivenorm.settings import SPEED_UNITS

INK, MUTED, LINE = "#1c2733", "#5d6b7a", "#dfe5ec"
BLUE, RED, GREEN, DARK_GREEN = "#1f63b5", "#c2332b", "#e2f1e8", "#6fae88"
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
    "legend.frameon": False,
    "legend.borderaxespad": 0.2,
    "legend.borderpad": 0,
    "legend.columnspacing": 0.8,
    "legend.handlelength": 1.3,
    "legend.handletextpad": 0.4,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
}
# Inches. At this width, 10-point text is 11 px on a phone. The style sheet sets the text's size,
# and makes it smaller in proportion where a chart has more room.
_WIDTH = 4.0
_drawing = threading.Lock()  # matplotlib's style is global
_MEASURES = (
    ("ax", "Accelerating (+) and braking (−), m/s²"),
    ("ay", "Turning right (+) and left (−), m/s²"),
    ("jx", "Jerk forward (+) and in braking (−), m/s³"),
    ("jy", "Jerk to the right (+) and left (−), m/s³"),
)
_SPEED_TICKS = {"mph": (0, 30, 60), "km/h": (0, 50, 100)}
# Metres to the right and ahead. A path has no sizes, so every host is drawn as this car.
_CAR = np.array([(-1, -1), (-1, 0.65), (0, 1), (1, 0.65), (1, -1)]) * (CAR_WIDTH, CAR_LENGTH) / 2
_VIEW = np.array([3.42, 1.88])  # inches across and along
_LEAST_VIEW_M = 12
_FAR_M = 30  # a path is cut off beyond this, or a near miss would look like a hit


@contextlib.contextmanager
def _figure(height: float) -> Iterator[Figure]:
    with _drawing, matplotlib.rc_context(_STYLE):
        yield Figure((_WIDTH, height), layout="constrained")


def _svg(figure: Figure, label: str) -> Markup:
    """Without matplotlib's fonts, styles and numbered ids, and with two decimals at most."""
    figure.savefig(text := io.StringIO(), format="svg", transparent=True, metadata={"Date": None})
    svg = text.getvalue()
    box = re.search(r'viewBox="[^"]*"', svg)
    assert box
    body = re.sub(
        r"<style.*?</style>| id=\"\w+_\d+\"", "", svg.partition("</metadata>")[2], flags=re.S
    )
    body = re.sub(r"font[-a-z]*: [^;\"]*;?|(?<=\.\d\d)\d+(?=[ \"\n)])", "", " ".join(body.split()))
    opening = Markup('<div class="drawing"><svg class="chart" role="img" aria-label="{}" ')
    return opening.format(label) + Markup(f"{box[0]}>{body}</div>")


def trace_chart(trace: StoredTrace, speed_unit: str) -> Markup:
    """The seconds around a flag, against that driver's limits."""
    return _trace_chart(msgspec.json.encode(trace), speed_unit)


@functools.lru_cache(64)  # an open page reloads its chart every few seconds
def _trace_chart(encoded: bytes, speed_unit: str) -> Markup:
    trace = msgspec.json.decode(encoded, type=StoredTrace)
    t = np.array(trace.offset_s, float)
    measures = [(name, title) for name, title in _MEASURES if getattr(trace, name) is not None]
    height = 1.3 + 1.0 * len(measures)
    with _figure(height) as figure:
        figure.set_layout_engine(None)  # automatic layout would draw the figure twice
        figure.subplots_adjust(
            left=0.11, right=0.965, bottom=0.46 / height, top=1 - 0.22 / height, hspace=0.42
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
            panel.plot(t[beyond], values[beyond], "o", color=RED, markersize=3, clip_on=False)
            panel.set_title(title if np.isfinite(values).any() else f"{title}: no sensor")
        below.plot(
            t, np.array(trace.speed, float) / SPEED_UNITS[speed_unit], color=INK, linewidth=1.6
        )
        below.set(title=f"Speed, {speed_unit}", xlabel="Seconds from the flag", ylim=(0, None))
        for panel in (*panels, below):
            panel.axvline(0, color=RED, linewidth=0.8, linestyle=":")
            panel.yaxis.set_major_locator(MaxNLocator(2 if panel is below else 3, integer=True))
            panel.margins(x=0)
        return _svg(figure, "Acceleration and speed around the flag, against the driver's limits")


def path_chart(path: StoredPath, speed_unit: str) -> Markup:
    """A conflict from above, over both vehicles' speeds."""
    return _path_chart(msgspec.json.encode(path), speed_unit)


@functools.lru_cache(64)
def _path_chart(encoded: bytes, speed_unit: str) -> Markup:
    path = msgspec.json.decode(encoded, type=StoredPath)
    t, speed, other_speed, ahead, right = np.array(msgspec.structs.astuple(path), float)
    with _figure(3.9) as figure:
        figure.set_layout_engine(None)
        above = figure.add_axes((0.11, 1.8 / 3.9, _VIEW[0] / _WIDTH, _VIEW[1] / 3.9))
        known = np.isfinite(t + ahead + right)
        _draw_from_above(above, t[known], ahead[known], right[known])
        speeds = figure.add_axes((0.11, 0.46 / 3.9, _VIEW[0] / _WIDTH, 0.68 / 3.9))
        lines = ("This vehicle", speed, BLUE, "-"), ("The other", other_speed, RED, "--")
        for name, values, colour, style in lines:
            shown = values / SPEED_UNITS[speed_unit]
            marker = "o" if len(t) == 1 else ""
            speeds.plot(
                t, shown, style + marker, color=colour, linewidth=1.6, label=name, clip_on=False
            )
        speeds.axvline(0, color=MUTED, linewidth=0.8, linestyle=":")
        top = 1.05 * max(speeds.get_ylim()[1], 1)
        speeds.set(title=f"Speed, {speed_unit}", xlabel="Seconds from the warning", ylim=(0, top))
        speeds.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
        for axis, most in (above.xaxis, 7), (above.yaxis, 5), (speeds.xaxis, 7), (speeds.yaxis, 4):
            axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10]))
        return _svg(figure, "The other vehicle's path from above, and both speeds")


def _draw_from_above(panel: Axes, t: Floats, ahead: Floats, right: Floats) -> None:
    places = np.column_stack([right, ahead])
    distances = np.hypot(right, ahead)
    is_near = distances <= max(_FAR_M, 1.5 * distances.min(initial=np.inf))
    everything = np.vstack([places[is_near], _CAR])
    low, high = everything.min(axis=0), everything.max(axis=0)
    metres_per_inch = max(1.25 * ((high - low) / _VIEW).max(), _LEAST_VIEW_M / _VIEW[1])
    view = metres_per_inch * _VIEW  # one scale for both axes
    across, along = np.column_stack([low + high - view, low + high + view]) / 2
    panel.set(
        title="From above, metres ahead", xlabel="Metres to the right", xlim=across, ylim=along
    )
    panel.grid(color=LINE)
    panel.fill(*_CAR.T, color=BLUE)
    if not len(t):
        return
    panel.plot(right, ahead, color=RED, linewidth=1.6)
    panel.plot(*places[distances.argmin()], "o", color=RED, fillstyle="none", markersize=9)
    # The warning's moment comes first, so that its label is never the one left out.
    seconds = np.round(t)
    labelled: list[Floats] = []
    for second in sorted(set(seconds.tolist()), key=abs):
        row = np.abs(t - second).argmin()
        if any(np.hypot(*(places[row] - other)) < 0.4 * metres_per_inch for other in labelled):
            continue
        if (np.abs(places[row] - (low + high) / 2) > 0.46 * view).any():
            continue
        labelled.append(places[row])
        panel.plot(*places[row], "o", color=RED, markersize=4)
        # A label goes beside the path, on the side that has more room.
        step = places[min(row + 1, len(t) - 1)] - places[max(row - 1, 0)]
        side = 1 if right[row] <= sum(across) / 2 + view[0] / 4 else -1
        is_level = abs(step[0]) > 2 * abs(step[1])
        panel.annotate(
            f"{round(t[row], 1) + 0:g} s".replace("-", "−"),
            places[row],
            (0, 11) if is_level else (8 * side, -4 if step[0] * step[1] * side > 0 else 3),
            textcoords="offset points",
            ha="center" if is_level else "left" if side > 0 else "right",
            va="center",
        )


@functools.lru_cache(16)
def daily_chart(days: tuple[tuple[datetime.date, float, int], ...]) -> Markup:
    """Bars of flags and hours. Each item of `days` is a bar's first day, hours and flag count."""
    firsts, hours, flags = zip(*days, strict=True)
    shown = range(0, len(days), -(-len(days) // 4))
    date_format = "%a %d" if (firsts[-1] - firsts[0]).days < 14 else "%d %b"
    with _figure(2.3) as figure:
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
    with _figure(1.8) as figure:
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
