"""Kernels that find links between columns.

A table of links has a row for each column: `cols` are those that it links to, and `weights` descend. A weight of 0
ends a row. While a row is filled in, it is a heap.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled
from sparsemc.kernels.heaps import replace_worst
from sparsemc.kernels.words import mix, prefetch


@compiled
def find_entries(indices: Array, first_col: int, strides: Array, starts: Array, places: Array) -> None:
    """Write where a slice's columns occur, each from its `starts`. Of column j, every `strides[j]`-th is taken."""
    cursors, waits = starts.copy(), np.zeros(len(strides), np.int64)
    for e in range(len(indices)):
        j = np.uintp(indices[e] - first_col)
        if j < len(strides):
            if not waits[j]:
                places[cursors[j]] = e
                cursors[j] += 1
                waits[j] = strides[j]
            waits[j] -= 1


@compiled
def count_together(
    first: int,
    last: int,
    starts: Array,
    places: Array,
    strides: Array,
    indptr: Array,
    indices: Array,
    row_weights: Array,
    fades: Array,
    is_ordered: bool,
    scales: Array,
    cols: Array,
    weights: Array,
) -> None:
    """Link each column to those with the most weight in a window on each of its rows, times their `scales`.

    `fades` weighs the places in the window. If the rows are ordered, it starts after the column's own entry, and
    otherwise anywhere, wrapping round.
    """
    sums, met = np.zeros(len(scales), np.float32), np.empty(len(scales) + 1, np.uint32)
    for i in range(first, last):
        count, row = 0, 0
        for at in range(starts[i], starts[i + 1]):
            place, high = np.int64(places[at]), len(indptr) - 1
            prefetch(indices, places[min(at + 2, len(places) - 1)])
            while high - row > 1:
                middle = (row + high) >> 1
                row, high = (middle, high) if indptr[middle] <= place else (row, middle)
            start, stop = indptr[row], indptr[row + 1]
            length = min(stop - (place + 1 if is_ordered else start), len(fades))
            e = place + 1 if is_ordered else start + np.int64(mix(np.uint64(place)) % np.uint64(stop - start))
            weight = row_weights[row] * np.float32(strides[i])
            for k in range(np.uintp(length)):
                j = indices[np.uintp(e)]
                met[np.uintp(count)] = j
                count += sums[j] == 0
                sums[j] += weight * fades[k]
                e = e + 1 if e + 1 < stop else start
        for j in met[:count]:
            score, sums[j] = sums[j] * scales[j], 0
            if score > weights[i, 0] and j != indices[places[starts[i]]]:
                replace_worst(weights, cols, i, cols.shape[1], score, int(np.intp(j)))


@compiled
def regress_on_neighbours(
    first: int,
    last: int,
    _indptr: Array,
    first_col: int,
    cols: Array,
    weights: Array,
    scales: Array,
    diagonal: Array,
    fill: float,
    steps: int,
    out: Array,
) -> None:
    """Write the coefficients of each column's ridge regression on its neighbours, by conjugate gradients.

    The table is of the Gram matrix's largest entries, times their columns' `scales`. An entry that both of its rows
    lack is taken as the share `fill` of the most that it could be. `diagonal` includes the ridge.
    """
    width = cols.shape[1]
    number = np.full(len(cols), width, np.uint16)
    listed, gram = np.empty((width, width + 1), np.float32), np.empty((width, width), np.float32)
    unscale, most, own, residual, direction, image = np.empty((6, width), np.float32)
    for i in range(first, last):
        near, size, x = cols[first_col + i], 0, out[i]
        while size < width and weights[first_col + i, size] > 0:
            j = near[size]
            number[j], unscale[size], own[size] = size, 1 / scales[j], diagonal[j]
            most[size] = np.float32(fill) * weights[j, width - 1]
            residual[size] = weights[first_col + i, size] / scales[j]
            size += 1
        for a in range(size):
            for b in range(size):
                listed[a, b] = 0
            for k in range(width):
                if weights[near[a], k] == 0:
                    break
                listed[a, number[np.uintp(cols[near[a], k])]] = weights[near[a], k]
        for a in range(size):
            number[near[a]] = width
            for b in range(size):
                entry = max(listed[a, b] * unscale[b], listed[b, a] * unscale[a])
                gram[a, b] = entry if entry > 0 else min(most[a] * unscale[b], most[b] * unscale[a])
            gram[a, a], direction[a] = own[a], 0
        before = np.inf
        for _ in range(steps):
            squares = curvature = 0.0
            for a in range(size):
                squares += residual[a] ** 2 / own[a]
            for a in range(size):
                direction[a], image[a] = residual[a] / own[a] + squares / before * direction[a], 0
            for a in range(size):
                along = direction[a]
                for b in range(size):
                    image[b] += along * gram[a, b]
            for a in range(size):
                curvature += direction[a] * image[a]
            # The filled-in matrix need not be positive definite. If it is, this is at least ridge/diagonal.
            if not curvature > 0.1 * squares > 1e-20:
                break
            for a in range(size):
                x[a] += squares / curvature * direction[a]
                residual[a] -= squares / curvature * image[a]
            before = squares


@compiled
def outgoing_links(
    first_col: int,
    neighbours: Array,
    coefficients: Array,
    diagonal: Array,
    cols: Array,
    weights: Array,
) -> None:
    """Link each column of a slice to those whose regressions weigh it most.

    The precision matrix is symmetric, so i's coefficient on j also estimates j's on i. That is the link wherever j's
    own regression lacks i, as that of a popular column must lack most.
    """
    for j in range(len(neighbours)):
        for k in range(neighbours.shape[1]):
            i = int(neighbours[j, k] - first_col)
            if 0 <= i < len(cols) and coefficients[j, k] > weights[i, 0]:
                replace_worst(weights, cols, i, cols.shape[1], coefficients[j, k], j)
    for i in range(len(cols)):
        source = np.int32(first_col + i)
        for k in range(neighbours.shape[1]):
            j = int(np.intp(neighbours[source, k]))
            weight = coefficients[source, k] * diagonal[j] / diagonal[source]
            if weight > weights[i, 0]:
                is_listed = False
                for place in range(neighbours.shape[1]):
                    is_listed |= neighbours[j, place] == source
                if not is_listed:
                    replace_worst(weights, cols, i, cols.shape[1], weight, j)
