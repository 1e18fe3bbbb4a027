"""One alternating sweep towards the nearest matrix in the unit max-norm ball, where factors' rows are within 1."""

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.kernels.panels import as_panels
from sparsemc.kernels.products import multiply_transposed
from sparsemc.linalg.block_products import block_times, sampled_product
from sparsemc.linalg.low_rank import LowRank, gram_of, tall_gram
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import ColumnSums, Total
from sparsemc.matrix.state import NewRowState
from sparsemc.matrix.view import View

_DAMPING, _NEWTON_STEPS = 0.02, 5


class _Metric:
    """The other factor's Gram matrix, damped."""

    def __init__(self, gram: Array) -> None:
        squares, self._directions = np.linalg.eigh(gram)
        self.gram, self._squares = gram, squares + _DAMPING * squares[-1] + 1e-12

    def step(self, rows: Array, pull: Array, density: Array) -> Array:
        """Return for each row the d that minimises ½·density·dᵀ·metric·d − pull·d, with ‖row + d‖ ≤ 1."""
        curvature = density[:, None] * self._squares
        target = pull @ self._directions + (rows @ self._directions) * curvature
        shift = np.zeros((len(rows), 1))
        # Newton's method on 1/‖z‖ = 1 rises monotonically from no shift.
        for _ in range(_NEWTON_STEPS):
            z = target / (curvature + shift)
            size = _dots(z, z)
            shift = np.maximum(
                shift + (np.sqrt(size) - 1) * size / (_dots(z, z / (curvature + shift)) + 1e-100), 0
            )
        z = target / (curvature + shift)
        return np.asarray((z / np.sqrt(np.maximum(_dots(z, z), 1))) @ self._directions.T - rows)

    def improved(self, rows: Array, product: Array) -> Array:
        return np.asarray(rows + self.step(rows, product - rows @ self.gram, np.ones(1)))


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second)[:, None])


def sweep_whole(target: Operator, x: LowRank) -> LowRank:
    """Distance is over all cells."""
    left = x.left.mapped(_Metric(gram_of(x.right)).improved, x.rank, target.times(x.right))
    return LowRank(left, _Metric(tall_gram(left)).improved(x.right, target.transposed_times(left)))


def sweep_on_pattern(target: View, x: LowRank, col_degrees: Array) -> LowRank:
    """Distance is over the pattern. The mean metric gives each row a direction, and its own entries a length."""
    cols, entries = len(x.right), col_degrees.sum()
    left, pulls = NewRowState(target.bounds, (x.rank,), np.float64), ColumnSums(cols, x.rank, np.float64)
    metric, right = _Metric((x.right.T * col_degrees) @ x.right / entries), as_panels(x.right, np.float64)
    gram = added(run_pass(_sweep_rows, target, x.left, right, metric, left, pulls))
    move, squares = _Metric(gram / entries).step(x.right, pulls.value, col_degrees + 1e-3), Total(cols)
    run_pass(_add_squares, target, left.state, as_panels(move, np.float64), squares)
    return LowRank(left.state, x.right + _lengths(pulls.value, move, squares.value) * move)


def _lengths(pull: Array, move: Array, squares: Array) -> Array:
    return np.asarray(np.clip(_dots(pull, move) / (squares[:, None] + 1e-100), 0, 1))


def _sweep_rows(
    target: Block, old: Array, right: Array, metric: _Metric, new: Array, pulls: tuple[Array, Array]
) -> Array:
    residuals = target.data - sampled_product(target, old, right)
    pull = block_times(target, right, residuals)[:, : old.shape[1]]
    move = metric.step(old, pull, target.degrees + 1e-3)
    effect = sampled_product(target, move, right)
    lengths = _lengths(pull, move, target.row_sums(effect**2))
    new[:] = old + lengths * move
    residuals -= target.per_entry(lengths[:, 0]) * effect
    multiply_transposed(target.indptr, target.indices, residuals, as_panels(new, np.float64), *pulls)
    return np.asarray((new.T * target.degrees) @ new)


def _add_squares(block: Block, left: Array, move: Array, squares: Array) -> None:
    squares += np.bincount(block.indices, sampled_product(block, left, move) ** 2, len(squares))
