"""Finds the tracks near a place: a hash table of cubes, each a linked list through the tracks."""

import math
from typing import Annotated

from drivenorm.engine.conflict.earth import Triple, load
from drivenorm.engine.conflict.tracks import Track
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

_CELL_M = 600.0  # twice the distance at which two vehicles can matter to each other
_BUCKETS = 2**14


class Grid(Struct):
    heads: Annotated[Array[int], _BUCKETS]


@helper
def bucket_near(place: Triple, corner: int) -> int:
    """The hash bucket of one of the eight grid cells nearest to a place.

    Together they cover everything within half a cell of it. Corner 0 is the cell that it is in.
    """
    key = 0
    for axis, prime in enumerate((73_856_093, 19_349_663, 83_492_791)):
        position = place[axis] / _CELL_M
        cell = math.floor(position)
        if corner >> axis & 1:
            cell += 1 if position - cell >= 0.5 else -1
        key += cell * prime
    return key % _BUCKETS


@helper
def file_in_grid(grid: Grid, tracks: Array[Track], slot: int) -> None:
    track = tracks[slot]
    bucket = bucket_near(load(track.place), 0)
    if bucket + 1 != track.bucket:
        remove_from_grid(grid, tracks, slot)
        track.bucket, track.next = bucket + 1, grid.heads[bucket]
        grid.heads[bucket] = slot + 1


@helper
def remove_from_grid(grid: Grid, tracks: Array[Track], slot: int) -> None:
    track = tracks[slot]
    if not track.bucket:
        return
    link = grid.heads[track.bucket - 1]
    if link == slot + 1:
        grid.heads[track.bucket - 1] = track.next
    else:
        while tracks[link - 1].next != slot + 1:
            link = tracks[link - 1].next
        tracks[link - 1].next = track.next
    track.bucket = 0
