"""Where to cut the rows into blocks."""

import math

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.passes import even_cuts

_FEWEST_ENTRIES = 1 << 16
MOST_ROWS = 1 << 17
# Sorting a block takes about 100 bytes an entry, and may have a fifth of a thread's memory.
_MEMORY_PER_ENTRY = 500


def block_entries(entries: int, thread_memory: int) -> int:
    """Return a block's size. It grows as √entries, to balance the cost of each block against their number."""
    return max(min(math.isqrt(entries << 15), thread_memory // _MEMORY_PER_ENTRY), _FEWEST_ENTRIES)


def cut_rows(row_entries: Array, target: int, old_bounds: Array) -> Array:
    """Return the blocks' bounds. An old bound stays unless its block is under half the target."""
    costs = row_entries + max(target / MOST_ROWS, 1)
    before = np.concatenate([[0], np.cumsum(costs)])
    bounds = [0]
    for stop in np.unique([*old_bounds, len(costs)])[1:].tolist():
        start = bounds[-1]
        size = before[stop] - before[start]
        if size >= target / 2 or stop == len(costs):
            bounds += [start + cut for cut in even_cuts(costs[start:stop], max(round(size / target), 1))[1:]]
    return np.array(bounds)
