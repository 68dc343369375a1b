"""Exports the event store as CSV, labels or JSON Lines."""

import itertools
import sqlite3
from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from drivenorm.cloud.store import queries
from drivenorm.cloud.store.queries import Scope, StoredEpisode
from drivenorm.formats.tables.writer import to_csv
from drivenorm.web.periods import local

_COLUMNS = (
    "time vehicle driver type kind severity seconds reasons verdict note episode_id"
    " delta_v direction aftermath"
)
_REAL = ("confirmed", "not_at_fault")  # the manoeuvre took place, whoever caused it
_BATCH_ROWS = 10_000


def as_csv(db: sqlite3.Connection, scope: Scope, zone: ZoneInfo) -> Iterator[bytes]:
    """A row for each flag and conflict."""
    schema = dict.fromkeys(_COLUMNS.split(), pl.String) | {
        "seconds": pl.Float64,
        "delta_v": pl.Float64,
    }
    rows = (_row(episode, zone) for episode in _every_episode(db, scope))
    yield "\ufeff".encode() + to_csv(pl.DataFrame(schema=schema))  # Excel needs the BOM for m/s²
    while part := list(itertools.islice(rows, _BATCH_ROWS)):
        yield to_csv(pl.DataFrame(part, schema, orient="row"), header=False)


def as_labels(db: sqlite3.Connection, scope: Scope) -> Iterator[bytes]:
    """The events that a review found to be real, as the CSV that `evaluate --labels` reads."""
    real = (each for each in _every_episode(db, scope) if each.verdict in _REAL)
    rows = [
        (each.record.vehicle, each.start, each.end or each.start, each.verdict) for each in real
    ]
    yield to_csv(pl.DataFrame(rows, ["vehicle", "start", "end", "verdict"], orient="row"))


def as_json_lines(db: sqlite3.Connection, scope: Scope) -> Iterator[bytes]:
    """Every event as it was sent, and then the verdicts."""
    for payload in queries.payloads(db, scope):
        yield msgspec.json.format(payload, indent=-1) + b"\n"
    for each in _every_episode(db, scope):
        if each.verdict or each.note:
            about = {
                "type": "verdict",
                "vehicle": each.record.vehicle,
                "episode_id": each.record.episode_id,
            }
            yield msgspec.json.encode(about | {"verdict": each.verdict, "note": each.note}) + b"\n"


def _every_episode(db: sqlite3.Connection, scope: Scope) -> Iterator[StoredEpisode]:
    return queries.episodes(db, scope, "earliest", both_sides=True)


def _row(episode: StoredEpisode, zone: ZoneInfo) -> tuple[Any, ...]:
    record = episode.record
    return (
        local(episode.start, zone).isoformat(" ", "seconds"),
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
    )
