"""Which column of a table holds which field."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from drivenorm.bsm import FIELD_SPECS, LABELS
from drivenorm.errors import UserError
from drivenorm.formats.units import ITS_EPOCH, PER_UNIT, Unit, unit_named
from drivenorm.settings import Reading

SPMD_HEADER = (  # noqa: SIM905 - nineteen lines would be harder to read
    "RxDevice FileId TxDevice Gentime TxRandom MsgCount DSecond Latitude Longitude Elevation "
    "Speed Heading Ax Ay Az Yawrate PathCount RadiusOfCurve Confidence"
).split()
TEXT_FIELDS = (*LABELS, "transmitter", "date")

# The column names of each field, best first: the paper's, SPMD's, and the native BSM's.
_NAMES = {
    "sender": ("devid", "rxdevice", "sender", "vehicle"),
    "transmitter": ("txdevice",),
    "id": ("txrandom", "id"),
    "driver": ("driver",),
    "date": ("date", "utcdate"),  # for a `t` that is only the time of day
    **{name: spec.columns for name, spec in FIELD_SPECS.items()},
    "lon": (*FIELD_SPECS["lon"].columns, "lng"),
}
# GPS loggers' names are too common to be trusted in a table that has the usual ones.
_TRACK_NAMES = _NAMES | {
    "t": (*_NAMES["t"], "time", "timestamp", "datetime", "utctime"),
}
_SENDER_LIKE = re.compile(
    r"(veh|vehicle|car|bus|truck|taxi|device|unit|obu|temp|temporary)(id|name|no|number)?|vin|plate"
)
_TRAJECTORIES = {
    "an NGSIM file": {"vehicleid", "localy"},
    "a highD file": {"frame", "xvelocity"},
    "SUMO's output": {"timesteptime", "vehicleid"},
}
TRAJECTORY_ADVICE = "which holds no BSMs: 'drivenorm study' reads it (see docs/encounters.md)"
_WITH_UNIT = re.compile(r"(.*?)\s*[(\[](.*)[)\]]\s*")


@dataclass(frozen=True)
class Column:
    index: int
    unit: Unit
    is_text: bool  # otherwise it is parsed as numbers
    is_utc: bool = False  # by its name, whatever the setting `time_zone`


def match_columns(
    header: Sequence[str],
    reading: Reading,
    known: Mapping[str, Sequence[str]] = _NAMES,
    required: Collection[str] = ("sender", "t"),
    texts: Collection[str] = TEXT_FIELDS,
) -> dict[str, Column] | None:
    """The fields that a header names, or None if it lacks one that is required."""
    keys = list(map(_key, header))
    mapped = {field: [_key(name)] for field, name in reading.columns.items()}
    found = {
        field: present[0]
        for field, names in known.items()
        if (present := [key for key in (*mapped.get(field, ()), *map(_key, names)) if key in keys])
    }
    if not found.keys() >= set(required):
        return None
    for field, name in reading.columns.items():
        if field not in found:
            raise UserError(f"there is no column {name!r}, which the setting `columns` names")
    # A column that the user has mapped to one field must not also match another field by name.
    taken = {key for (key,) in mapped.values()}
    found = {
        field: key for field, key in found.items() if key not in taken or mapped.get(field) == [key]
    }
    columns = {}
    for field, key in found.items():
        name = header[keys.index(key)]
        if keys.count(key) == 1:
            unit, is_utc = _unit(field, name, reading), "utc" in name.casefold()
            columns[field] = Column(keys.index(key), unit, field in texts, is_utc)
        elif field != "date":  # which few tables need
            raise UserError(f"two columns are named {name!r}")
    return columns


def match_recording(header: Sequence[str], reading: Reading) -> dict[str, Column] | None:
    """A table of BSMs. One with no name column is one vehicle's, and must show how that moved."""
    if columns := match_columns(header, reading):
        return columns
    columns = match_columns(header, reading, _TRACK_NAMES, required=("t",))
    if not columns or not ({"speed", "ax"} & columns.keys() or {"lat", "lon"} <= columns.keys()):
        return None
    if "sender" not in columns and (name := _likely_sender(header)):
        raise UserError(
            f"no column names the vehicle, unless {name!r} does: if so, pass "
            f"--set 'columns={{sender: {name}}}', and otherwise remove that column"
        )
    return columns


def _likely_sender(header: Sequence[str]) -> str | None:
    return next((name for name in header if _SENDER_LIKE.fullmatch(_key(name))), None)


def what_header_lacks(header: Sequence[str]) -> str | None:
    """Advice for a header that is not a recording's, if it shows what the file is."""
    keys = set(map(_key, header))
    for kind, marks in _TRAJECTORIES.items():
        if marks <= keys:
            return f"this seems to be {kind}, {TRAJECTORY_ADVICE}"
    fields = {field for field, names in _TRACK_NAMES.items() if keys & set(map(_key, names))}
    has_motion = len(fields & {"speed", "heading", "ax", "ay", "yaw", "lat", "lon"})
    if "t" not in fields and has_motion + ("sender" in fields) >= 2:
        times = [name for name in header if re.search("time|date|utc|sec", name, re.IGNORECASE)]
        return (
            f"this table has no known column of times{f' (it has {times[:4]})' * bool(times)}: "
            "name it, as in --set 'columns={t: NAME}'"
        )
    if "t" in fields and len(header) > 1:
        return (
            "this table has times, but no known column of speed or position: "
            "name them, as in --set 'columns={speed: NAME, lat: NAME, lon: NAME}'"
        )
    return None


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]", "", _WITH_UNIT.sub(r"\1", name)).casefold()


def _unit(field: str, name: str, reading: Reading) -> Unit:
    """From the settings, or else from a header such as "Speed (mph)"."""
    is_gentime = _key(name) == "gentime"
    in_header = _WITH_UNIT.fullmatch(name)
    stated = reading.units.get(field) or (in_header[2] if in_header and field in PER_UNIT else None)
    if stated:
        return unit_named(stated, field, ITS_EPOCH * is_gentime)
    return Unit(1e6, ITS_EPOCH) if is_gentime else Unit()
