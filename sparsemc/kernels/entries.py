"""Kernels that choose a block's entries or change their values."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled
from sparsemc.kernels.words import mix


@compiled
def draw_cells(indptr: Array, indices: Array, row_keys: Array, col_keys: Array, seed: np.uint64) -> Array:
    """Return a uniform number in [0, 1) for each entry, which depends only on its ids and the seed."""
    draws = np.empty(len(indices))
    for i in range(len(indptr) - 1):
        row_key = mix(row_keys[i] + mix(seed + np.uint64(1)))
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            draws[e] = np.int64(mix(row_key ^ col_keys[indices[e]]) >> np.uint64(11)) * 2.0**-53
    return draws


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
def sweep_biases(
    indptr: Array,
    indices: Array,
    data: Array,
    weights: Array | None,
    mean: float,
    col_bias: Array,
    row_shrinkage: float,
    row_sums: Array,
    col_sums: Array,
) -> tuple[float, float]:
    """Sum each row less the column biases, then each column less the row biases that follow.

    Return the sums of squares of the terms, for the rows and for the columns.
    """
    row_squares = col_squares = 0.0
    for i in range(len(indptr) - 1):
        entries = range(np.uintp(indptr[i]), np.uintp(indptr[i + 1]))
        row_sum = degree = 0.0
        for e in entries:
            weight = 1.0 if weights is None else weights[e]
            term = data[e] - mean - col_bias[indices[e]]
            degree += weight
            row_sum += weight * term
            row_squares += weight * term * term
        row_sums[i] = row_sum
        row_bias = row_sum / (degree + row_shrinkage)
        for e in entries:
            weight = 1.0 if weights is None else weights[e]
            term = data[e] - mean - row_bias
            col_sums[indices[e]] += weight * term
            col_squares += weight * term * term
    return row_squares, col_squares


@compiled
def add_squares(indices: Array, data: Array, col_squares: Array) -> None:
    for e in range(len(indices)):
        col_squares[indices[e]] += np.float64(data[e]) ** 2


@compiled
def describe_columns(indices: Array, data: Array, cols: Array, facts: Array) -> None:
    """Update each column's facts: the sum and squares of its capped values about a centre, how many are capped,
    how many are fractions, and its largest negated and plain value. `cols` holds (low, high, centre).
    """
    for e in range(len(indices)):
        j, value = indices[e], np.float64(data[e])
        kept = min(max(value, cols[j, 0]), cols[j, 1])
        facts[j, 0] += kept - cols[j, 2]
        facts[j, 1] += (kept - cols[j, 2]) ** 2
        facts[j, 2] += kept != value
        facts[j, 3] += value != np.floor(value)
        if kept == value:
            facts[j, 4], facts[j, 5] = max(facts[j, 4], -value), max(facts[j, 5], value)


@compiled
def standardise(indices: Array, data: Array, cols: Array, out: Array) -> None:
    """out = (data, capped, − centre)/scale. `cols` holds (low, high, centre, scale)."""
    for e in range(len(indices)):
        j = indices[e]
        out[e] = (min(max(data[e], cols[j, 0]), cols[j, 1]) - cols[j, 2]) / cols[j, 3]
