"""Kernels that choose a block's entries or change their values."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.words import mix


@compiled
def draw_cells(
    indptr: Array, indices: Array, row_keys: Array, col_keys: Array, seed: np.uint64, draws: Array
) -> None:
    """Write a uniform number in [0, 1) for each entry, which depends only on its ids and the seed."""
    for i in range(len(indptr) - 1):
        row_key = mix(row_keys[i] + mix(seed + np.uint64(1)))
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            draws[e] = np.int64(mix(row_key ^ col_keys[indices[e]]) >> np.uint64(11)) * 2.0**-53


@compiled
def mix_pairs(first: Array, second: Array) -> Array:
    """Return 64 random bits for each pair of whole numbers."""
    bits = np.empty(len(first), np.uint64)
    for e in range(len(first)):
        bits[e] = mix(mix(second[e]) ^ np.uint64(first[e]))
    return bits


@compiled
def count_kept(indptr: Array, keep: Array) -> Array:
    """Return the `indptr` of the entries kept."""
    kept = np.zeros(len(indptr), np.int64)
    for i in range(len(indptr) - 1):
        count = kept[i]
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            count += keep[e]
        kept[i + 1] = count
    return kept


@compiled
def rescale(indptr: Array, indices: Array, data: Array, rows: Array, cols: Array, out: Array) -> None:
    """out = (data − row shift − column shift) × row scale × column scale, worked out in float64.

    `rows` and `cols` hold (shift, scale) pairs.
    """
    for i in range(len(indptr) - 1):
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            j = indices[e]
            out[e] = (data[e] - rows[i, 0] - cols[j, 0]) * rows[i, 1] * cols[j, 1]


@compiled
def add_residuals(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    data: Array,
    weights: Array | None,
    offsets: Array,
    sums: Array,
) -> float:
    """Add up each row's values less their columns' offsets. Return the sum of the squares of those terms."""
    squares = 0.0
    for i in range(first, last):
        row_sum = row_squares = 0.0
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            term = data[e] - offsets[indices[e]]
            weighted = term if weights is None else weights[e] * term
            row_sum += weighted
            row_squares += weighted * term
        sums[i] += row_sum
        squares += row_squares
    return squares


@compiled
def add_squares(first: int, last: int, indptr: Array, data: Array, squares: Array) -> None:
    for i in range(first, last):
        even = odd = 0.0
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            # Two sums take turns, so that each addition need not wait for the one before.
            even, odd = odd, even + np.float64(data[e]) ** 2
        squares[i] += even + odd


@compiled
def describe_rows(first: int, last: int, indptr: Array, data: Array, table: Array, facts: Array) -> None:
    """Update each row's facts: the sum and squares of its capped values about a centre, how many are capped, how many
    are fractions, and of those not capped, their count, lowest and highest. `table` holds (low, high, centre).
    """
    for i in range(first, last):
        low, high, centre = table[i, 0], table[i, 1], table[i, 2]
        lowest, highest = (facts[i, 5], facts[i, 6]) if facts[i, 4] else (np.inf, -np.inf)
        total = squares = 0.0
        capped = fractions = 0
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            value = np.float64(data[e])
            kept = min(max(value, low), high)
            total += kept - centre
            squares += (kept - centre) ** 2
            fractions += value != np.floor(value)
            if kept == value:
                lowest, highest = min(lowest, value), max(highest, value)
            else:
                capped += 1
        for at, more in enumerate((total, squares, float(capped), float(fractions))):
            facts[i, at] += more
        facts[i, 4] += indptr[i + 1] - indptr[i] - capped
        facts[i, 5], facts[i, 6] = lowest, highest


@inlined
def _standardised(value: float, table: Array, j: int) -> float:
    return (min(max(value, table[j, 0]), table[j, 1]) - table[j, 2]) / table[j, 3]  # type: ignore[no-any-return]


@compiled
def standardise(indices: Array, data: Array, cols: Array, out: Array) -> None:
    """out = (data, capped, − centre)/scale. `cols` holds (low, high, centre, scale)."""
    for e in range(len(indices)):
        out[e] = _standardised(data[e], cols, indices[e])


@compiled
def standardise_rows(indptr: Array, data: Array, rows: Array, out: Array) -> None:
    """The same for a transposed block."""
    for i in range(len(indptr) - 1):
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            out[e] = _standardised(data[e], rows, i)
