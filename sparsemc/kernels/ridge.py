"""Ridge regressions by warm, diagonally preconditioned conjugate gradients, in float32.

Each row x minimises Σ weight·(x·z)² − 2·data·(x·z) + Σ ridge·(x − prior)², summed over its entries'
column vectors z. With no weights, that is least squares on the data. With `posterior_variance`, the variances of the z,
it is the expectation of the same. Vector where `free` is 0 hold constants.

A row's regression needs only its block. The columns' regressions are solved all at once, a pass a step.
"""

from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.lanes import LANES, ROW_STEP, Width, load_row, splat, store, total
from sparsemc.kernels.words import prefetch

# How many entries ahead to fetch: enough to cover a read from main memory.
_AHEAD = 32
_TINY = 1e-20


@inlined
def _fetch(table: Array, row: int, numbers: int) -> None:
    for at in range(0, numbers, LANES):
        prefetch(table, np.uintp(row) * np.uintp(table.shape[1]) + np.uintp(at))


@inlined
def _flushed(x: Any) -> Any:
    """Round away what would soon be denormal, and slow."""
    return (x + splat(1e-10, x)) - splat(1e-10, x)


@inlined
def _advance(
    x: Any, residual: Any, direction: Any, image: Any, diagonal: Any, size: float
) -> tuple[Any, Any, Any, float]:
    """Take one step. Where the curvature has vanished, stay."""
    curvature = total(direction * image)
    if not (size > _TINY and curvature > np.float32(1e-6) * total(direction * direction * diagonal)):
        return x, residual, splat(0, x), np.float32(0)  # type: ignore[return-value]
    step = splat(size / curvature, x)
    residual = residual - step * image
    scaled = residual / diagonal
    new_size = total(residual * scaled)
    return x + step * direction, residual, scaled + splat(new_size / size, x) * direction, new_size


@compiled
def solve_rows(
    width: Width,
    indptr: Array,
    indices: Array,
    data: Array,
    weights: Array | None,
    columns: Array,
    posterior_variance: Array | None,
    terms: Array,
    prior: Array | None,
    noise: float,
    steps: int,
    left: Array,
    sums: Array | None,
) -> tuple[float, float]:
    """Improve `left`. With `posterior_variance`, each of its rows is followed by its variances.

    `terms` has three rows: free, the ridge, and the ridge that each entry adds. To `sums` is added what
    starts the columns' regressions: each one's gradient, and then its diagonal.
    Return the expected squared error, and Σ 2·data·(x·z) − weight·(x·z)².
    """
    free, lanes = load_row(terms, 0, 0, width), ROW_STEP * len(width)
    zero, last = splat(0, free), np.uintp(max(len(indices) - 1, 0))
    error = explained = 0.0
    for i in range(len(indptr) - 1):
        start, stop = np.uintp(indptr[i]), np.uintp(indptr[i + 1])
        x, squares, doubts = load_row(left, i, 0, width), zero, zero
        ridge = load_row(terms, 1, 0, width) + splat(stop - start, free) * load_row(terms, 2, 0, width)
        residual = ridge * (zero - x if prior is None else load_row(prior, i, 0, width) - x)
        for e in range(start, stop):
            _fetch(columns, indices[min(e + np.uintp(_AHEAD), last)], lanes)
            z = load_row(columns, indices[e], 0, width)
            weight = np.float32(1) if weights is None else weights[e]
            residual = residual + splat(data[e] - weight * total(z * x), z) * z
            squares = squares + splat(weight, z) * z * z
            if posterior_variance is not None:
                _fetch(posterior_variance, indices[min(e + np.uintp(_AHEAD), last)], lanes)
                doubts = doubts + splat(weight, z) * load_row(posterior_variance, indices[e], 0, width)
        residual, ridge = (residual - doubts * x) * free, ridge + doubts
        diagonal = squares + ridge + splat(_TINY, x)
        direction = residual / diagonal
        size = total(residual * direction)
        enough = np.float32(1e-12) * size
        for step in range(steps):
            if size <= enough:
                break
            image = ridge * direction
            for e in range(start, stop):
                if sums is not None and step == 0 and e < start + np.uintp(_AHEAD):
                    _fetch(sums, indices[e], 2 * lanes)
                z = load_row(columns, indices[e], 0, width)
                weight = np.float32(1) if weights is None else weights[e]
                image = image + splat(weight * total(z * direction), z) * z
            x, residual, direction, size = _advance(x, residual, direction, image * free, diagonal, size)
        x, variance = _flushed(x), zero
        store(left, i, 0, x)
        if posterior_variance is not None:
            variance = splat(noise, x) / diagonal * free
            store(left, i, 1, variance)
            error += total(variance * (squares + doubts) + x * x * doubts)
        if sums is not None:
            moments = x * x + variance
            for e in range(start, stop):
                _fetch(sums, indices[min(e + np.uintp(_AHEAD), last)], 2 * lanes)
                j = indices[e]
                z = load_row(columns, j, 0, width)
                weight = np.float32(1) if weights is None else weights[e]
                fitted = total(z * x)
                miss = data[e] - weight * fitted
                if weights is None:
                    error += miss * miss
                else:
                    error += miss * miss / max(weight, np.float32(_TINY))
                    explained += fitted * (data[e] + miss)
                gradient = load_row(sums, j, 0, width) + splat(miss, x) * x
                if posterior_variance is not None:
                    gradient = gradient - splat(weight, x) * variance * z
                store(sums, j, 0, gradient)
                store(sums, j, 1, load_row(sums, j, 1, width) + splat(weight, x) * moments)
    return error, explained


@compiled
def column_product(
    width: Width,
    indptr: Array,
    indices: Array,
    weights: Array | None,
    left: Array,
    variances: bool | None,
    directions: Array,
    sums: Array,
) -> None:
    """Add each column's Hessian, less its ridge, times its direction. `variances`: `left` has them."""
    lanes, last = ROW_STEP * len(width), np.uintp(max(len(indices) - 1, 0))
    for i in range(len(indptr) - 1):
        x = load_row(left, i, 0, width)
        variance = x if variances is None else load_row(left, i, 1, width)
        for e in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            soon, j = indices[min(e + np.uintp(_AHEAD), last)], indices[e]
            _fetch(directions, soon, lanes)
            _fetch(sums, soon, lanes)
            direction = load_row(directions, j, 0, width)
            if weights is not None:
                direction = splat(weights[e], x) * direction
            image = load_row(sums, j, 0, width) + splat(total(x * direction), x) * x
            store(sums, j, 0, image if variances is None else image + variance * direction)


@compiled
def start_columns(
    width: Width,
    columns: Array,
    degrees: Array,
    terms: Array,
    prior: Array | None,
    sums: Array,
    directions: Array,
    sizes: Array,
) -> None:
    """Turn `sums` into each column's residual and whole diagonal, and set its first direction."""
    free = load_row(terms, 0, 0, width)
    for j in range(len(columns)):
        z = load_row(columns, j, 0, width)
        ridge = load_row(terms, 1, 0, width) + splat(degrees[j], z) * load_row(terms, 2, 0, width)
        pull = splat(0, z) - z if prior is None else load_row(prior, j, 0, width) - z
        residual = (load_row(sums, j, 0, width) + ridge * pull) * free
        diagonal = load_row(sums, j, 1, width) + ridge + splat(_TINY, z)
        store(sums, j, 0, residual)
        store(sums, j, 1, diagonal)
        store(directions, j, 0, residual / diagonal)
        sizes[j] = total(residual * residual / diagonal)


@compiled
def step_columns(
    width: Width,
    columns: Array,
    degrees: Array,
    terms: Array,
    images: Array,
    sums: Array,
    directions: Array,
    sizes: Array,
) -> None:
    """Take one step in every column, given `column_product` of the directions."""
    free = load_row(terms, 0, 0, width)
    for j in range(len(columns)):
        z, direction = load_row(columns, j, 0, width), load_row(directions, j, 0, width)
        ridge = load_row(terms, 1, 0, width) + splat(degrees[j], z) * load_row(terms, 2, 0, width)
        image = (load_row(images, j, 0, width) + ridge * direction) * free
        residual, diagonal = load_row(sums, j, 0, width), load_row(sums, j, 1, width)
        z, residual, direction, sizes[j] = _advance(z, residual, direction, image, diagonal, sizes[j])
        store(columns, j, 0, _flushed(z))
        store(sums, j, 0, residual)
        store(directions, j, 0, direction)
