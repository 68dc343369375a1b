"""Files or a data frame in, data frames out."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from drivenorm.analysis.scanner import Scanner
from drivenorm.api.frames import FrameSink, table_frame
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
    vehicles: Sequence[str | int] = (),
    **settings: Any,
) -> Scan:
    """Judge recorded BSMs as `drivenorm scan` does. `settings` are those of drivenorm.yaml."""
    given, sink = check_settings(settings), FrameSink(seconds)
    scanner = Scanner(given, read_live_model(given.risk_model), conflicts, given.max_vehicles)
    chosen = frozenset([vehicles] if isinstance(vehicles, str) else map(str, vehicles))
    opening = open_state(Path(state), given) if state else scratch_state(given)
    with _as_files(data) as paths, opening as store:
        source = Source(paths, Selection(chosen), given)
        scanner.run(source, store, SharedHistory(store.db), sink)
        store.commit()
        return Scan(sink.events(), sink.seconds(), table_frame(store), dict(source.faults.counts))


@contextlib.contextmanager
def _as_files(data: Any) -> Iterator[list[Path]]:
    """A frame goes through Parquet, and so through the same checks of columns and units."""
    if isinstance(data, str | os.PathLike | Sequence):
        yield list(map(Path, [data] if isinstance(data, str | os.PathLike) else data))
        return
    frame = (
        data
        if isinstance(data, pl.DataFrame)
        else pl.DataFrame([_series(*c) for c in data.items()])
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder, "data frame"), compression="uncompressed")
        yield [path]


def _series(name: object, column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow."""
    if (values := column.to_numpy()).dtype.kind in "fiubM":
        return pl.Series(str(name), values, nan_to_null=True)
    texts = column.astype("string").to_numpy(object, na_value=None).tolist()
    return pl.Series(str(name), texts, pl.String)
