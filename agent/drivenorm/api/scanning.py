"""Files or a data frame in, data frames out."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from drivenorm.analysis.scanner import Scanner
from drivenorm.api.frames import FrameSink, table_frame
from drivenorm.errors import UserError
from drivenorm.formats.files import Selection, Source
from drivenorm.risk.model import read_live_model
from drivenorm.settings import check_settings
from drivenorm.store.history import SharedHistory
from drivenorm.store.state import open_state, scratch_state

PathLike = str | os.PathLike[str]


class PandasFrame(Protocol):
    def items(self) -> Any: ...


@dataclass(frozen=True)
class Scan:
    events: pl.DataFrame
    seconds: pl.DataFrame
    table: pl.DataFrame
    faults: Mapping[str, int]  # rows and values that were left out, by reason


def scan(
    data: PathLike | Sequence[PathLike] | pl.DataFrame | PandasFrame,
    *,
    state: PathLike | None = None,
    conflicts: bool = False,
    seconds: bool = True,
    vehicles: str | int | Iterable[str | int] = (),
    **settings: Any,
) -> Scan:
    """Judge recorded BSMs as `drivenorm scan` does. `settings` are those of drivenorm.yaml."""
    if "vehicle" in settings:  # the daemon's setting, which would select nothing here
        raise UserError("choose what to scan with `vehicles`, not `vehicle`")
    given, sink = check_settings(settings), FrameSink(seconds)
    scanner = Scanner(given, read_live_model(given.risk_model), conflicts, given.max_vehicles)
    chosen = frozenset(map(str, [vehicles] if isinstance(vehicles, str | int) else vehicles))
    opening = open_state(Path(state), given) if state else scratch_state(given)
    with _as_files(data) as paths, opening as store:
        source = Source(paths, Selection(chosen), given)
        scanner.run(source, store, SharedHistory(store.db), sink)
        store.commit()
        return Scan(sink.events(), sink.seconds(), table_frame(store), dict(source.faults.counts))


@contextlib.contextmanager
def _as_files(data: Any) -> Iterator[list[Path]]:
    """A frame goes through Parquet, and so through the same checks of columns and units."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, Sequence) and all(isinstance(path, str | os.PathLike) for path in paths):
        if not paths:
            raise UserError("the list of files to scan is empty")
        yield list(map(Path, paths))
        return
    frame = _as_polars(data)
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder, "data frame"), compression="uncompressed")
        yield [path]


def _as_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if not (hasattr(data, "items") and hasattr(data, "columns")):
        raise UserError(f"scan takes paths or a DataFrame, not this {type(data).__name__}")
    try:
        return pl.DataFrame(list(itertools.starmap(_series, data.items())))
    except pl.exceptions.DuplicateError:
        raise UserError("two columns of the data frame have the same name") from None


def _series(name: object, column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow."""
    if (values := column.to_numpy()).dtype.kind in "fiubMm":
        return pl.Series(str(name), values, nan_to_null=True)
    texts = column.astype("string").to_numpy(object, na_value=None).tolist()
    return pl.Series(str(name), texts, pl.String)
