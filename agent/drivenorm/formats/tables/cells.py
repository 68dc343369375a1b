"""Numbers, names and times as people and spreadsheets spell them."""

from collections.abc import Iterable, Iterator
from typing import Literal

import polars as pl

from drivenorm.errors import UserError
from drivenorm.settings import Reading

Ambiguous = Literal["null", "earliest", "latest"]  # how to read a local time that occurs twice

_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_SPELLINGS = (
    ("−", "-"),
    (r"^\((.*)\)$", "-$1"),
    (r"^(.*\d)-$", "-$1"),
    (r"(\d)[ '](\d{3})", "$1$2"),
)
# A comma or point separates thousands only if it occurs twice, or the other one follows it.
_GROUPED = {
    ",": r"^-?\d{1,3}(,\d{3})+(,\d{3}|\.\d+)$",
    ".": r"^-?\d{1,3}(\.\d{3})+(\.\d{3}|,\d+)$",
}


def is_filled(texts: pl.Series) -> pl.Series:
    return ~texts.fill_null("").str.strip_chars().str.to_lowercase().is_in(_BLANKS)


def parse_numbers(texts: pl.Series) -> pl.Series:
    """Null for a cell that is not a number."""
    numbers = texts.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    # A cell with a colon is a time of day, so the slower parser need not try it.
    unread = (numbers.is_null() & ~texts.str.contains(":", literal=True)).arg_true()
    return numbers.scatter(unread, _parse_unusual(texts.gather(unread))) if len(unread) else numbers


def _parse_unusual(texts: pl.Series) -> pl.Series:
    text = pl.first().str.normalize("NFKC").str.strip_chars()
    for pattern, plain in (*_SPELLINGS, _SPELLINGS[-1]):  # twice, as its matches overlap
        text = text.str.replace_all(pattern, plain)
    texts = texts.to_frame().select(text).to_series()
    for mark, pattern in _GROUPED.items():
        ungrouped = texts.str.replace_all(mark, "", literal=True)
        texts = ungrouped.zip_with(texts.str.contains(pattern), texts)
    return texts.str.replace(",", ".").cast(pl.Float64, strict=False)


def parse_booleans(cells: pl.Series) -> pl.Series:
    """1.0 or 0.0, and null for any other cell. pandas saves 1 as 1.0 if any cell is empty."""
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    text = pl.first().cast(pl.String).str.strip_chars().str.to_lowercase()
    is_true, is_false = (
        text.str.contains(p) for p in (r"^(true|1([.,]0*)?)$", r"^(false|0([.,]0*)?)$")
    )
    value = pl.when(is_true).then(1.0).when(is_false).then(0.0)
    return cells.to_frame().select(value.alias(cells.name)).to_series()


def parse_names(texts: pl.Series) -> pl.Series:
    """Strip spaces and a final ".0": pandas saves vehicle 51 as 51.0 if any cell is empty."""
    if texts.dtype.is_integer():
        return texts.cast(pl.String).fill_null("")
    name = pl.first().fill_null("").str.strip_chars().str.replace(r"^(-?\d+)[.,]0$", "$1")
    return texts.to_frame().select(name.str.normalize("NFC")).to_series()


_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_CLOCKS = ("%H:%M:%S%.f%#z", "%H:%M:%S%.f", "%I:%M:%S%.f %p")
_TIME_SPELLINGS = [f"{date} {clock}" for date in _DATES for clock in _CLOCKS]
_SLASHED = r"^\d\d?[/-]\d\d?[/-]\d{2,4}\b"
_MAX_RATE = 100  # rows a second from one vehicle


def with_dates(times: pl.Series, dates: pl.Series) -> pl.Series:
    """Put its date before each time that is only a time of day."""
    if times.dtype not in (pl.String, pl.Time):
        return times
    times, dates = (each.cast(pl.String).str.strip_chars() for each in (times, dates))
    is_bare = times.str.contains(r"^\d\d?:").fill_null(False) & dates.is_not_null()
    return times.zip_with(~is_bare, dates + " " + times)


def parse_times(texts: pl.Series, reading: Reading, ambiguous: Ambiguous) -> pl.Series:
    """Unix seconds for each date and time that can be read, and null for the rest."""
    spellings = [reading.time_format] if reading.time_format else _TIME_SPELLINGS
    if not reading.time_format:
        if (slashed := texts.filter(texts.str.contains(_SLASHED))).len():
            raise UserError(
                f"in the time {slashed[0]!r}, day and month could be either way round: "
                "say which, as in --set 'time_format=%d/%m/%Y %H:%M:%S%.f'"
            )
        texts = texts.str.replace(r" ?(UTC|GMT|Z)$", "+00:00").str.replace(r"\BT\B", " ")
        if texts.str.contains(",", literal=True).any():
            texts = texts.str.replace(r"(:\d\d),(\d)", "$1.$2")
    seconds = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
    first = texts.drop_nulls().head(1)
    for spelling in sorted(spellings, key=lambda each: _parse(first, each).null_count()):
        if seconds.null_count() == texts.null_count():
            break
        seconds = seconds.fill_null(unix_seconds(_parse(texts, spelling), reading, ambiguous))
    return seconds


def _parse(texts: pl.Series, spelling: str) -> pl.Series:
    try:
        return texts.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise UserError(f"setting time_format: {str(error).splitlines()[0]}") from None


def unix_seconds(moments: pl.Series, reading: Reading, ambiguous: Ambiguous) -> pl.Series:
    """Naive times are in `time_zone`. One that daylight saving skips is null."""
    if getattr(moments.dtype, "time_zone", None) is None:
        zone = reading.time_zone.key
        moments = moments.dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null")
    return pl.Series(moments.name, moments.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)


def spread_whole_seconds(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give rows that share a whole second successive times within it, in file order."""
    waiting = None
    for frame in frames:
        if waiting is not None:
            frame, waiting = pl.concat([waiting, frame], how="diagonal_relaxed"), None
        if frame.height and frame["t"][0] % 1 == 0 and (frame["t"] == frame["t"].floor()).all():
            # The last second may go on in the next frame.
            runs = frame["t"].rle_id()
            frame, waiting = _spread(frame.filter(runs < runs[-1])), frame.filter(runs == runs[-1])
        yield frame
    if waiting is not None:
        yield _spread(waiting)


def _spread(frame: pl.DataFrame) -> pl.DataFrame:
    second = ("sender", "run")
    frame = frame.with_columns(run=pl.col("t").rle_id().over("sender"))
    frame = frame.with_columns(
        place=pl.int_range(pl.len()).over(second), rows=pl.len().over(second)
    ).with_columns(rate=pl.col("rows").median().over("sender"))
    if (crowded := frame.filter(pl.col("rate") > _MAX_RATE)).height:
        raise UserError(
            f"line {crowded['line'][0]} and over {_MAX_RATE} more share one time: "
            "a spreadsheet may have rounded the column"
        )
    # A second with fewer rows than usual keeps the usual step, so that its jerk is right.
    fraction = pl.col("place") / pl.max_horizontal("rows", "rate")
    return frame.with_columns(pl.col("t") + fraction).drop("run", "place", "rows", "rate")
