"""Kernels that find links between columns.

A table of links has a row for each column: `cols` are those that it links to, and `weights` descend. A weight of 0
ends a row. While a row is filled in, it is a heap.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, subroutine
from sparsemc.kernels.heaps import replace_worst
from sparsemc.kernels.words import mix, prefetch

# Rows of memory are fetched this many ahead of their use.
_AHEAD = 4
_PER_LINE = 16


@compiled
def find_entries(
    indptr: Array, indices: Array, first_col: int, strides: Array, starts: Array, places: Array
) -> None:
    """Write the place and the row of a slice's entries, by column. Of column j, every `strides[j]`-th is taken."""
    cursors, waits, row = starts.copy(), np.zeros(len(strides), np.int64), 0
    for e in range(len(indices)):
        j = np.uintp(indices[e] - first_col)
        if j < len(strides):
            if not waits[j]:
                while indptr[row + 1] <= e:
                    row += 1
                places[cursors[j], 0], places[cursors[j], 1] = e, row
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
    sums, met = np.empty(len(scales), np.float32), np.empty(len(scales) + 1, np.uint32)
    for j in range(len(sums)):  # quicker to compile than np.zeros
        sums[j] = 0
    for i in range(first, last):
        count = np.uintp(0)
        for at in range(starts[i], starts[i + 1]):
            far, near = min(at + 2 * _AHEAD, len(places) - 1), min(at + _AHEAD, len(places) - 1)
            prefetch(indptr, places[far, 1])
            prefetch(row_weights, places[far, 1])
            coming = np.int64(places[near, 0]) if is_ordered else indptr[places[near, 1]]
            for line in range(2 if is_ordered else 6):
                prefetch(indices, coming + line * _PER_LINE)
            place, row = np.int64(places[at, 0]), places[at, 1]
            start, stop = place + 1 if is_ordered else indptr[row], indptr[row + 1]
            length, offset = min(stop - start, len(fades)), 0
            if length < stop - start and not is_ordered:
                offset = int(np.int64(mix(np.uint64(place)) % np.uint64(stop - start)))
            weight = row_weights[row] * np.float32(strides[i])
            for k in range(np.uintp(length)):
                e = start + offset + np.intp(k)
                j = indices[np.uintp(e if e < stop else e - stop + start)]
                before = sums[j]
                met[count] = j
                count += np.uintp(before == 0)
                sums[j] = before + weight * fades[k]
        for k in range(count):
            j = met[k]
            score, sums[j] = sums[j] * scales[j], 0
            if score > weights[i, 0] and j != indices[places[starts[i], 0]]:
                replace_worst(weights, cols, i, cols.shape[1], score, int(np.intp(j)))


@subroutine
def _fill_gram(
    near: Array,
    size: int,
    cols: Array,
    weights: Array,
    number: Array,
    unscale: Array,
    hits: Array,
    gram: Array,
) -> None:
    """Write the entries that either neighbour's row has. A column that is no neighbour has a `number` past them."""
    width = np.uintp(cols.shape[1])
    for a in range(np.uintp(size)):
        for b in range(np.uintp(size)):
            gram[a, b] = 0
    for a in range(np.uintp(size)):
        j, coming, count = np.uintp(near[a]), near[min(int(np.intp(a)) + _AHEAD, size - 1)], np.uintp(0)
        for k in range(0, cols.shape[1], _PER_LINE):
            prefetch(cols, coming * cols.shape[1] + k)
            prefetch(weights, coming * cols.shape[1] + k)
        for k in range(width):
            if weights[j, k] == 0:
                break
            hits[count] = k
            count += np.uintp(number[np.uintp(cols[j, k])] < size)
        for hit in range(count):
            b = number[np.uintp(cols[j, hits[hit]])]
            gram[a, b] = gram[b, a] = max(gram[a, b], weights[j, hits[hit]] * unscale[b])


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
    number = np.empty(len(cols), np.uint16)
    for j in range(len(cols)):
        number[j] = width
    hits, gram = np.empty(width + 1, np.uint32), np.empty((width, width + _PER_LINE), np.float32)
    unscale, most, own, residual, direction, image = np.empty((6, width), np.float32)
    for i in range(first, last):
        near, size, x = cols[first_col + i], 0, out[i]
        while size < width and weights[first_col + i, size] > 0:
            j = near[size]
            number[j], unscale[size], own[size] = size, 1 / scales[j], diagonal[j]
            most[size] = np.float32(fill) * weights[j, width - 1]
            residual[size] = weights[first_col + i, size] / scales[j]
            size += 1
        _fill_gram(near, size, cols, weights, number, unscale, hits, gram)
        for a in range(size):
            number[near[a]], own_most, own_unscale = width, most[a], unscale[a]
            for b in range(np.uintp(size)):
                first_bound, second_bound = own_most * unscale[b], most[b] * own_unscale
                bound = first_bound if first_bound < second_bound else second_bound
                gram[a, b] = gram[a, b] if gram[a, b] > 0 else bound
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
                for b in range(np.uintp(size)):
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
