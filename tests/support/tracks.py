"""A simulated drive north, as GPS receivers and phones record it."""

import datetime as dt

import numpy as np
import pynmea2

from drivenorm.physics import METRES_PER_DEGREE

START = dt.datetime(2026, 3, 1, 23, 59, tzinfo=dt.UTC).timestamp()  # it passes midnight
STOP_AT = 70


def drive(rate=1, braking=7.0, noise=0.0):
    """Rows of t, lat, lon and speed: 25 m/s, then a stop."""
    t = np.arange(100 * rate) / rate
    slowing = np.clip(t - STOP_AT, 0, 25 / braking)
    north = 25 * (np.minimum(t, STOP_AT) + slowing) - braking * slowing**2 / 2
    errors = np.random.default_rng(1).normal(0, noise, (2, len(t)))
    lat, lon = (north + errors[0]) / METRES_PER_DEGREE, errors[1] / METRES_PER_DEGREE
    return np.column_stack([START + t, 42.1 + lat, -83.5 + lon, 25 - braking * slowing]).tolist()


def _utc(t):
    return dt.datetime.fromtimestamp(t, dt.UTC)


def as_table(rows):
    return "time,lat,lon\n" + "".join(f"{_utc(t)},{lat},{lon}\n" for t, lat, lon, _ in rows)


def as_gpx(rows):
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>{_utc(t).isoformat()}</time></trkpt>\n'
        for t, lat, lon, _ in rows
    )
    return (
        '<?xml version="1.0"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
        f"<trk><trkseg>\n{points}</trkseg></trk></gpx>\n"
    )


def as_nmea(rows, kinds=("GGA", "RMC")):
    lines = []
    for t, lat, lon, speed in rows:
        clock, date = f"{_utc(t):%H%M%S.%f}"[:9], f"{_utc(t):%d%m%y}"
        place = (f"42{(lat - 42) * 60:08.5f}", "N", f"083{(-lon - 83) * 60:08.5f}", "W")
        fields = {
            "GGA": (clock, *place, "1", "09", "0.9", "250.0", "M", "-34.0", "M", "", ""),
            "RMC": (clock, "A", *place, f"{abs(speed) * 3600 / 1852:.3f}", "0.0", date, "", ""),
        }
        lines += [f"{getattr(pynmea2, kind)('GP', kind, fields[kind])}\r\n" for kind in kinds]
    return "".join(lines)
