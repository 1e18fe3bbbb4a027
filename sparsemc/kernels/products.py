"""Products of a CSR block with dense panels, in float32 or float64 and at any rank."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.lanes import LANES, load, splat, store, total
from sparsemc.kernels.words import prefetch

# A long row is summed in stretches of this many entries, to bound its rounding error.
_STRETCH = 1024
# How many entries ahead to fetch: enough to cover a read from main memory.
_AHEAD = 32


@inlined
def _term(indices: Array, data: Array | None, e: np.uintp, dense: Array, panel: int) -> Array:
    soon = indices[min(e + np.uintp(_AHEAD), np.uintp(len(indices) - 1))]
    prefetch(dense, np.uintp(soon) * np.uintp(dense.shape[1]) + np.uintp(LANES * panel))
    row: Array = load(dense, indices[e], panel)
    return row if data is None else splat(data[e], dense) * row


@inlined
def _stretch_times(
    indices: Array, data: Array | None, start: int, stop: int, dense: Array, panel: int
) -> Array:
    # Two sums, so that each addition need not wait for the one before.
    even, odd = splat(0, dense), splat(0, dense)
    for pair in range(np.uintp((stop - start) // 2)):
        e = np.uintp(start + 2 * np.intp(pair))
        even = even + _term(indices, data, e, dense, panel)
        odd = odd + _term(indices, data, e + np.uintp(1), dense, panel)
    if (stop - start) % 2:
        even = even + _term(indices, data, np.uintp(stop - 1), dense, panel)
    return even + odd  # type: ignore[no-any-return]


@compiled
def multiply(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    data: Array | None,
    dense: Array,
    scales: Array,
    out: Array,
) -> None:
    """out += diag(scales) @ A @ dense, in these rows. Without `data`, A's entries are ones. `scales` may be empty."""
    for i in range(first, last):
        stop = indptr[i + 1]
        for panel in range(dense.shape[1] // LANES):
            # Kahan's sum of the stretches.
            product = lost = splat(0, dense)
            for start in range(indptr[i], stop, _STRETCH):
                more = _stretch_times(indices, data, start, min(start + _STRETCH, stop), dense, panel) - lost
                before, product = product, product + more
                lost = (product - before) - more
            scale = splat(scales[i] if len(scales) else 1, dense)
            store(out, i, panel, load(out, i, panel) + scale * product)


@compiled
def masked_product(indptr: Array, indices: Array, left: Array, right: Array, out: Array) -> None:
    """out = the entries of left @ right.T on the block's pattern."""
    for i in range(len(indptr) - 1):
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            terms = splat(0, left)
            for panel in range(left.shape[1] // LANES):
                terms = terms + load(left, i, panel) * load(right, indices[e], panel)
            out[e] = total(terms)


@compiled
def paired_products(
    cells: Array, rows: Array, cols: Array, first_col: int, left: Array, right: Array, out: Array
) -> None:
    """out = the entries of left @ right.T at some cells, for any width. `right` starts at `first_col`."""
    width = np.uintp(right.shape[1])
    for e in cells:
        i, j = rows[e], np.uintp(cols[e] - first_col)
        even = odd = 0.0
        for d in range(width):
            even, odd = odd, even + np.float64(left[i, d]) * right[j, d]
        out[e] = even + odd
