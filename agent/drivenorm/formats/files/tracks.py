"""Files of GPS fixes, in NMEA or GPX: picks the reader, and makes the fixes the host's rows."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from drivenorm.bsm import FIELDS, Batch, Categorical
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import gpx, nmea
from drivenorm.formats.files.nmea import Fix
from drivenorm.formats.ranges import screen_rows
from drivenorm.formats.tables.dialect import NoBsmsError
from drivenorm.formats.velocity import has_measured_speed
from drivenorm.kernels.structs import Floats

Reader = Callable[[Iterator[bytes], Faults, str], Iterator[Fix]]

_BATCH_ROWS = 50_000
_GPSD_REPORT = re.compile(rb'[^{\n]{0,64}\{"class":"(VERSION|DEVICES?|WATCH|TPV|SKY)"')


def is_from_gpsd(head: bytes) -> bool:
    """gpspipe saves gpsd's greeting, which is JSON, even before sentences of NMEA."""
    return _GPSD_REPORT.match(head) is not None


def reader_for(head: bytes) -> Reader | None:
    if gpx.recognises(head):
        return _read_gpx
    if nmea.recognises(head):
        return nmea.read
    return _refuse_reports if is_from_gpsd(head) else None


def to_batches(fixes: Iterator[Fix], host: str, faults: Faults, name: str) -> Iterator[Batch]:
    while some := list(itertools.islice(fixes, _BATCH_ROWS)):
        batch = Batch(_columns(some, FIELDS), Categorical.repeat(host, len(some)))
        batch.column("heading")[batch.column("heading") == 360] = 0
        yield screen_rows(batch, faults, lambda row: f"{name}:{some[row]['place']}")


def _columns(fixes: list[Fix], fields: Sequence[str]) -> Floats:
    return np.array([[fix.get(field, math.nan) for field in fields] for fix in fixes])


def _read_gpx(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Fix]:
    """Many programs write a speed that they took from two noisy fixes. That is left out."""
    fixes = gpx.read(blocks, faults, name)
    while some := list(itertools.islice(fixes, _BATCH_ROWS)):
        if not has_measured_speed(*_columns(some, ("t", "lat", "lon", "speed")).T):
            some = [fix | {"speed": math.nan, "heading": math.nan} for fix in some]
        yield from some


def _refuse_reports(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Fix]:
    raise NoBsmsError(
        "these are gpsd's JSON reports: save a drive with 'drivenorm record' or 'gpspipe -r'"
    )
