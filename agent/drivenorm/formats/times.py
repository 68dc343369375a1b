"""Times as tables hold them: spelled out, or cut to whole seconds."""

from collections.abc import Iterable, Iterator

import polars as pl

from drivenorm.errors import UserError

_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_CLOCKS = ("%H:%M:%S%.f%#z", "%H:%M:%S%.f", "%I:%M:%S%.f %p")
_SLASHED = r"^\d\d?[/-]\d\d?[/-]\d{2,4}\b"
_MAX_RATE = 100  # rows a second from one vehicle


def parse_times(texts: pl.Series) -> pl.Series:
    """Unix seconds for each date and time that can be read, and null for the rest."""
    if (slashed := texts.filter(texts.str.contains(_SLASHED))).len():
        raise UserError(
            f"in the time {slashed[0]!r}, day and month could be either way round: "
            "write times as 2012-10-01T14:30:00.1Z"
        )
    texts = texts.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(UTC|GMT|Z)$", "")
    texts = texts.str.replace(r"(:\d\d),(\d)", "$1.$2")
    moments = pl.repeat(None, len(texts), dtype=pl.Datetime("us", "UTC"), eager=True)
    for spelling in (f"{date} {clock}" for date in _DATES for clock in _CLOCKS):
        if moments.null_count() == texts.null_count():
            break
        parsed = texts.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
        moments = moments.fill_null(parsed)
    return pl.Series(moments.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)


def spread_whole_seconds(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give rows that share a whole second successive times within it, in file order."""
    waiting = None
    for frame in frames:
        if waiting is not None:
            frame, waiting = pl.concat([waiting, frame]), None
        if frame.height and (frame["t"] == frame["t"].floor()).all():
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
