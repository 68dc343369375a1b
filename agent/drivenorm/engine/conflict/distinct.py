"""Finds the distinct senders and ids of a batch, so that each is looked up once.

`np.unique` would do, but it is several times as slow and lets go of the GIL at each of its steps.
"""

import numpy as np

from drivenorm.bsm import Categorical
from drivenorm.kernels.jit import kernel
from drivenorm.kernels.structs import Array, Ints


def distinct(senders: Categorical, ids: Categorical) -> tuple[Ints, Ints]:
    """The first row with each sender and id, and for every row its place among those."""
    rows = len(ids.codes)
    firsts, places = np.empty(rows, np.int32), np.empty(rows, np.int32)
    table = np.zeros(2 ** (rows.bit_length() + 1), np.int32)
    # numba would compile again for each layout of array, and for those that are read-only.
    one, other = (np.require(column.codes, np.int32, ("C", "W")) for column in (senders, ids))
    return firsts[: _number(one, other, table, firsts, places)], places


@kernel
def _number(
    senders: Array[int], ids: Array[int], table: Array[int], firsts: Array[int], places: Array[int]
) -> int:
    """`table` is a hash table of first rows plus one, with a power of two for its size."""
    count, mask = 0, len(table) - 1
    for row in range(len(ids)):
        cell = (senders[row] * 73_856_093 + ids[row] * 19_349_663) >> 8 & mask
        first = table[cell] - 1
        while first >= 0 and (senders[first] != senders[row] or ids[first] != ids[row]):
            cell = (cell + 1) & mask
            first = table[cell] - 1
        if first >= 0:
            places[row] = places[first]
        else:
            table[cell], firsts[count], places[row] = row + 1, row, count
            count += 1
    return count
