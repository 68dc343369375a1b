"""Finds a text table's separator, header and first row from its first lines."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from drivenorm.bsm import BOOLEAN_FIELDS
from drivenorm.errors import UserError
from drivenorm.formats.tables.columns import (
    SPMD_HEADER,
    TRAJECTORY_ADVICE,
    Column,
    what_header_lacks,
)

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 100
BSM_COLUMNS = (
    f"neither a header with DevID and EpochT nor SPMD's {len(SPMD_HEADER)} columns "
    "(the setting `columns` maps other names)"
)
_OTHER_TEXTS = {  # by how they begin
    r"([-\d.]+ +){17}(([-\d.]+ +){6})?[-\d.]+ *(\n|$)": (
        f"this seems to be an NGSIM file, {TRAJECTORY_ADVICE}"
    ),
    r"<.*<fcd-export": f"this seems to be SUMO's output, {TRAJECTORY_ADVICE}",
    r"(<.*)?<(kml|TrainingCenterDatabase)": "this is a KML or TCX track: export it as GPX",
    r"<": "this is XML or HTML, but neither a GPX track nor J2735",
    r"\$[A-Z]{5},": "this NMEA log has no RMC or GGA sentence: turn those on",
}
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


class NoBsmsError(UserError):
    """A file holds no BSMs. In a folder or an archive, such a file is skipped."""


Matcher = Callable[[Sequence[str]], dict[str, Column] | None]


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Sequence[str]
    columns: dict[str, Column]
    header: str  # the line itself; empty if there is none
    skipped_lines: int  # before the first row
    skipped_bytes: int

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def text_fields(self) -> list[str]:
        return [field for field, column in self.columns.items() if column.is_text]

    @property
    def verbatim_fields(self) -> set[str]:
        """Those whose cells are not parsed as numbers."""
        return {*self.text_fields, *BOOLEAN_FIELDS}


def find_layout(head: bytes, match: Matcher, needs: str = BSM_COLUMNS) -> Layout:
    lines = head.split(b"\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES]
    texts = [line.decode("utf-8-sig", "replace").strip("\r") for line in lines]

    def layout(separator: str, names: list[str], header: str, skipped: int) -> Layout | None:
        skipped_bytes = sum(len(line) + 1 for line in lines[:skipped])
        columns = match(names)
        return (
            Layout(separator, names, columns, header, skipped, skipped_bytes) if columns else None
        )

    for number, text in enumerate(texts):
        for separator in _SEPARATORS:
            cells = _cells(text, separator)
            if found := layout(separator, cells, text, number + 1):
                return found
            if _is_spmd_row(cells) and (found := layout(separator, SPMD_HEADER, "", number)):
                return found
    raise NoBsmsError(_why_not(texts, needs))


def _cells(text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([text.rstrip(separator)], delimiter=separator), [])
    except csv.Error:
        return []


def _is_spmd_row(cells: list[str]) -> bool:
    return len(cells) == len(SPMD_HEADER) and all(map(_NUMBER.fullmatch, cells[:4]))


def _why_not(texts: list[str], needs: str) -> str:
    first = next((text for text in texts if text.strip()), None)
    if first is None:
        return "the file is empty"
    if "\0" in first:
        return "this is neither J2735 nor UTF-8 text; from a spreadsheet, save it as 'CSV UTF-8'"
    if needs == BSM_COLUMNS and (advice := _what_it_seems(first, texts)):
        return advice
    return f"found {needs}; the file begins {first[:80]!r}"


def _what_it_seems(first: str, texts: list[str]) -> str | None:
    start = "\n".join(texts).lstrip()[:10_000]
    for pattern, advice in _OTHER_TEXTS.items():
        if re.match(pattern, start, re.DOTALL):
            return advice
    headers = (_cells(text, separator) for text in texts for separator in _SEPARATORS)
    if lack := next(filter(None, map(what_header_lacks, headers)), None):
        return lack
    if not set(start) & set(_SEPARATORS):
        return f"this text is no table, track or log of messages; it begins {first[:80]!r}"
    return None
