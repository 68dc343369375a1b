"""Exports the event store as CSV, GeoJSON, labels or JSON Lines."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.places import Places
from drivenorm.cloud.store.queries import Scope, StoredEpisode
from drivenorm.formats.tables.writer import to_csv
from drivenorm.web.periods import local

_EVENT_COLUMNS = (
    "time vehicle driver type kind severity seconds reasons verdict note episode_id"
    " delta_v direction aftermath lat lon heading"
)
_PLACE_COLUMNS = "rank lat lon pattern events vehicles drivers days first last"
_TYPES = {  # the other columns are text
    **dict.fromkeys(["seconds", "delta_v", "lat", "lon", "heading"], pl.Float64),
    **dict.fromkeys(["rank", "events", "vehicles", "drivers", "days"], pl.Int64),
}
_WORTH_FINDING = ("confirmed", "not_at_fault")
_BATCH_ROWS = 10_000

Row = tuple[Any, ...]


def as_csv(
    db: sqlite3.Connection, scope: Scope, zone: ZoneInfo, unreviewed: bool = False
) -> Iterator[bytes]:
    """A row for each flag and conflict."""
    return _csv(
        _EVENT_COLUMNS, (_row(each, zone) for each in _every_episode(db, scope, unreviewed))
    )


def as_geojson(
    db: sqlite3.Connection, scope: Scope, zone: ZoneInfo, unreviewed: bool = False
) -> Iterator[bytes]:
    """A point for each flag and conflict that has a position."""
    placed = (each for each in _every_episode(db, scope, unreviewed) if each.lat is not None)
    return _geojson(_EVENT_COLUMNS, (_row(each, zone) for each in placed))


def places_as_csv(db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> Iterator[bytes]:
    return _csv(_PLACE_COLUMNS, _place_rows(db, scope, zone))


def places_as_geojson(db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> Iterator[bytes]:
    return _geojson(_PLACE_COLUMNS, _place_rows(db, scope, zone))


def as_labels(db: sqlite3.Connection, scope: Scope) -> Iterator[bytes]:
    """The events that a review found worth finding, as the CSV that `evaluate --labels` reads."""
    found = (each for each in _every_episode(db, scope) if each.verdict in _WORTH_FINDING)
    rows = [
        (each.record.vehicle, each.start, each.end or each.start, each.verdict) for each in found
    ]
    yield to_csv(pl.DataFrame(rows, ["vehicle", "start", "end", "verdict"], orient="row"))


def as_json_lines(db: sqlite3.Connection, scope: Scope) -> Iterator[bytes]:
    """Every event as it was sent, and then the verdicts."""
    for payload in queries.payloads(db, scope):
        yield msgspec.json.format(payload, indent=-1) + b"\n"
    for each in _every_episode(db, scope):
        if history := [entry._asdict() for entry in queries.reviews(db, each.id)]:
            about = {
                "type": "verdict",
                "vehicle": each.record.vehicle,
                "episode_id": each.record.episode_id,
            }
            said = {"verdict": each.verdict, "note": each.note, "history": history}
            yield msgspec.json.encode(about | said) + b"\n"


def _csv(columns: str, rows: Iterable[Row]) -> Iterator[bytes]:
    schema = {name: _TYPES.get(name, pl.String) for name in columns.split()}
    yield "\ufeff".encode() + to_csv(pl.DataFrame(schema=schema))  # Excel needs the BOM for m/s²
    for batch in _batches(rows):
        yield to_csv(pl.DataFrame(batch, schema, orient="row"), header=False)


def _geojson(columns: str, rows: Iterable[Row]) -> Iterator[bytes]:
    names = columns.split()

    def feature(row: Row) -> bytes:
        fields = dict(zip(names, row, strict=True))
        point = {"type": "Point", "coordinates": [fields.pop("lon"), fields.pop("lat")]}
        return msgspec.json.encode({"type": "Feature", "geometry": point, "properties": fields})

    yield b'{"type":"FeatureCollection","features":[\n'
    for number, batch in enumerate(_batches(rows)):
        yield b",\n" * bool(number) + b",\n".join(map(feature, batch))
    yield b"\n]}\n"


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rest = iter(rows)
    while batch := list(itertools.islice(rest, _BATCH_ROWS)):
        yield batch


def _place_rows(db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> Iterator[Row]:
    for place in Places(db, scope, zone).ranked():
        counts = place.events, place.vehicles, place.drivers, place.days
        times = _time(place.first, zone), _time(place.last, zone)
        yield place.rank, *place.position, place.pattern, *counts, *times


def _time(t: float, zone: ZoneInfo) -> str:
    return local(t, zone).isoformat(" ", "seconds")


def _every_episode(
    db: sqlite3.Connection, scope: Scope, unreviewed: bool = False
) -> Iterator[StoredEpisode]:
    """The queue has one side of an encounter, so an export of it has too."""
    return queries.episodes(db, scope, "earliest", unreviewed=unreviewed, both_sides=not unreviewed)


def _row(episode: StoredEpisode, zone: ZoneInfo) -> Row:
    record = episode.record
    return (
        _time(episode.start, zone),
        record.vehicle,
        record.driver,
        record.episode_type,
        record.kind or record.geometry,
        record.level,
        episode.end and round(episode.end - episode.start, 1),
        "; ".join(record.explanations),
        episode.verdict,
        episode.note or None,
        record.episode_id,
        record.delta_v,
        record.direction,
        record.aftermath,
        episode.lat,
        episode.lon,
        episode.heading,
    )
