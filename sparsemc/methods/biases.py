"""The baseline: a mean, plus a shrunken bias for each row and column."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import sweep_biases
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.methods.values import value_summary
from sparsemc.model.factored import Factored
from sparsemc.model.model import Estimate

_SWEEPS = 6
_USUAL_SHRINKAGE = 5.0
_SHRINKAGES = np.geomspace(1e-2, 1e6, 65)


@dataclass(frozen=True)
class Biases:
    """`spread` is about the RMS of what they leave, and is never zero."""

    mean: float
    rows: Array
    cols: Array
    spread: float

    def estimate(self, data: Matrix) -> Estimate:
        left = data.view.by_row(self.rows[:, None])
        offset = self.mean + np.append(self.cols, 0)
        values = Factored(left, np.ones((len(offset), 1)), offset, offset)
        return Estimate(0, values, value_summary(data).limits(data.shape[1]))


@per_matrix
def biases(data: Matrix) -> Biases:
    """Fit the biases. How far to shrink them is learned too, so data that have none get none."""
    summary, (row_degrees, col_degrees) = value_summary(data), data.degrees
    row_shrinkage, cols = _USUAL_SHRINKAGE, np.zeros(data.shape[1])
    for _ in range(_SWEEPS):
        col_sums = Total(data.shape[1])
        sums, squares = zip(
            *run_pass(_sweep, data.view, summary.mean, cols, row_shrinkage, col_sums), strict=True
        )
        row_sums, (row_squares, col_squares) = np.concatenate(sums), np.sum(squares, axis=0)
        rows = row_sums / (row_degrees + row_shrinkage)
        row_shrinkage = likeliest_shrinkage(row_sums, row_degrees, row_squares)
        cols = col_sums.value / (col_degrees + likeliest_shrinkage(col_sums.value, col_degrees, col_squares))
    left_over = max(col_squares - cols @ col_sums.value, 1e-12 * col_squares) / data.entries
    return Biases(summary.mean, rows, cols, float(np.sqrt(left_over)) or (summary.high - summary.low) or 1.0)


def _sweep(
    block: Block, mean: float, cols: Array, shrinkage: float, col_sums: Array
) -> tuple[Array, tuple[float, float]]:
    row_sums = np.empty(block.rows)
    return row_sums, sweep_biases(*block.csr, mean, cols, shrinkage, row_sums, col_sums)


def likeliest_shrinkage(sums: Array, counts: Array, squares: float) -> float:
    """Return noise variance over bias variance, by the profile likelihood of a random-effects model."""
    if not squares:
        return _USUAL_SHRINKAGE
    groups = np.bincount(counts)
    sizes = np.flatnonzero(groups)
    explained = np.bincount(counts, sums**2 / squares)[sizes] @ (1 / (sizes[:, None] + _SHRINKAGES))
    deviance = counts.sum() * np.log(np.maximum(1 - explained, 1e-12))
    deviance += groups[sizes] @ np.log1p(sizes[:, None] / _SHRINKAGES)
    # A weak prior, which decides only where the data cannot.
    return float(_SHRINKAGES[np.argmin(deviance + np.log(_SHRINKAGES / _USUAL_SHRINKAGE) ** 2 / 9)])
