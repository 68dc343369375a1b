"""drivenorm from Python: `scan` for recordings, and `Stream` for messages as they come."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import msgspec
import numpy as np
import polars as pl

from drivenorm.clock import Clock
from drivenorm.engine.risk.model import read_live_model
from drivenorm.engine.runner import Runner
from drivenorm.errors import UserError
from drivenorm.events import AnyEvent, VehicleStatus
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import recordings
from drivenorm.formats.files.source import Selection, Source
from drivenorm.formats.wire import native
from drivenorm.names import normal_name
from drivenorm.scanning.frames import FrameSink, flattened, table_frame
from drivenorm.scanning.scanner import Scanner
from drivenorm.settings import check_settings
from drivenorm.state.database import open_state, scratch_state
from drivenorm.state.history import SharedHistory

PathLike = str | os.PathLike[str]


class PandasFrame(Protocol):
    def items(self) -> Any: ...


@dataclass(frozen=True)
class Scan:
    events: pl.DataFrame
    seconds: pl.DataFrame
    table: pl.DataFrame
    faults: Mapping[str, int]  # rows and values that were left out, by reason

    @property
    def flat_events(self) -> pl.DataFrame:
        """`events` in a form that `write_csv` takes, and that is safe in a spreadsheet."""
        return flattened(self.events)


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
    names = [vehicles] if isinstance(vehicles, str | int) else vehicles
    chosen = frozenset(normal_name(str(name)) for name in names)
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


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise UserError(f"a message holds numbers and text, with `t` in Unix seconds, not {value!r}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


class Stream:
    """Judges `vehicle` and watches its neighbours, or else every sender. Use it in `with`."""

    def __init__(
        self,
        vehicle: str | None = None,
        *,
        state: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        given = check_settings(settings | {"vehicle": vehicle})
        self._clock = Clock()
        with contextlib.ExitStack() as stack:
            opening = open_state(Path(state), given) if state else scratch_state(given)
            self._state = stack.enter_context(opening)
            self._runner = Runner.live(given, self._state.history, positions=True)
            self._opened = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._opened:
            self.save()

    @property
    def dropped(self) -> int:
        """Messages that were not judged, because `max_vehicles` were already in memory."""
        return self._runner.dropped

    def feed(self, messages: Iterable[Mapping[str, Any]]) -> list[AnyEvent]:
        """Native BSMs, each with its `sender`. If one is bad, this raises and takes none."""
        if isinstance(messages, Mapping):
            raise UserError("feed takes a list of messages, even for one")
        faults = Faults()
        decoded = native.decode_records(list(map(_encode, messages)), faults, "message {}".format)
        batches = list(recordings.to_batches(iter([decoded]), "", faults, "message"))
        if "" in (decoded.senders or []):
            raise UserError("each message needs a `sender`")
        if faults.examples:
            raise UserError(faults.examples[0])
        now = self._clock.now()
        return [event for batch in batches for event in self._runner.feed(batch, now)]

    def tick(self) -> list[AnyEvent]:
        """Call it every second of a live feed, so that flags clear and trips end in silence."""
        return self._runner.tick(self._clock.now())

    def status(self, vehicle: str) -> VehicleStatus:
        return self._runner.status(normal_name(vehicle), self._clock.now())

    def finish(self) -> list[AnyEvent]:
        """The input has ended: clear what is open, and end the trips."""
        return self._runner.finish()

    def save(self) -> None:
        """Keep what has been learned so far. Leaving `with` does so too."""
        self._runner.save()
        self._state.commit()
