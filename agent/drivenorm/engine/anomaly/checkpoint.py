"""The record in which a vehicle outlives a restart: a small, versioned map of stable names.

It holds the trip, the open episodes and what has been learned about the sensors. To rename or move
a kernel field, change the path beside its name here. To change what a name means, raise VERSION and
convert older records in `restore`.

During a trip the record also carries a snapshot of the ring buffers, so that the same release goes
on from the very next sample. Any other release ignores it, and refills them within seconds.
"""

import functools
import zlib
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from drivenorm.engine.anomaly.rules import RULES
from drivenorm.engine.anomaly.slots import RuleStates
from drivenorm.engine.anomaly.vehicle import Memory
from drivenorm.kernels.structs import Records, overwrite

VERSION = 1

Paths = Mapping[str, str]
"""From each name in the record to the path of its kernel field."""


def _unmoved(*names: str, within: str = "") -> Paths:
    return {within + name: within + name for name in names}


_CHANNEL = (
    *("missing_s", "leapt", "contradicted_s", "filter.last", "doubt", "unresponsive_s"),
    *("noise_samples", "noise", "noisy", "gain_votes", "gain_error", "reversed"),
    *("calibrations", "bias"),
)
MEMORY: Paths = {
    **_unmoved("latest", "since", within="sequence."),
    **_unmoved("open", "start", "end", "distance", "seconds", within="trip."),
    **_unmoved("judged", "abnormal", "learning", "fault", within="trip."),
    **_unmoved("start", "speed", "judged", "abnormal", "learning", "fault", within="second."),
    **_unmoved("speed_missing_s", "speed_contradicted_s", "speed_filter.last", within="sensors."),
    **_unmoved("speed_wobble", "ax_trend", "conditions", "fault", within="sensors."),
    **_unmoved(*_CHANNEL, within="sensors.ax."),
    **_unmoved(*_CHANNEL, within="sensors.ay."),
    **_unmoved(*_CHANNEL, within="sensors.yaw."),
    **_unmoved("pause_s", "gross", "jerk_noise", "noise_samples"),
    "moved_at": "shift.moved_at",
    "signed_on_at": "shift.signed_on_at",
    "key_lapses": "shift.lapses",
}
STATES: Paths = {
    name: f"{rule.name}.{path}" for rule in RULES for name, path in rule.stored.items()
}
EPISODE = _unmoved(
    *("start", "deadline", "score", "learning", "heard_until", "delta_vx", "delta_vy"),
    *("peaks.value", "peaks.limit", "peaks.speed"),
    *("pose.lat", "pose.lon", "pose.heading"),
)
TRACE = _unmoved("start", "step", "count")
POINTS: Paths = {
    **_unmoved("offset", "speed", "limits"),
    **{name: f"values.{place}" for place, name in enumerate(("ax", "ay", "jx", "jy"))},
}
MINUTES = _unmoved("speed", "braking", "braking_limit", "turning")
_POSITIONS = [
    owner + axis
    for owner in (
        *("previous.", "sequence.held.", "sequence.incoming.", "sequence.senders."),
        *("pose.", "second.pose.", "sensors.odometer.", "sensors.odometer.last_"),
    )
    for axis in ("lat", "lon")
]
_PLACES = {kind: place for place, rule in enumerate(RULES) for kind in rule.kinds}
_LAYOUT = zlib.crc32(str([Memory.dtype.descr, RuleStates.dtype.descr]).encode())


def read_fields(struct: Any, paths: Paths) -> dict[str, Any]:
    return {name: _field(struct, path).tolist() for name, path in paths.items()}


def record_of(slot: Records) -> bytes:
    """`slot` is an array of no dimensions, as in `restore`."""
    memory, episodes = slot["vehicle"]["memory"], {}
    for place in np.flatnonzero(slot["episodes"]["open"]):
        episode, trace = slot["episodes"][place], slot["traces"][place]
        episodes[RULES[place].kinds[episode["kind"]]] = {
            **read_fields(episode, EPISODE),
            "trace": read_fields(trace, TRACE),
            "points": read_fields(trace["points"][: trace["count"]], POINTS),
        }
    fields = read_fields(memory, MEMORY) | read_fields(slot["states"], STATES)
    record = {"version": VERSION, "memory": fields, "episodes": episodes}
    if memory["trip"]["open"]:
        count, items = int(slot["minutes"]["count"]), slot["minutes"]["items"]
        record["minutes"] = {"count": count, **read_fields(items[:count], MINUTES)}
    if memory["trip"]["open"] or memory["sequence"]["holding"]:
        record["snapshot"] = _LAYOUT, _without_positions(memory).tobytes(), slot["states"].tobytes()
    return pack(record)


def restore(slot: Records, packed: bytes) -> None:
    """Fill an empty slot."""
    record, memory = unpack(packed), slot["vehicle"]["memory"]
    layout, *buffers = record.get("snapshot", [None])
    if layout == _LAYOUT:
        for part, content in zip((memory, slot["states"]), buffers, strict=True):
            overwrite(part, np.frombuffer(content, part.dtype))
    _write_fields(memory, MEMORY, record["memory"])
    _write_fields(slot["states"], STATES, record["memory"])
    if minutes := record.get("minutes"):
        slot["minutes"]["count"] = minutes["count"]
        _write_fields(slot["minutes"]["items"], MINUTES, minutes)
    sequence = memory["sequence"]
    if sequence["latest"] and not sequence["count"]:
        sequence["count"], sequence["times"][0] = 1, sequence["latest"]
    for kind in record["episodes"].keys() & _PLACES.keys():
        place, stored = _PLACES[kind], record["episodes"][kind]
        episode, trace = slot["episodes"][place, ...], slot["traces"][place, ...]
        episode["open"] = episode["announced"] = True
        episode["kind"] = RULES[place].kinds.index(kind)
        _write_fields(episode, EPISODE, stored)
        episode["announced_score"] = episode["score"]
        _write_fields(trace, TRACE, stored["trace"])
        if trace["count"]:
            _write_fields(trace["points"][: trace["count"]], POINTS, stored["points"])
    slot["vehicle"]["open_episodes"] = slot["episodes"]["open"].sum()


def pack(record: Mapping[str, Any]) -> bytes:
    return zlib.compress(msgpack.packb(record), level=1)


def unpack(packed: bytes) -> dict[str, Any]:
    return dict(msgpack.unpackb(zlib.decompress(packed)))


def _without_positions(memory: Records) -> Records:
    # As bytes, since numpy copies a record field by field.
    copy = np.frombuffer(bytearray(memory.tobytes()), memory.dtype).reshape(())
    for path in _POSITIONS:
        _field(copy, path)[...] = np.nan
    return copy


def _write_fields(struct: Records, paths: Paths, values: Mapping[str, Any]) -> None:
    """What an older record lacks, a name or the last columns of a table, stays zero."""
    for name in paths.keys() & values.keys():
        value = values[name]
        filled = (*map(slice, np.shape(value)), ...) if isinstance(value, list) else ...
        _field(struct, paths[name])[filled] = value


def _field(struct: Any, path: str) -> Any:
    for key in _keys(path):
        struct = struct[key]
    return struct


@functools.cache
def _keys(path: str) -> list[Any]:
    return [(..., int(part)) if part.isdigit() else part for part in path.split(".")]
