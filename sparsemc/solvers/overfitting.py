"""Finding the columns that a fit has memorised: far better on their training entries than on held-out ones.

A spare dimension can come to serve one column. Each row's factor in it then stores that row's entry, which fits
the entry and predicts nothing. Solving the row again without the entry shows that.
"""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import aligned_zeros, as_panels
from sparsemc.kernels.products import masked_product
from sparsemc.matrix.block import Block
from sparsemc.matrix.draws import CellDraws, cell_draws
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.matrix.state import RowState
from sparsemc.solvers.row_rules import RidgeRule

_HELD_SHARE = 0.1
_STEPS = 5
_FEWEST_HELD = 5
_FAR_WORSE = 2.0


@dataclass(frozen=True)
class ColumnErrors:
    """Each column's mean squared errors on the same `entries`: held out, in training, and of its bias alone."""

    entries: Array
    held_out: Array
    training: Array
    of_bias: Array

    def memorised(self) -> Array:
        """Mark the columns whose error is far above the usual, and rises far more when entries are held out."""
        judged = self.entries >= _FEWEST_HELD
        if not judged.any():
            return np.asarray(judged)
        rise = self.held_out / np.maximum(self.training, 1e-30)
        rises_far = rise > _FAR_WORSE * self._chance * np.median(rise[judged])
        errs_far = self.held_out > _FAR_WORSE * self._chance * np.median(self.held_out[judged])
        return np.asarray(judged & rises_far & errs_far)

    def worse_than_bias(self) -> Array:
        return np.asarray(self.held_out > self._chance * self.of_bias)

    @property
    def _chance(self) -> Array:
        """A factor of three standard errors. That of the logarithm of a mean of n squares is about √(2/n)."""
        return np.asarray(np.exp(3 * np.sqrt(2 / np.maximum(self.entries, 1))))


def column_errors(
    data: Matrix, rule: RidgeRule, left: RowState, features: RowState, seed: int
) -> ColumnErrors:
    """Hold a tenth of each row's entries out, solve the row again, and predict them."""
    sums = Total(4, data.shape[1])
    draws = cell_draws(data, seed, "overfitting")
    run_pass(_add_errors, data.view, draws, rule, as_panels(rule.columns, np.float32), left, features, sums)
    entries = sums.value[0]
    return ColumnErrors(entries, *sums.value[1:] / np.maximum(entries, 1))


def _add_errors(
    block: Block, draws: CellDraws, rule: RidgeRule, columns: Array, left: Array, features: Array, sums: Array
) -> None:
    is_held = draws.of(block) < _HELD_SHARE
    held = block.where(is_held)
    refitted = aligned_zeros(left.shape, np.float32)
    refitted[:] = left
    rule.improve(block.where(~is_held), refitted, features, _STEPS)

    def squared_errors(rows: Array) -> Array:
        fitted = np.empty(len(held.data))
        means = as_panels(rows[:, : rule.columns.shape[1]], np.float32)
        masked_product(held.indptr, held.indices, means, columns, fitted)
        return np.bincount(held.indices, (held.data - fitted) ** 2, len(columns))

    sums[0] += np.bincount(held.indices, minlength=len(columns))
    sums[1] += squared_errors(refitted)
    sums[2] += squared_errors(left)
    sums[3] += squared_errors(rule.blank_rows(block.rows))
