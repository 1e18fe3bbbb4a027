"""Ridge regressions by warm, diagonally preconditioned conjugate gradients, in float32.

Each row x minimises Σ weight·(data − x·z)² + Σ ridge·(x − prior)², where z is the row of `table` that an entry names.
With a `bonus`, each entry also takes bonus·data·(2·x·z − 1) off that loss, as implicit feedback needs. With `doubts`,
the sums of the variances of the z, it is the expectation of the same. Lanes where `free` is 0 hold constants.

The entries come in through two sums, `_survey` and `_curve`. If a row's entries are all in one tile, `solve` takes
those as it goes. If not, `add_survey` and `add_curve` add them up over the tiles, and `solve` is given their record.
"""

from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.lanes import ROW_STEP, Width, fetch_row, load_row, splat, store, total

# How many entries ahead to fetch: enough to cover a read from main memory.
_AHEAD, _FARTHEST = 32, 256
# A long row is summed in stretches of this many entries, to bound its rounding error.
_STRETCH = 2048
_TINY = 1e-20


@inlined
def _survey(
    width: Width,
    start: int,
    stop: int,
    indices: Array,
    data: Array,
    weights: Array | None,
    bonus: float,
    table: Array,
    x: Any,
) -> tuple[Any, Any, float]:
    """Return the loss's gradient at x, halved and negated, the diagonal of its Hessian, and the loss."""
    last, zero = np.uintp(len(indices) - 1), splat(0, x)
    gradient, squares, loss = zero, zero, 0.0
    for first in range(start, stop, _STRETCH):
        some_gradient, some_squares, some_loss = zero, zero, np.float32(0)
        for e in range(np.uintp(first), np.uintp(min(first + _STRETCH, stop))):
            fetch_row(table, indices[min(e + np.uintp(_AHEAD), last)], 0, width)
            z = load_row(table, indices[e], 0, width)
            fitted = total(z * x)
            miss = data[e] - fitted
            if weights is None:
                some_gradient = some_gradient + splat(miss, z) * z
                some_squares = some_squares + z * z
                some_loss += miss * miss
            else:
                extra = np.float32(bonus) * data[e]
                some_gradient = some_gradient + splat(weights[e] * miss + extra, z) * z
                some_squares = some_squares + splat(weights[e], z) * z * z
                some_loss += weights[e] * miss * miss + extra * (np.float32(1) - fitted - fitted)
        gradient, squares, loss = gradient + some_gradient, squares + some_squares, loss + float(some_loss)
    return gradient, squares, loss


@inlined
def _curve(
    width: Width,
    start: int,
    stop: int,
    indices: Array,
    weights: Array | None,
    table: Array,
    direction: Any,
    ahead: int,
) -> Any:
    """Return the loss's Hessian, halved, times the direction."""
    last, image = np.uintp(len(indices) - 1), splat(0, direction)
    for first in range(start, stop, _STRETCH):
        some = splat(0, direction)
        for e in range(np.uintp(first), np.uintp(min(first + _STRETCH, stop))):
            if ahead:
                fetch_row(table, indices[min(e + np.uintp(ahead), last)], 0, width)
            z = load_row(table, indices[e], 0, width)
            along = total(z * direction)
            some = some + splat(along if weights is None else weights[e] * along, z) * z
        image = image + some
    return image


@compiled
def add_survey(
    first: int,
    last: int,
    indptr: Array,
    width: Width,
    indices: Array,
    data: Array,
    weights: Array | None,
    bonus: float,
    table: Array,
    start: Array,
    sums: Array,
    tallies: Array,
) -> None:
    """Add to each row's gradient and diagonal, which are side by side, and to its loss and its count of entries."""
    for i in range(first, last):
        x = load_row(start, i, 0, width)
        gradient, squares, loss = _survey(
            width, indptr[i], indptr[i + 1], indices, data, weights, bonus, table, x
        )
        store(sums, i, 0, load_row(sums, i, 0, width) + gradient)
        store(sums, i, 1, load_row(sums, i, 1, width) + squares)
        tallies[i, 0] += loss
        tallies[i, 1] += indptr[i + 1] - indptr[i]


@compiled
def add_curve(
    first: int,
    last: int,
    indptr: Array,
    width: Width,
    indices: Array,
    weights: Array | None,
    table: Array,
    directions: Array,
    images: Array,
) -> None:
    for i in range(first, last):
        direction = load_row(directions, i, 0, width)
        if total(direction * direction):
            image = _curve(width, indptr[i], indptr[i + 1], indices, weights, table, direction, _AHEAD)
            store(images, i, 0, load_row(images, i, 0, width) + image)


@compiled
def solve(
    first: int,
    last: int,
    indptr: Array,
    width: Width,
    indices: Array,
    data: Array,
    weights: Array | None,
    bonus: float,
    table: Array,
    record: Array | None,
    terms: Array,
    prior: Array,
    doubts: Array,
    row_weights: Array,
    noise: float,
    steps: int,
    tol: float,
    start: Array,
    means: Array,
    variances: Array,
    tallies: Array,
) -> None:
    """Take `steps` from `start` to `means`. Leave each row's expected loss there, and its degree, in `tallies`.

    A row stops sooner once its squared residual has fallen to the share `tol`.
    `terms` has three rows: free, the ridge, and the ridge that each entry adds. `prior`, `doubts`, `row_weights` and
    `variances` may be empty. A `record` has a survey and then the curves so far, side by side, and comes with its
    `tallies`. If it has too few for the steps, `means` gets the direction of the next curve.
    """
    free = load_row(terms, 0, 0, width)
    zero = splat(0, free)
    known = steps if record is None else record.shape[1] // (ROW_STEP * len(width)) - 2
    for i in range(first, last):
        x = origin = load_row(start, i, 0, width)
        if record is None:
            gradient, squares, loss = _survey(
                width, indptr[i], indptr[i + 1], indices, data, weights, bonus, table, x
            )
            tallies[i, 1] = indptr[i + 1] - indptr[i]
        else:
            gradient, squares, loss = (
                load_row(record, i, 0, width),
                load_row(record, i, 1, width),
                tallies[i, 0],
            )
        lightness = splat(1 / row_weights[i] if len(row_weights) else 1, x)
        ridge = lightness * (
            load_row(terms, 1, 0, width) + splat(tallies[i, 1], x) * load_row(terms, 2, 0, width)
        )
        doubt = load_row(doubts, i, 0, width) if len(doubts) else zero
        centre = load_row(prior, i, 0, width) if len(prior) else zero
        residual = (gradient - doubt * x + ridge * (centre - x)) * free
        ridge = ridge + doubt
        diagonal = squares + ridge + splat(_TINY, x)
        inverse = free / diagonal
        direction = residual * inverse
        size = total(residual * direction)
        enough = max(np.float32(tol) * size, np.float32(_TINY))
        gradients = gradient + gradient
        for step in range(known):
            if not size > enough:
                break
            if record is None:
                # This row is in the cache by now, so the memory is free to fetch the next.
                ahead = min(indptr[i + 1] - indptr[i], _FARTHEST) + _AHEAD if step == 1 else 0
                curve = _curve(width, indptr[i], indptr[i + 1], indices, weights, table, direction, ahead)
            else:
                curve = load_row(record, i, 2 + step, width)
            image = (curve + ridge * direction) * free
            curvature = total(direction * image)
            if not curvature > np.float32(1e-6) * total(direction * direction * diagonal):
                direction = zero
                break
            length = splat(size / curvature, x)
            x, gradients, residual = (
                x + length * direction,
                gradients - length * curve,
                residual - length * image,
            )
            before, size = size, total(residual * residual * inverse)
            direction = residual * inverse + splat(size / before, x) * direction
        if known < steps:
            store(means, i, 0, direction if size > enough else zero)
            continue
        # Round away what would soon be denormal, and slow.
        x = (x + splat(1e-10, x)) - splat(1e-10, x)
        store(means, i, 0, x)
        variance = splat(noise, x) * lightness * inverse
        if len(variances):
            store(variances, i, 0, variance)
        # A quadratic falls by the move times the sum of its gradients at the two ends.
        tallies[i, 0] = loss + total(variance * (squares + doubt) + x * x * doubt - (x - origin) * gradients)
