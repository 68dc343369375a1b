"""Reads tables of BSMs, as text or Parquet, into batches."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from drivenorm.bsm import BOOLEAN_FIELDS, FIELDS, LABELS, MOTION_FIELDS, Batch, Categorical
from drivenorm.errors import UserError
from drivenorm.formats.containers import Member
from drivenorm.formats.faults import Faults
from drivenorm.formats.ranges import screen_rows
from drivenorm.formats.tables import parquet
from drivenorm.formats.tables.cells import (
    Ambiguous,
    is_filled,
    parse_booleans,
    parse_names,
    parse_numbers,
    parse_times,
    spread_whole_seconds,
    unix_seconds,
    with_dates,
)
from drivenorm.formats.tables.columns import TEXT_FIELDS, Column, match_recording, what_header_lacks
from drivenorm.formats.tables.delimited import open_text_table, parse_table
from drivenorm.formats.tables.dialect import BSM_COLUMNS, NoBsmsError
from drivenorm.formats.tables.local_time import LATER, clocks_going_back, settle_repeated_hour
from drivenorm.formats.tables.unit_check import check_units, hint_on_sizes
from drivenorm.formats.units import Unit
from drivenorm.formats.velocity import with_velocities
from drivenorm.names import NEIGHBOUR
from drivenorm.settings import Reading

_SAMPLE_ROWS, _SAMPLE_BYTES = 20_000, 2 * 2**20  # how much `check_units` looks at
_TIMES = ("t", "end")
_ESSENTIAL = ("t", "speed", "ax", "ay")


def read_table(
    member: Member,
    head: bytes,
    blocks: Iterator[bytes],
    reading: Reading,
    fields: Collection[str],
    faults: Faults,
) -> Iterator[Batch]:
    """`head` is the start of the file and the first of `blocks`, even if the span starts later."""
    motion_only, name = set(fields) <= set(MOTION_FIELDS), member.name
    every = {*FIELDS, *TEXT_FIELDS}
    wanted = {*fields, *TEXT_FIELDS} - ({"id"} if motion_only else set())
    match = functools.partial(match_recording, reading=reading)
    with contextlib.ExitStack() as stack:
        if head.startswith(parquet.MAGIC):
            table = stack.enter_context(parquet.open_parquet(member, blocks))
            if not (columns := match(header := table.collect_schema().names())):
                raise NoBsmsError(what_header_lacks(header) or f"found {BSM_COLUMNS}")
            sample = parquet.parse_parquet(table.head(_SAMPLE_ROWS), columns, every)
            frames = parquet.parse_parquet(table, columns, wanted)
        else:
            layout, lines = open_text_table(blocks, match)
            columns, start = layout.columns, next(lines)
            sample = parse_table(
                iter([start[: start.rfind(b"\n", 0, _SAMPLE_BYTES) + 1]]),
                layout,
                every,
                Faults(),
                name,
            )
            if member.span[0]:
                layout, name = (
                    replace(layout, skipped_lines=0),
                    f"{name} from byte {member.span[0]}",
                )
            else:
                lines = itertools.chain([start], lines)
            frames = parse_table(lines, layout, wanted, faults, name, numbered=True)
        if "sender" not in columns:
            host = pl.lit(reading.host_name).alias("sender")
            sample, frames = ((f.with_columns(host) for f in each) for each in (sample, frames))
            columns = {**columns, "sender": Column(-1, Unit(), is_text=True)}
        for frame in sample:
            check_units(checked := clean(frame, columns, reading, Faults(), name), columns)
            if not member.span[0] and (hint := hint_on_sizes(checked)):
                faults.add("sizes_out_of_range", f"{name} ({hint})")
        cleaned = (clean(frame, columns, reading, faults, name, in_order=True) for frame in frames)
        batches = (
            _to_batch(frame, MOTION_FIELDS if motion_only else FIELDS, faults, name)
            for frame in spread_whole_seconds(settle_repeated_hour(cleaned))
            if frame.height
        )
        yield from with_velocities(batches) if _has_only_positions(columns) else batches


def _has_only_positions(columns: Collection[str]) -> bool:
    return "speed" not in columns and "lat" in columns and "lon" in columns


def can_be_cut(head: bytes, reading: Reading) -> bool:
    """Whether the file is a text table that can be read in separate pieces.

    One in whole seconds or local time, or with no speed, cannot: a row depends on those around it.
    """
    if head.startswith(parquet.MAGIC) or not head.endswith(b"\n"):
        return False
    try:
        layout, lines = open_text_table([head], functools.partial(match_recording, reading=reading))
    except NoBsmsError:
        return False
    if _has_only_positions(layout.columns):
        return False
    frames = parse_table(lines, layout, ("t", "date", "sender"), Faults(), "")
    if (frame := next(frames))["t"].dtype == pl.String and reading.time_zone.key != "UTC":
        return False
    times = clean(frame, layout.columns, reading, Faults(), "")["t"]
    return bool((times != times.floor()).any())


def clean(
    frame: pl.DataFrame,
    columns: Mapping[str, Column],
    reading: Reading,
    faults: Faults,
    name: str,
    *,
    in_order: bool = False,
) -> pl.DataFrame:
    """Convert to native units, and drop rows with no vehicle, no time or unreadable motion.

    A local time that occurs twice is unreadable, unless the rows are `in_order`.
    """

    def count(reason: str, rows: pl.Series) -> None:
        faults.add_all(reason, frame["line"].filter(rows).to_list(), lambda line: f"{name}:{line}")

    def refuse(reason: str, rows: pl.Series) -> pl.DataFrame:
        count(reason, rows)
        return frame.filter(~rows) if rows.any() else frame

    if "t" in columns and columns["t"].is_utc:
        reading = reading.model_copy(update={"time_zone": ZoneInfo("Etc/UTC")})
    if "date" in frame and "t" in frame:
        frame = frame.with_columns(with_dates(frame["t"], frame["date"])).drop("date")
    for field in [name for name in frame.columns if name != "line" and not columns[name].is_text]:
        saved = frame[field]
        if (numbers := _numbers(saved, columns[field].unit, reading)) is not saved:
            frame = frame.with_columns(numbers)
            if in_order and field == "t" and saved.dtype in (pl.String, pl.Datetime):
                frame = _with_repeated_hour(frame, saved, columns[field].unit, reading)
        if saved.dtype == pl.String or field in BOOLEAN_FIELDS:
            unreadable = is_filled(saved.cast(pl.String)) & frame[field].is_null()
            if field in _ESSENTIAL:
                frame = refuse(f"{field}_unreadable", unreadable)
            else:  # keep the row: `scan` may skip this column, yet must agree with `replay`
                count(f"{field}_unreadable", unreadable)
    if "t" in frame and frame["t"].has_nulls():
        frame = refuse("no_time", frame["t"].is_null())
    senders = frame.get_column("sender", default=pl.Series(dtype=pl.String))
    if senders.has_nulls() or str(senders.min()) < "!":  # a blank sorts before any name
        frame = refuse("no_vehicle", senders.cast(pl.String).fill_null("").str.strip_chars() == "")
    return frame


def _with_repeated_hour(
    frame: pl.DataFrame, saved: pl.Series, unit: Unit, reading: Reading
) -> pl.DataFrame:
    """Add both readings of a local time that occurs twice, or ask for the zone that has one."""
    if reading.time_zone.key == "UTC":
        elsewhere = reading.model_copy(update={"time_zone": ZoneInfo("Etc/GMT+1")})
        for row in clocks_going_back(frame):
            if _numbers(saved[row : row + 1], unit, elsewhere)[0] != frame["t"][row]:  # no offset
                raise UserError(
                    f"at line {frame['line'][row]} the time goes back an hour, as daylight saving "
                    "ends: name the zone, as in --set time_zone=America/Detroit"
                )
    elif frame["t"].null_count() > saved.null_count():
        first, second = (_numbers(saved, unit, reading, way) for way in ("earliest", "latest"))
        if (twice := first != second).any():
            return frame.with_columns(first, pl.when(twice).then(second).alias(LATER))
    return frame


def _numbers(
    saved: pl.Series, unit: Unit, reading: Reading, ambiguous: Ambiguous = "null"
) -> pl.Series:
    if saved.name in BOOLEAN_FIELDS:
        return parse_booleans(saved)
    if saved.dtype == pl.Float64:
        return _convert(saved, unit)
    if saved.dtype == pl.Datetime:
        return unix_seconds(saved, reading, ambiguous)
    if saved.dtype == pl.Duration:
        return _convert(saved.dt.total_microseconds(), Unit(1e6))
    if saved.dtype != pl.String:
        return _convert(saved.cast(pl.Float64, strict=False), unit)
    numbers = _convert(parse_numbers(saved), unit)
    if saved.name in _TIMES and numbers.null_count() > saved.null_count():
        return numbers.fill_null(parse_times(saved.str.strip_chars(), reading, ambiguous))
    return numbers


def _convert(numbers: pl.Series, unit: Unit) -> pl.Series:
    if (unit.per_unit, unit.zero) == (1, 0):
        return numbers
    # numpy divides; polars would multiply by the inverse, and round differently.
    return pl.Series(numbers.name, numbers.to_numpy() / unit.per_unit + unit.zero, nan_to_null=True)


def _to_batch(frame: pl.DataFrame, fields: Sequence[str], faults: Faults, name: str) -> Batch:
    values = np.empty((frame.height, len(fields)))
    for place, field in enumerate(fields):
        values[:, place] = frame[field].to_numpy() if field in frame else np.nan
    if "transmitter" in frame and not frame["transmitter"].equals(frame["sender"]):
        transmitter, sender = parse_names(frame["transmitter"]), parse_names(frame["sender"])
        overheard = (transmitter != "") & (transmitter != sender)
        frame = frame.with_columns(
            sender=pl.when(overheard).then(pl.lit(NEIGHBOUR)).otherwise(sender)
        )
    batch = Batch(values, **{label: _labels(frame[label]) for label in LABELS if label in frame})
    return screen_rows(batch, faults, lambda row: f"{name}:{frame['line'][row]}")


def _labels(cells: pl.Series) -> Categorical:
    runs = cells.rle().struct.unnest()
    spellings = runs["value"].unique(maintain_order=True)
    by_run = Categorical.of(parse_names(spellings).to_list()).unique()
    if len(spellings) < len(runs):
        by_run = by_run[runs["value"].replace_strict(spellings, range(len(spellings))).to_numpy()]
    return Categorical(np.repeat(by_run.codes, runs["len"].to_numpy()), by_run.names)
