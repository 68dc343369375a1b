"""Reads a GPS receiver's NMEA log or a GPX track as the host's rows."""

import contextlib
import datetime as dt
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import gpxpy
import gpxpy.gpx
import numpy as np
import pynmea2

from drivenorm.bsm import FIELDS, Batch, Categorical
from drivenorm.clock import DAY_S
from drivenorm.errors import UserError
from drivenorm.formats.faults import Faults
from drivenorm.formats.ranges import screen_rows
from drivenorm.formats.tables.delimited import blocks_of_lines
from drivenorm.formats.tables.dialect import NoBsmsError
from drivenorm.formats.units import ITS_EPOCH

MAX_GPX = 32 * 2**20  # gpxpy holds the whole document, at some 20 times its size
_HEAD_BYTES, _BATCH_ROWS = 16_384, 50_000
_KNOT = 1852 / 3600
_GPX = re.compile(rb"(\xef\xbb\xbf)?\s*+(<[?!][^<]*+)*+<gpx\s")
# Loggers put their own text before and after a sentence.
_SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](RMC|GGA),[ -#%-)+-~]{10,160}\*[0-9A-Fa-f]{2}")


class Fix(NamedTuple):
    place: int  # the line, or the point's number
    t: float
    lat: float
    lon: float
    elev: float | None = None
    speed: float | None = None
    heading: float | None = None


Reader = Callable[[Iterator[bytes], Faults, str], Iterator[Fix]]


def reader_for(head: bytes) -> Reader | None:
    head = head[:_HEAD_BYTES]
    if _GPX.match(head):
        return read_gpx
    return read_nmea if _SENTENCE.search(head) else None


def to_batches(fixes: Iterator[Fix], host: str, faults: Faults, name: str) -> Iterator[Batch]:
    while some := list(itertools.islice(fixes, _BATCH_ROWS)):
        values = np.full((len(some), len(FIELDS)), np.nan)
        values[:, list(map(FIELDS.index, Fix._fields[1:]))] = np.array(some, float)[:, 1:]
        batch = Batch(values, Categorical.repeat(host, len(some)))
        batch.column("heading")[batch.column("heading") == 360] = 0
        yield screen_rows(batch, faults, lambda row: f"{name}:{some[row].place}")


def read_gpx(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Fix]:
    content = bytearray()
    for block in blocks:
        content += block
        if len(content) > MAX_GPX:
            raise UserError(f"a GPX file may have {MAX_GPX >> 20} MB: split the track")
    if b"<!ENTITY" in content:
        raise UserError("this GPX file declares entities, which no track needs")
    try:
        # Only names can be in another encoding, and they are not read.
        document = gpxpy.parse(content.decode("utf-8-sig", "replace").lstrip())
    except (gpxpy.gpx.GPXException, ValueError, RecursionError) as error:
        raise UserError(f"this GPX file is damaged or cut short: {str(error)[:200]}") from None
    points = [point for track in document.tracks for point in track.walk(only_points=True)]
    if not any(point.time for point in points):
        raise NoBsmsError(
            "this GPX file has no track with times, as in a planned route: export a recorded drive"
        )
    for number, point in enumerate(points, 1):
        if point.time is None:
            faults.add("no_time", f"{name}:{number}")
        elif point.type_of_gpx_fix != "none":
            # Its speed is not used: many programs write one that they took from two noisy fixes.
            t = _unix_seconds(point.time)
            yield Fix(number, t, point.latitude, point.longitude, point.elevation)


def _unix_seconds(moment: dt.datetime) -> float:
    try:
        return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
    except (ValueError, OverflowError):  # an offset of a day or more
        return math.nan


def read_nmea(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Fix]:
    """One fix from the RMC and GGA sentences that share a time. Only RMC has the date."""
    readings = _readings(blocks_of_lines(blocks), faults, name)
    first = list(itertools.islice(readings, 100))
    last_t = next((r["day"] + r["t"] for r in first if "day" in r), ITS_EPOCH + DAY_S / 2)
    for clock, group in itertools.groupby(itertools.chain(first, readings), lambda r: r["t"]):
        fix = {key: value for reading in group for key, value in reading.items()}
        nearest_day = round((last_t - clock) / DAY_S) * DAY_S
        last_t = fix["t"] = fix.pop("day", nearest_day) + clock
        yield Fix(**fix)


def _readings(blocks: Iterable[bytes], faults: Faults, name: str) -> Iterator[dict[str, Any]]:
    lines = itertools.chain.from_iterable(map(bytes.splitlines, blocks))
    for number, line in enumerate(lines, 1):
        if b"RMC," not in line and b"GGA," not in line:
            continue
        reason = "malformed"
        for found in _SENTENCE.finditer(line):
            with contextlib.suppress(ValueError, TypeError, AttributeError, OverflowError):
                sentence = pynmea2.parse(found[0].decode(), check=True)
                if sentence.is_valid and sentence.lat and sentence.lon:
                    yield {"place": number, **_reading(sentence)}
                    reason = ""
                else:
                    reason = "no_fix"
        if reason:
            faults.add(reason, f"{name}:{number}")


def _reading(sentence: Any) -> dict[str, Any]:
    """`t` counts from midnight. pynmea2 leaves a field as text if it cannot convert it."""
    clock = dt.datetime.combine(dt.date(1970, 1, 1), sentence.timestamp)
    reading = {"t": _unix_seconds(clock), "lat": sentence.latitude, "lon": sentence.longitude}
    if sentence.sentence_type == "GGA":
        return reading | {"elev": _number(sentence.altitude)}
    if sentence.datestamp:
        reading["day"] = _unix_seconds(dt.datetime.combine(sentence.datestamp, dt.time()))
    speed, heading = _number(sentence.spd_over_grnd) * _KNOT, _number(sentence.true_course)
    return reading | {"speed": speed, "heading": heading}


def _number(field: Any) -> float:
    return math.nan if field in (None, "") else float(field)
