"""One alternating sweep towards the nearest matrix in the unit max-norm ball, where factors' rows are within 1."""

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels
from sparsemc.linalg.block_products import block_times, sampled_product
from sparsemc.linalg.low_rank import LowRank, gram_of, tall_gram
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.passes import summed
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
    return LowRank(
        left, _Metric(tall_gram(left)).improved(x.right, np.asarray(target.transposed_times(left)))
    )


def sweep_on_pattern(target: View, x: LowRank, col_degrees: Array, dtype: DTypeLike) -> LowRank:
    """Distance is over the pattern. The mean metric gives each row a direction, and its own entries a length."""
    entries, left = col_degrees.sum(), x.left.new(x.rank, dtype=np.float64)
    metric, right = _Metric((x.right.T * col_degrees) @ x.right / entries), as_panels(x.right, dtype)
    gram = summed(_sweep_rows, target, x.left, right, metric, left)
    pulls = np.asarray(
        Operator(target.derive(_residuals, left.state, right)).transposed_times(
            left.state.viewed(np.asarray, x.rank, dtype, dtype=dtype)
        )
    )
    move = _Metric(gram / entries).step(x.right, pulls, col_degrees + 1e-3)
    squares = column_sums(target.derive(_squared_effects, left.state, as_panels(move, dtype)))
    return LowRank(left.state, x.right + _lengths(pulls, move, squares) * move)


def _lengths(pull: Array, move: Array, squares: Array) -> Array:
    return np.asarray(np.clip(_dots(pull, move) / (squares[:, None] + 1e-100), 0, 1))


def _sweep_rows(target: Block, old: Array, right: Array, metric: _Metric, new: Array) -> Array:
    pull = block_times(_residuals(target, old, right), right)[:, : old.shape[1]]
    move = metric.step(old, pull, target.degrees + 1e-3)
    new[:] = old + _lengths(pull, move, target.row_sums(_squared_effects(target, move, right).data)) * move
    return np.asarray((new.T * target.degrees) @ new)


def _residuals(target: Block, left: Array, right: Array) -> Block:
    return Block(target.indptr, target.indices, target.data - sampled_product(target, left, right))


def _squared_effects(target: Block, left: Array, right: Array) -> Block:
    return Block(target.indptr, target.indices, sampled_product(target, left, right) ** 2)
