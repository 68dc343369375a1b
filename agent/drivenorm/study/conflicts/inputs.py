"""The user's files as scenes, in which vehicles can meet, each a stream of fixes in time order."""

import contextlib
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from drivenorm.bsm import FIELD_SPECS, Batch, Categorical
from drivenorm.engine.conflict.tracks import CAR_LENGTH, CAR_WIDTH
from drivenorm.errors import UserError
from drivenorm.formats.files.sorting import Progress, in_order, silently
from drivenorm.formats.files.source import Source
from drivenorm.formats.trajectories import ngsim, sumo
from drivenorm.formats.trajectories.reader import Trajectories
from drivenorm.kernels.structs import Floats, Indices, Mask, Records
from drivenorm.names import NEIGHBOUR
from drivenorm.study.conflicts.footprints import Fix
from drivenorm.study.tracks import BSM, read_trajectory_files, to_tracks

_CHUNK_ROWS = 2**17
_FIELDS = ("t", "speed", "heading", "lat", "lon", "elev", "length", "width", "reverse")


class Scene(NamedTuple):
    chunks: Iterable[Records]
    on_earth: bool  # positions are in degrees
    is_real: bool  # and those degrees say where it was


@dataclass
class Traffic:
    """Some files, and what they turn out to hold once their scenes have been read."""

    source: Source
    length: float | None = None  # of vehicles that state none
    width: float | None = None
    progress: Progress = silently
    dialect: str = BSM
    names: dict[str, int] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    _left_out: Counter[str] = field(default_factory=Counter)

    def scenes(self) -> Iterator[Scene]:
        """Every vehicle is read, since those that were not selected meet those that were."""
        selection = replace(self.source.selection, vehicles=frozenset())
        with _saved(self.source) as saved:
            source = replace(saved, selection=selection)
            if found := read_trajectory_files(source):
                self.dialect = found.dialect
                yield from self._roads(found, source)
            else:
                with in_order(source, _FIELDS, self.progress, "pairing", by_vehicle=False) as rows:
                    yield Scene(map(self._from_bsms, rows), on_earth=True, is_real=True)
        self.source.add_counts(source)
        self.remarks += [
            f"Left out {n:,} rows that {why}." for why, n in self._left_out.items() if n
        ]
        if not self.names:
            raise UserError("no row has both a position and a sender or temporary id")

    def _from_bsms(self, batch: Batch) -> Records:
        ids = batch.id or Categorical.repeat("", len(batch))
        anonymous = _is(batch.sender, NEIGHBOUR)
        usable = ~np.isnan(batch.column("lat") + batch.column("lon"))
        if anonymous.any():
            usable &= ~(anonymous & _is(ids, ""))
        self._left_out["lack a position or a name"] += int((~usable).sum())
        if anonymous.any():
            usable &= ~_echoes(batch.t, ids, anonymous)
        if not usable.all():
            batch, ids, anonymous = batch[usable], ids[usable], anonymous[usable]
        fixes = self._sized(batch.column("length"), batch.column("width"), CAR_LENGTH)
        fixes["name"][~anonymous] = self._numbers(batch.sender[~anonymous])
        fixes["name"][anonymous] = self._numbers(ids[anonymous])
        fixes["north"], fixes["east"] = batch.column("lat"), batch.column("lon")
        for name in ("t", "elev", "heading", "speed"):
            fixes[name] = batch.column(name)
        fixes["reverse"] = batch.column("reverse") == 1
        return fixes

    def _roads(self, found: Trajectories, source: Source) -> Iterator[Scene]:
        is_real = "geographic" in found.rows and found.rows["geographic"].all()
        tracks = to_tracks(_in_a_plane(found), source.selection, also=("width",))
        self.remarks += tracks.remarks
        numbers = self._numbers(Categorical.of(tracks.vehicles["vehicle"].to_list()))
        position = ("lat", "lon") if self.dialect == "SUMO" else ("along", "across")
        plausible = pl.col("speed") <= FIELD_SPECS["speed"].high
        rows = tracks.rows.filter(plausible, pl.max_horizontal(pl.col("t", *position).abs()) < 1e11)
        rows = rows.drop_nulls(position)
        self._left_out["have no possible speed or position"] += tracks.rows.height - rows.height
        for road in rows.sort("t", maintain_order=True).partition_by("road"):
            parts = road.iter_slices(_CHUNK_ROWS)
            chunks = (self._from_tracks(part, numbers, position) for part in parts)
            yield Scene(chunks, self.dialect == "SUMO", is_real)

    def _from_tracks(self, rows: pl.DataFrame, names: Indices, position: Iterable[str]) -> Records:
        def column(name: str) -> Floats:
            return rows[name].to_numpy() if name in rows else np.full(rows.height, np.nan)

        usual = sumo.LENGTH_M if self.dialect == "SUMO" else CAR_LENGTH
        fixes = self._sized(column("length"), column("width"), usual)
        fixes["name"] = names[rows["track"].to_numpy()]
        fixes["north"], fixes["east"] = map(column, position)
        for name in ("t", "elev", "heading", "speed"):
            fixes[name] = column(name)
        if self.dialect == "highD":  # its boxes lie along the road, wherever the vehicle points
            fixes["north"] -= fixes["length"] / 2
        else:
            fixes["lead"] = fixes["length"] / 2
        return fixes

    def _sized(self, length: Floats, width: Floats, usual_length: float) -> Records:
        fixes = np.zeros(len(length), Fix.dtype)
        fixes["length"] = np.where(
            (length > 0) & (length < 100), length, self.length or usual_length
        )
        fixes["width"] = np.where((width > 0) & (width < 100), width, self.width or CAR_WIDTH)
        return fixes

    def _numbers(self, column: Categorical) -> Indices:
        numbers = np.zeros(len(column.names), np.int64)
        for used in np.flatnonzero(np.bincount(column.codes)).tolist():
            numbers[used] = self.names.setdefault(column.names[used], len(self.names))
        return numbers[column.codes]


def _is(column: Categorical, name: str) -> Mask:
    return np.array([each == name for each in column.names])[column.codes]


def _echoes(t: Floats, ids: Categorical, anonymous: Mask) -> Mask:
    """Overheard copies of a known sender's messages, which would collide with that sender."""
    rows = pl.DataFrame({"t": t, "id": ids.codes, "anonymous": anonymous})
    known = ~pl.col("anonymous").all().over("t", "id")
    is_known: Mask = rows.select(known).to_series().to_numpy()
    return anonymous & is_known


def _in_a_plane(found: Trajectories) -> Trajectories:
    """Drop what divides a site into roads, since those of different roads meet at junctions."""
    dialect, rows = found
    if dialect == "SUMO":
        if "lat" not in rows:
            raise UserError("conflicts need x, y and angle in SUMO's output")
        return Trajectories(dialect, rows.drop("site", "lane", "along", "length", strict=False))
    if "across" not in rows:
        if "lane" not in rows:
            raise UserError(f"conflicts need a lateral position or a lane in {dialect} files")
        rows = rows.with_columns(across=pl.col("lane") * ngsim.LANE_WIDTH_M)
    if dialect == "NGSIM":
        rows = rows.drop("direction", strict=False)
    return Trajectories(dialect, rows.drop("lane", strict=False))


@contextlib.contextmanager
def _saved(source: Source) -> Iterator[Source]:
    """Copy pipes to files, since telling the format uses up their start."""
    with tempfile.TemporaryDirectory() as folder:
        paths = list(source.paths)
        for number, path in enumerate(source.paths):
            if isinstance(path, Path) and path.is_fifo():
                paths[number] = copy = Path(folder, f"{number}-{path.name}")
                with path.open("rb") as pipe, copy.open("wb") as file:
                    shutil.copyfileobj(pipe, file)
        yield Source(paths, source.selection, source.reading)
