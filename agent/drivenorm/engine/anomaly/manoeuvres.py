"""Says what a flag's vehicle did, in a driver's words, from its trace."""

import math

import numpy as np

from drivenorm.engine.anomaly.channels import MOST_GRIP
from drivenorm.engine.anomaly.episodes import Episode
from drivenorm.events import Aftermath, Direction, Flag
from drivenorm.kernels.structs import Floats
from drivenorm.settings import SPEED_UNITS

_STANDING = 0.5  # m/s
_UNDER_WAY = 0.5  # m/s²; a manoeuvre lasts while it stays above this
_LAG = 3  # points by which a speed may follow its acceleration
_STOOD_S, _SILENT_S, _PULSE_S = 1.0, 3.0, 0.3
_AFTERMATHS: dict[Aftermath | None, str] = {
    "stood": ", after which the vehicle stood",
    "drove_on": ", after which the vehicle drove on",
    "silent": ", after which the unit fell silent",
    None: "",
}


def describe_manoeuvre(flag: Flag, episode: Episode, unit: str) -> str:
    offset, speed, ax = _columns(flag)
    speed[np.maximum.accumulate((abs(ax) > MOST_GRIP) & (offset > 0))] = np.nan  # after a blow
    worst = flag.reasons[0]
    at = at_speed(worst.speed, unit)
    if worst.kpi.startswith("ay"):
        return f"Sharp turn to the {'right' if worst.value > 0 else 'left'}{at}"
    if worst.kpi.startswith("jy"):
        return f"Swerve{at}"

    # A forward jerk alone may be the accelerator, or the brake being let go.
    signs = (np.sign(r.value) for r in flag.reasons if r.kpi in ("ax_pos", "ax_neg", "jx_neg"))
    sign = next(signs, np.sign(ax[_largest(abs(ax), offset)]))
    peak = _largest(sign * ax, offset)
    is_quiet = ~(sign * ax > _UNDER_WAY) | (speed < _STANDING)
    quiet = np.flatnonzero(is_quiet)
    first = max(quiet[quiet < peak], default=0)
    last = min(quiet[quiet > peak], default=len(ax) - 1)
    start, end = speed[first], sign * np.fmax.reduce(sign * speed[last : last + _LAG])
    name = "Hard acceleration" if sign > 0 else "Hard braking"
    if math.isnan(start):
        return name
    if math.isnan(end) or not (is_quiet[last] or flag.state == "cleared"):
        return f"{name} from {_number(start, unit)} {unit}"
    if sign * (end - start) < _STANDING:
        return f"Jolt{at}"
    if end < _STANDING:
        name, end = "Hard stop", 0.0
    change = f"from {_number(start, unit)} to {_number(end, unit)} {unit}"
    return f"{name} {change} in {offset[last] - offset[first]:.1f} s"


def describe_impact(flag: Flag, episode: Episode, unit: str) -> str:
    """Also fills in the fields that only an impact has."""
    x, y = float(episode.delta_vx), float(episode.delta_vy)
    flag.delta_v, flag.direction = round(math.hypot(x, y), 1), _direction(x, y)
    if flag.state == "cleared":
        flag.aftermath = _aftermath(flag, float(episode.heard_until))
    offset, speeds, _ = _columns(flag)
    speed = speeds[max(np.searchsorted(offset, -_PULSE_S, "right") - 1, 0)]
    return (
        f"Impact from the {flag.direction}{at_speed(None if math.isnan(speed) else speed, unit)}"
        f" that changed the velocity by {_number(flag.delta_v, unit)} {unit}"
        f"{_AFTERMATHS[flag.aftermath]}"
    )


def _direction(delta_vx: float, delta_vy: float) -> Direction:
    if abs(delta_vx) >= abs(delta_vy):
        return "front" if delta_vx < 0 else "rear"
    return "left" if delta_vy > 0 else "right"


def _aftermath(flag: Flag, heard_until: float) -> Aftermath | None:
    offset, speed, _ = _columns(flag)
    last_speeds = speed[offset >= offset[-1] - _STOOD_S]
    if offset[-1] >= _STOOD_S and (last_speeds < 2 * _STANDING).all():
        return "stood"
    if flag.t - heard_until >= _SILENT_S:
        return "silent"
    return None if math.isnan(speed[-1]) else "drove_on"


def _columns(flag: Flag) -> Floats:
    assert flag.trace
    return np.array([flag.trace.offset_s, flag.trace.speed, flag.trace.ax], float)


def _largest(values: Floats, offset: Floats) -> int:
    """Where the episode's largest value stands, counting from just before it was raised."""
    is_within = (offset >= min(-0.5, offset[-1])) & ~np.isnan(values)
    return int(np.argmax(np.where(is_within, values, -np.inf)))


def at_speed(speed: float | None, unit: str) -> str:
    return "" if speed is None else f" at {_number(speed, unit)} {unit}"


def _number(speed: float, unit: str) -> str:
    return f"{speed / SPEED_UNITS[unit]:.0f}"
