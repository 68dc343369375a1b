"""Turns the data frames of a table, as they were saved, into batches, and back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from drivenorm.bsm import FIELDS, LABELS, MOTION_FIELDS, Batch, Labels
from drivenorm.formats.cells import is_filled, parse_names, parse_numbers
from drivenorm.formats.columns import TEXT_FIELDS, Column, Unit
from drivenorm.formats.faults import Faults
from drivenorm.formats.ranges import screen
from drivenorm.formats.times import parse_times, spread_whole_seconds
from drivenorm.settings import NEIGHBOUR

_TIMES = ("t", "end")


def to_batches(
    frames: Iterable[pl.DataFrame],
    columns: Mapping[str, Column],
    fields: Sequence[str],
    faults: Faults,
    name: str,
) -> Iterator[Batch]:
    """A value out of range is counted and made unavailable; the rest of its row still serves."""
    cleaned = (clean(frame, columns, faults, name) for frame in frames)
    for frame in spread_whole_seconds(cleaned):
        if frame.height:
            yield _to_batch(frame, fields, faults, name)


def to_frame(batch: Batch) -> pl.DataFrame:
    """The rows as native BSMs, with their sender, and their driver if they have one."""
    texts = {
        label: pl.Series(column.names, dtype=pl.String).replace("", None).gather(column.codes)
        for label, column in ({"id": Labels.repeat("", len(batch))} | batch.labels()).items()
    }
    numbers = {field: batch.column(field) for field in FIELDS}
    return pl.DataFrame({**texts, **numbers}, nan_to_null=True).cast({"hard_braking": pl.Boolean})


def clean(
    frame: pl.DataFrame, columns: Mapping[str, Column], faults: Faults, name: str
) -> pl.DataFrame:
    """Numbers in our units, and only the rows that have a vehicle, a time and readable motion."""

    def count(reason: str, rows: pl.Series) -> None:
        faults.add_all(reason, frame["line"].filter(rows).to_list(), lambda line: f"{name}:{line}")

    def refuse(reason: str, rows: pl.Series) -> pl.DataFrame:
        count(reason, rows)
        return frame.filter(~rows) if rows.any() else frame

    for field in [field for field in frame.columns if field not in (*TEXT_FIELDS, "line")]:
        saved = frame[field]
        frame = frame.with_columns(_numbers(saved, columns[field].unit))
        if saved.dtype == pl.String:
            unreadable = is_filled(saved) & frame[field].is_null()
            if field in MOTION_FIELDS:
                frame = refuse(f"{field}_unreadable", unreadable)
            else:  # `scan` does not read this column, and must see the rows that `replay` sends
                count(f"{field}_unreadable", unreadable)
    frame = refuse("no_time", frame["t"].is_null())
    return refuse("no_vehicle", frame["sender"].fill_null("").str.strip_chars() == "")


def _numbers(saved: pl.Series, unit: Unit) -> pl.Series:
    if saved.dtype != pl.String:
        return _convert(saved.cast(pl.Float64), unit)
    numbers = _convert(parse_numbers(saved), unit)
    if saved.name in _TIMES and numbers.null_count() > saved.null_count():
        return numbers.fill_null(parse_times(saved.str.strip_chars()))
    return numbers


def _convert(numbers: pl.Series, unit: Unit) -> pl.Series:
    if unit == Unit():
        return numbers
    # numpy divides; polars would multiply by the inverse, and round differently.
    return pl.Series(numbers.name, numbers.to_numpy() / unit.per_unit + unit.zero, nan_to_null=True)


def _to_batch(frame: pl.DataFrame, fields: Sequence[str], faults: Faults, name: str) -> Batch:
    values = np.empty((frame.height, len(fields)))
    for place, field in enumerate(fields):
        values[:, place] = frame[field].to_numpy() if field in frame else np.nan
    if "transmitter" in frame and not frame["transmitter"].equals(frame["sender"]):
        transmitter = parse_names(frame["transmitter"])
        overheard = (transmitter != "") & (transmitter != parse_names(frame["sender"]))
        frame = frame.with_columns(
            sender=pl.when(overheard).then(pl.lit(NEIGHBOUR)).otherwise("sender")
        )
    batch = Batch(values, **{label: _labels(frame[label]) for label in LABELS if label in frame})
    sound = screen(values, faults, lambda row: f"{name}:{frame['line'][row]}")
    return batch if sound is None else batch[~np.isnan(batch.t)]


def _labels(texts: pl.Series) -> Labels:
    runs = texts.rle().struct.unnest()
    values = parse_names(runs["value"])
    names = values.unique(maintain_order=True)
    codes = values.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    return Labels(np.repeat(codes, runs["len"].to_numpy()), names.to_list())
