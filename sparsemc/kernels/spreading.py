"""Spreading a row's entries along their columns' links, which gives the sparse part of its scores."""

import threading
from typing import NamedTuple

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, subroutine
from sparsemc.kernels.words import prefetch

_AHEAD = 2


class Sparse(NamedTuple):
    """Rows' entries in CSR, and a table of links as in `linking.py`, with several parts side by side from `starts`.

    An entry sends `shares[e, part]` along each link of a part, and `repeats[e]` to its own column.
    """

    indptr: Array
    indices: Array
    shares: Array
    repeats: Array
    starts: Array
    cols: Array
    weights: Array


class Tally(NamedTuple):
    """One row's sum at each column, and the columns that it has met. Between rows, the sums are zeros."""

    sums: Array
    met: Array


_of_thread = threading.local()


def tally_for(cols: int) -> Tally:
    """Return this thread's own. Clearing a new one would take longer than making a list."""
    if not hasattr(_of_thread, "tally") or len(_of_thread.tally.sums) <= cols:
        _of_thread.tally = Tally(np.zeros(cols + 1, np.float32), np.empty(cols + 2, np.uint32))
    tally: Tally = _of_thread.tally
    return tally


@subroutine
def spread(sparse: Sparse, row: int, tally: Tally) -> int:
    """Add up one row's scores, and return how many columns it meets. A sum that was met is never exactly 0."""
    indptr, indices, shares, repeats, starts, cols, weights = sparse
    sums, met = tally
    count, trace = np.uintp(0), np.float32(1e-30)
    for e in range(indptr[row], indptr[row + 1]):
        i, ahead = indices[e], min(e + _AHEAD, len(indices) - 1)
        coming = np.intp(indices[ahead])
        for part in range(len(starts) - 1):
            if shares[ahead, part]:
                for k in range(starts[part], starts[part + 1], 16):
                    prefetch(cols, coming * cols.shape[1] + k)
                    prefetch(weights, coming * cols.shape[1] + k)
        if repeats[e]:
            met[count] = i
            count += np.uintp(sums[i] == 0)
            sums[i] = sums[i] + repeats[e] or trace
        for part in range(len(starts) - 1):
            share = shares[e, part]
            for k in range(np.uintp(starts[part]), np.uintp(starts[part + 1] if share else 0)):
                weight, j = weights[i, k], np.uint32(cols[i, k])
                if weight == 0:
                    break
                before = sums[j]
                met[count] = j
                count += np.uintp(before == 0)
                sums[j] = before + share * weight or trace
    return np.intp(count)  # type: ignore[return-value]


@compiled
def sparse_scores(sparse: Sparse, tally: Tally, indptr: Array, cols: Array) -> Array:
    """Return the scores of some cells of the same rows, which are in CSR."""
    scores, (sums, met) = np.empty(len(cols), np.float32), tally
    for row in range(len(indptr) - 1):
        count = spread(sparse, row, tally)
        for at in range(indptr[row], indptr[row + 1]):
            scores[at] = sums[cols[at]]
        for at in range(count):
            sums[met[at]] = 0
    return scores
