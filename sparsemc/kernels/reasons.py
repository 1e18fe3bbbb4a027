"""What each entry of a row adds to the scores of its listed columns. Amounts are entries × places in the list."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled
from sparsemc.kernels.heaps import NO_COLUMN, is_worse, replace_worst
from sparsemc.kernels.spreading import Sparse, Tally


@compiled
def add_links(sparse: Sparse, tally: Tally, first: int, rows: Array, listed: Array, amounts: Array) -> None:
    """Add the sparse part, for the entries from `first` on, which are in these `rows`."""
    _, indices, shares, repeats, starts, cols, weights = sparse
    places = tally.sums
    for at in range(len(rows)):
        e, own = first + at, listed[rows[at]]
        for place in range(len(own)):
            if own[place] != NO_COLUMN:
                places[own[place]] = place + 1
        i = indices[e]
        if places[i]:
            amounts[at, int(places[i]) - 1] += repeats[e]
        for part in range(len(starts) - 1):
            for k in range(starts[part], starts[part + 1]):
                if weights[i, k] == 0:
                    break
                if places[cols[i, k]]:
                    amounts[at, int(places[cols[i, k]]) - 1] += shares[e, part] * weights[i, k]
        for col in own:
            if col != NO_COLUMN:
                places[col] = 0


@compiled
def keep_largest(rows: Array, indices: Array, amounts: Array, largest: Array, cols: Array) -> None:
    """Put the entries that add anything into the heaps, of which each row has one for each place."""
    for at in range(len(rows)):
        col = int(np.intp(indices[at]))
        for place in range(amounts.shape[1]):
            heap, amount = rows[at] * amounts.shape[1] + place, amounts[at, place]
            if amount > 0 and is_worse(largest[heap, 0], cols[heap, 0], amount, col):
                replace_worst(largest, cols, heap, largest.shape[1], amount, col)
