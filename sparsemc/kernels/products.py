"""Products of a CSR block with dense panels, in float32 or float64 and at any rank.

A sum over rows is kept in two parts. Kernels add to `recent`, in the working precision, and
every so often move the column they have just touched into the float64 `settled`. A column is
thus settled about once in 512 of its own entries, however they are spread, and no counter
is kept. The true sum is `settled + recent`.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.lanes import LANES, load, splat, store, total, widen
from sparsemc.kernels.words import mix

# A long row is summed in stretches of this many entries, to bound its rounding error.
_STRETCH = 1024


@inlined
def _row_times(indices: Array, data: Array, start: int, stop: int, dense: Array, panel: int) -> Array:
    product = splat(0, dense)
    for first in range(start, stop, _STRETCH):
        last = min(first + _STRETCH, stop)
        # Two sums, so that each addition need not wait for the one before.
        even, odd = splat(0, dense), splat(0, dense)
        for pair in range(np.uintp((last - first) // 2)):
            e = np.uintp(first + 2 * np.intp(pair))
            following = e + np.uintp(1)
            even = even + splat(data[e], dense) * load(dense, indices[e], panel)
            odd = odd + splat(data[following], dense) * load(dense, indices[following], panel)
        if (last - first) % 2:
            even = even + splat(data[last - 1], dense) * load(dense, indices[last - 1], panel)
        product = product + (even + odd)
    return product  # type: ignore[no-any-return]


@inlined
def _spread(
    indices: Array, data: Array, start: int, stop: int, row: Array, recent: Array, panel: int
) -> None:
    for e in range(np.uintp(start), np.uintp(stop)):
        j = indices[e]
        store(recent, j, panel, load(recent, j, panel) + splat(data[e], recent) * row)


@inlined
def _settle(indices: Array, due: int, stop: int, recent: Array, settled: Array) -> int:
    while due < stop:
        j = indices[due]
        for panel in range(recent.shape[1] // LANES):
            store(settled, j, panel, load(settled, j, panel) + widen(load(recent, j, panel)))
            store(recent, j, panel, splat(0, recent))
        # A fixed stride could fall in step with the rows, and never meet some column.
        due += 1 + int(mix(np.uint64(due) + np.uint64(len(indices))) >> np.uint64(54))
    return due


@compiled
def multiply(indptr: Array, indices: Array, data: Array, dense: Array, out: Array) -> None:
    """out = A @ dense."""
    for i in range(len(indptr) - 1):
        for panel in range(dense.shape[1] // LANES):
            store(out, i, panel, _row_times(indices, data, indptr[i], indptr[i + 1], dense, panel))


@compiled
def multiply_transposed(
    indptr: Array, indices: Array, data: Array, left: Array, recent: Array, settled: Array
) -> None:
    """Add A.T @ left to the sum."""
    due = 0
    for i in range(len(indptr) - 1):
        for panel in range(left.shape[1] // LANES):
            _spread(indices, data, indptr[i], indptr[i + 1], load(left, i, panel), recent, panel)
        due = _settle(indices, due, indptr[i + 1], recent, settled)


@compiled
def gram(
    indptr: Array, indices: Array, data: Array, dense: Array, left: Array, recent: Array, settled: Array
) -> None:
    """left += A @ dense, then add A.T @ left to the sum, reading A once. An empty `left` is zero."""
    due = 0
    for i in range(len(indptr) - 1):
        start, stop = indptr[i], indptr[i + 1]
        for panel in range(dense.shape[1] // LANES):
            row = _row_times(indices, data, start, stop, dense, panel)
            if len(left):
                row = row + load(left, i, panel)
                store(left, i, panel, row)
            _spread(indices, data, start, stop, row, recent, panel)
        due = _settle(indices, due, stop, recent, settled)


@compiled
def masked_product(indptr: Array, indices: Array, left: Array, right: Array, out: Array) -> None:
    """out = the entries of left @ right.T on the block's pattern."""
    for i in range(len(indptr) - 1):
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            terms = splat(0, left)
            for panel in range(left.shape[1] // LANES):
                terms = terms + load(left, i, panel) * load(right, indices[e], panel)
            out[e] = total(terms)
