"""Products of a CSR block with dense panels, in float32 or float64 and at any rank."""

from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.lanes import LANES, ROW_STEP, Width, fetch_row, load, load_row, splat, store, total

# A long row is summed in stretches of this many entries, to bound its rounding error.
_STRETCH = 1024
# How many entries ahead to fetch: enough to cover a read from main memory.
_AHEAD = 32


def part_width(dense: Array) -> Width:
    """Return how much of each row `multiply` should take at once. Lines that are fetched together come sooner."""
    panels = dense.shape[1] // LANES
    return (0,) * (LANES // ROW_STEP) * next(count for count in (2, 3, 1) if panels % count == 0)


@inlined
def _term(width: Width, indices: Array, data: Array | None, e: np.uintp, dense: Array, part: int) -> Any:
    fetch_row(dense, indices[min(e + np.uintp(_AHEAD), np.uintp(len(indices) - 1))], part, width)
    row = load_row(dense, indices[e], part, width)
    return row if data is None else splat(data[e], row) * row


@compiled
def multiply(
    first: int,
    last: int,
    indptr: Array,
    width: Width,
    indices: Array,
    data: Array | None,
    dense: Array,
    scales: Array,
    out: Array,
) -> None:
    """out += diag(scales) @ A @ dense, in these rows. Without `data`, A's entries are ones. `scales` may be empty."""
    for i in range(first, last):
        for part in range(dense.shape[1] // (ROW_STEP * len(width))):
            old = load_row(out, i, part, width)
            product = lost = zero = splat(0, old)
            for start in range(indptr[i], indptr[i + 1], _STRETCH):
                stop = min(start + _STRETCH, indptr[i + 1])
                # Two sums, so that each addition need not wait for the one before.
                even, odd = zero, zero
                for pair in range(np.uintp((stop - start) // 2)):
                    e = np.uintp(start + 2 * np.intp(pair))
                    even = even + _term(width, indices, data, e, dense, part)
                    odd = odd + _term(width, indices, data, e + np.uintp(1), dense, part)
                if (stop - start) % 2:
                    even = even + _term(width, indices, data, np.uintp(stop - 1), dense, part)
                # Kahan's sum of the stretches.
                more = even + odd - lost
                before, product = product, product + more
                lost = (product - before) - more
            store(out, i, part, old + splat(scales[i] if len(scales) else 1, old) * product)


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
