"""Spreading a row's entries along their columns' links, which gives the sparse part of its scores.

The table is as in `linking.py`, but has several parts side by side, from `starts`. An entry sends `shares[e, part]`
along each link of a part, and `repeats[e]` to its own column.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled
from sparsemc.kernels.words import prefetch

_AHEAD = 2


@compiled
def spread(
    indptr: Array,
    indices: Array,
    shares: Array,
    repeats: Array,
    starts: Array,
    cols: Array,
    weights: Array,
    is_asked: bool,
    out_indptr: Array,
    out_indices: Array,
    out: Array,
) -> None:
    """Write the sums in CSR: at the cells that are asked for, or else at all that are reached, in any order."""
    sums, is_met = np.zeros(len(cols) + 1, np.float32), np.zeros(len(cols), np.uint8)
    met = np.empty(len(cols) + 1, np.uint32)
    for row in range(len(indptr) - 1):
        count = np.uintp(0)
        for e in range(indptr[row], indptr[row + 1]):
            i, coming = indices[e], indices[min(e + _AHEAD, len(indices) - 1)]
            for k in range(0, cols.shape[1], 16):
                prefetch(cols, coming * cols.shape[1] + k)
                prefetch(weights, coming * cols.shape[1] + k)
            met[count] = i
            count += np.uintp(is_met[i] == 0)
            is_met[i] = 1
            sums[i] += repeats[e]
            for part in range(len(starts) - 1):
                share = shares[e, part]
                for k in range(np.uintp(starts[part]), np.uintp(starts[part + 1] if share else 0)):
                    if weights[i, k] == 0:
                        break
                    j = np.uint32(cols[i, k])
                    met[count] = j
                    count += np.uintp(is_met[j] == 0)
                    is_met[j] = 1
                    sums[j] += share * weights[i, k]
        if not is_asked:
            out_indptr[row + 1] = out_indptr[row] + np.intp(count)
            for k in range(np.intp(count)):
                out_indices[out_indptr[row] + k] = met[k]
        for at in range(out_indptr[row], out_indptr[row + 1]):
            out[at] = sums[out_indices[at]]
        for j in met[:count]:
            sums[j], is_met[j] = 0, 0
