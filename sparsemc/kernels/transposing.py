"""Kernels that turn rows into columns, in two steps that each write to few enough places to stay in the cache.

Entries are first dealt into slices of 2**shift columns, and then each slice's are sorted by column.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled


@compiled
def deal_entries(
    indptr: Array,
    indices: Array,
    data: Array,
    first_row: int,
    shift: int,
    starts: Array,
    rows: Array,
    cols: Array,
    values: Array,
) -> None:
    """Write each entry's row, its column within the slice, and its value, unless `rows` or `values` is empty.

    `starts`, given as zeros, is left with where each slice's entries start.
    """
    for j in indices:
        starts[(j >> shift) + 1] += 1
    for k in range(len(starts) - 1):
        starts[k + 1] += starts[k]
    cursors, within = starts.astype(np.uintp), (1 << shift) - 1
    for i in range(len(indptr) - 1):
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            cursor = np.uintp(indices[e] >> shift)
            at = cursors[cursor]
            cursors[cursor] = at + np.uintp(1)
            cols[at] = indices[e] & within
            if len(rows):
                rows[at] = first_row + i
            if len(values):
                values[at] = data[e]


@compiled
def place_entries(
    rows: Array, cols: Array, values: Array, cursors: Array, indices: Array, data: Array
) -> None:
    """Write dealt entries at their columns' cursors."""
    for e in range(len(cols)):
        at = np.uintp(cursors[cols[e]])
        cursors[cols[e]] += 1
        indices[at] = rows[e]
        if len(data):
            data[at] = values[e]


@compiled
def add_by_position(positions: Array, values: Array, sums: Array) -> None:
    for e in range(len(positions)):
        sums[positions[e]] += values[e]
