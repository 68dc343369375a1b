"""Finds the tracks near a place: a hash table of cubes, each a linked list of entries.

A link is one more than an index, so that 0 is none.
"""

import math
from typing import Annotated

from drivenorm.engine.conflict.earth import Triple, Vector, between, dot, load, store
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

MAX_TRACKS = 2**15  # of the vehicles heard lately; further ones are not followed
_CELL_M = 600.0  # twice the distance at which two vehicles can matter to each other
_BUCKETS = 2**14


class Entry(Struct):
    """Enough of a track to rule it out. A crowd's entries fit in the processor's cache."""

    next: int  # these two are links
    bucket: int
    t: float  # by the host's clock
    place: Vector
    speed: float
    reach: float  # in metres; two vehicles matter to each other within the sum of theirs


class Grid(Struct):
    entries: Annotated[Array[Entry], MAX_TRACKS]  # by the slot of their track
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
def may_reach(entry: Entry, age: float, place: Triple, reach: float) -> bool:
    """Whichever way it has gone since its entry was made."""
    apart = between(place, load(entry.place))
    return dot(apart, apart) <= (reach + entry.reach + entry.speed * abs(age)) ** 2


@helper
def file_in_grid(
    grid: Grid, slot: int, t: float, place: Triple, speed: float, reach: float
) -> None:
    entry, bucket = grid.entries[slot], bucket_near(place, 0)
    entry.t, entry.speed, entry.reach = t, speed, reach
    store(entry.place, place)
    if bucket + 1 != entry.bucket:
        remove_from_grid(grid, slot)
        entry.bucket, entry.next = bucket + 1, grid.heads[bucket]
        grid.heads[bucket] = slot + 1


@helper
def first_in_bucket(grid: Grid, slot: int) -> int:
    """A link to the first of the entries in the same bucket as this one."""
    return grid.heads[grid.entries[slot].bucket - 1]


@helper
def remove_from_grid(grid: Grid, slot: int) -> None:
    entry = grid.entries[slot]
    if not entry.bucket:
        return
    link = first_in_bucket(grid, slot)
    if link == slot + 1:
        grid.heads[entry.bucket - 1] = entry.next
    else:
        while grid.entries[link - 1].next != slot + 1:
            link = grid.entries[link - 1].next
        grid.entries[link - 1].next = entry.next
    entry.bucket = 0
