"""Reads the fixes in a GPS receiver's NMEA 0183 log."""

import datetime as dt
import itertools
import re
from collections.abc import Iterator
from typing import Any

import pynmea2

from drivenorm.clock import DAY_S
from drivenorm.formats.faults import Faults
from drivenorm.formats.tables.delimited import blocks_of_lines
from drivenorm.formats.units import ITS_EPOCH

_KNOT = 1852 / 3600
_HEAD_BYTES = 2**20  # a phone's raw measurements may come before its first fix
_LATEST_DATE = 100_000  # sentences that are held while waiting for the first date
# Loggers put their own text before and after a sentence. `$P` starts a vendor's own.
_START = rb"\$[A-OQ-Z][A-Z](?:RMC|GGA|GNS|GLL|VTG|ZDA),"
_FIELDS = rb"[ -#%-)+-~]{6,160}+"
_CHECKED = re.compile(_START + _FIELDS + rb"\*[0-9A-Fa-f]{2}")
_UNCHECKED = re.compile(_START + _FIELDS + rb"(?![^\r\n])")
_ANY = re.compile(_START)
_EPOCH_DAY = dt.date(1970, 1, 1)

Fix = dict[str, float]  # by the names of a BSM's fields, and `place` for the line


def recognises(head: bytes) -> bool:
    return any(form.search(head, 0, _HEAD_BYTES) for form in (_CHECKED, _UNCHECKED))


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Fix]:
    """One fix from the sentences that share a time of day. Only RMC and ZDA have the date."""
    parts, ahead = itertools.tee(_parts(blocks, faults, name))
    dated = (part for part in itertools.islice(ahead, _LATEST_DATE) if "day" in part)
    last_t = next((part["day"] + part["t"] for part in dated), ITS_EPOCH + DAY_S / 2)
    del ahead, dated  # or `tee` would keep every part for them
    for clock, group in itertools.groupby(parts, lambda part: part["t"]):
        fix: Fix = {}
        for part in group:
            fix = part | fix
        nearest_day = round((last_t - clock) / DAY_S) * DAY_S
        last_t = fix["t"] = fix.pop("day", nearest_day) + clock
        if "lat" in fix:
            yield fix


def _parts(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Fix]:
    """What each sentence says. `t` counts from midnight."""
    head = next(blocks, b"")
    form = _CHECKED if _CHECKED.search(head, 0, _HEAD_BYTES) else _UNCHECKED
    whole_lines = blocks_of_lines(itertools.chain([head], blocks))
    clock = None
    for number, line in enumerate(
        itertools.chain.from_iterable(map(bytes.splitlines, whole_lines))
    ):
        for start in _ANY.finditer(line):
            found = form.match(line, start.start())
            try:
                part = _part(pynmea2.parse(found[0].decode() if found else ""))
            except (ValueError, TypeError, AttributeError, OverflowError):
                faults.add("malformed", f"{name}:{number + 1}")
                continue
            if part is None:
                faults.add("no_fix", f"{name}:{number + 1}")
            elif (clock := part.get("t", clock)) is not None:  # VTG has no time of its own
                yield part | {"t": clock, "place": number + 1}


def _part(sentence: Any) -> Fix | None:
    """None if the receiver has no fix. pynmea2 leaves a field as text if it cannot convert it."""
    kind = sentence.sentence_type
    if kind == "VTG":
        return _motion(sentence.spd_over_grnd_kts, sentence.true_track)
    if kind == "ZDA":
        return _time(sentence) if sentence.year else {}
    if not (sentence.lat and sentence.lon and _has_fix(sentence)):
        return None
    part = _time(sentence) | {"lat": sentence.latitude, "lon": sentence.longitude}
    if kind == "RMC":
        return part | _motion(sentence.spd_over_grnd, sentence.true_course)
    return part if kind == "GLL" else part | _known(elev=sentence.altitude)


def _has_fix(sentence: Any) -> bool:
    """pynmea2's `is_valid` would reject the navigational status V, which u-blox always sends."""
    if sentence.sentence_type == "GGA":
        return bool(sentence.gps_qual)
    if sentence.sentence_type == "GNS":
        return bool(sentence.mode_indicator.strip("N"))
    return bool(sentence.status == "A")


def _time(sentence: Any) -> Fix:
    time = {"t": dt.datetime.combine(_EPOCH_DAY, sentence.timestamp).timestamp()}
    date = getattr(sentence, "datestamp", None)
    return time | {"day": (date - _EPOCH_DAY).days * DAY_S} if date else time


def _motion(knots: Any, course: Any) -> Fix:
    return _known(speed=knots and float(knots) * _KNOT, heading=course)


def _known(**fields: Any) -> Fix:
    return {name: float(value) for name, value in fields.items() if value not in (None, "")}
