"""Reads the fixes in a GPX track.

gpxpy refuses a whole document for one fault, and loggers leave many, such as a missing end or an
undeclared prefix. So it is given only the track's points, some at a time.
"""

import datetime as dt
import itertools
import math
import re
from collections.abc import Iterator

import gpxpy
import gpxpy.gpx

from drivenorm.errors import UserError
from drivenorm.formats.faults import Faults
from drivenorm.formats.files.nmea import Fix
from drivenorm.formats.tables.dialect import NoBsmsError

MAX_BYTES = 128 * 2**20
_HEAD_BYTES, _POINTS_AT_ONCE = 16_384, 200
_MOST_DAMAGE = 1000  # damaged points, beyond one for each that is sound
_ROOT = re.compile(rb"<(?:\w++:)?gpx[\s>]")
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_POINT = re.compile(rb"<(?:\w++:)?trkpt(\s[^<>]*+>)(.*?)(?=</?(?:\w++:)?trkpt[\s>]|\Z)", re.DOTALL)
_POSITION = re.compile(rb"""\s(?:lat|lon)\s*+=\s*+["'][^"']*+["']""")
# GPX 1.0 has the speed and course in the point, and 1.1 somewhere in its extensions.
_VALUE = re.compile(
    rb"<(?:\w++:)?(ele|time|(?:speed|course)(?=>\s*+[\d.]++\s*+<)|fix(?=>none))>([^<]*+)<"
)


def recognises(head: bytes) -> bool:
    is_xml = head[:_HEAD_BYTES].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    return is_xml and _ROOT.search(head, 0, _HEAD_BYTES) is not None


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Fix]:
    content = bytearray()
    for block in blocks:
        content += block
        if len(content) > MAX_BYTES:
            raise UserError(f"a GPX file may have {MAX_BYTES >> 20} MB: split the track")
    is_timed = False
    for number, point in enumerate(_points(_COMMENT.sub(b"", content)), 1):
        if isinstance(point, str):
            faults.add("malformed", f"{name}:{number} ({point[:100]})")
            if 2 * faults.counts["malformed"] > number + _MOST_DAMAGE:
                raise UserError(f"most points of this GPX file are damaged: {faults.examples[0]}")
        elif point.time is None:
            faults.add("no_time", f"{name}:{number}")
        elif point.type_of_gpx_fix == "none":
            faults.add("no_fix", f"{name}:{number}")
        else:
            is_timed = True
            yield _fix(point, point.time) | {"place": number}
    if not is_timed and faults.counts.keys() <= {"no_time"}:
        raise NoBsmsError(
            "this GPX file has no track with times, as in a planned route: export a recorded drive"
        )


def _points(document: bytes) -> Iterator[gpxpy.gpx.GPXTrackPoint | str]:
    """Each point, or what is wrong with it."""
    texts = (_plain(*found.groups()) for found in _POINT.finditer(document))
    while some := list(itertools.islice(texts, _POINTS_AT_ONCE)):
        yield from _parse(some)


def _plain(attributes: bytes, children: bytes) -> bytes:
    """A point in GPX 1.0, with only what is read of it."""
    values = (b"<%b>%b</%b>" % (tag, text.strip(), tag) for tag, text in _VALUE.findall(children))
    return b"<trkpt%b>%b</trkpt>" % (b"".join(_POSITION.findall(attributes)), b"".join(values))


def _parse(points: list[bytes]) -> Iterator[gpxpy.gpx.GPXTrackPoint | str]:
    text = b'<gpx version="1.0"><trk><trkseg>%b</trkseg></trk></gpx>' % b"".join(points)
    try:
        # gpxpy's search for namespaces takes quadratic time on text that repeats their keyword.
        yield from gpxpy.parse(text.replace(b"xmlns", b"")).walk(only_points=True)
    except (gpxpy.gpx.GPXException, ValueError) as error:
        if len(points) == 1:
            yield str(error)
        else:
            for point in points:
                yield from _parse([point])


def _fix(point: gpxpy.gpx.GPXTrackPoint, time: dt.datetime) -> Fix:
    try:
        t = time.replace(tzinfo=time.tzinfo or dt.UTC).timestamp()
    except (ValueError, OverflowError):  # an offset of a day or more
        t = math.nan
    stated = {"elev": point.elevation, "speed": point.speed, "heading": point.course}
    fix = {"t": t, "lat": point.latitude, "lon": point.longitude}
    return fix | {field: value for field, value in stated.items() if value is not None}
