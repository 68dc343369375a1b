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
TEXT_FIELDS = (*LABELS, "transmitter")

# The column names of each field, best first: the paper's, SPMD's, and the native BSM's.
_NAMES = {
    "sender": ("devid", "rxdevice", "sender", "vehicle"),
    "transmitter": ("txdevice",),
    "id": ("txrandom", "id"),
    "driver": ("driver",),
    **{name: spec.columns for name, spec in FIELD_SPECS.items()},
}
_WITH_UNIT = re.compile(r"(.*?)\s*[(\[](.*)[)\]]\s*")


@dataclass(frozen=True)
class Column:
    index: int
    unit: Unit
    is_text: bool  # otherwise it is parsed as numbers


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
        if keys.count(key) > 1:
            raise UserError(f"two columns are named {name!r}")
        columns[field] = Column(keys.index(key), _unit(field, name, reading), field in texts)
    return columns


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
