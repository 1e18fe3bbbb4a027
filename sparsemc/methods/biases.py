"""The baseline: a mean, plus a shrunken bias for each row and column."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import sweep_biases
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.methods.conditioning import conditioned
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.model.rules import LinearRule

_SWEEPS = 6
_USUAL_SHRINKAGE = 5.0
_SHRINKAGES = np.geomspace(1e-2, 1e6, 65)


@dataclass(frozen=True)
class Biases:
    """`noise` is the variance of what they leave. A bias is its sum over (its degree + a shrinkage)."""

    mean: float
    rows: Array
    cols: Array
    noise: float
    row_shrinkage: float
    col_shrinkage: float

    @property
    def offset(self) -> Array:
        return np.append(self.mean + self.cols, self.mean)

    def estimate(self, data: Matrix) -> Estimate:
        offset, cols = self.offset, data.shape[1]
        values = Factored(data.view.by_row(self.rows[:, None]), np.ones((cols + 1, 1)), offset, offset)
        # Only a new row's bias is in doubt, so that a row folded in needs no variance of its own.
        known = self.noise * (1 + 1 / (np.append(data.degrees[1], 0) + self.col_shrinkage))
        variance = dataclasses.replace(
            Factored.by_column(data.view.bounds, known), rowless=known + self.noise / self.row_shrinkage
        )
        rule = LinearRule(np.zeros((cols, 0)), np.zeros(cols), 1.0, offset, self.row_shrinkage)
        return Estimate(0, values, Folding(linear=rule), own_fallback=True, variance=variance)


def baseline(data: Matrix) -> Estimate:
    prepared = conditioned(data)
    return prepared.restore(biases(prepared.data).estimate(prepared.data))


@per_matrix
def biases(data: Matrix) -> Biases:
    """Fit the biases of conditioned data. How far to shrink them is learned, so data that have none get none."""
    (row_degrees, col_degrees), mean = data.degrees, sum(run_pass(_sum, data.view)) / data.entries
    shrinkage, cols = _USUAL_SHRINKAGE, np.zeros(data.shape[1])
    for _ in range(_SWEEPS):
        col_sums, row_shrinkage = Total(data.shape[1]), shrinkage
        sums, squares = zip(*run_pass(_sweep, data.view, mean, cols, row_shrinkage, col_sums), strict=True)
        row_sums, (row_squares, col_squares) = np.concatenate(sums), np.sum(squares, axis=0)
        shrinkage = likeliest_shrinkage(row_sums, row_degrees, row_squares)
        col_shrinkage = likeliest_shrinkage(col_sums.value, col_degrees, col_squares)
        cols = col_sums.value / (col_degrees + col_shrinkage)
    rows = np.concatenate(run_pass(_row_sums, data.view, mean + cols)) / (row_degrees + row_shrinkage)
    # The penalised sum of squares, which unlike the plain one is not flattered by fitting.
    left_over = col_squares - cols @ col_sums.value + row_shrinkage * (rows @ rows)
    return Biases(mean, rows, cols, max(float(left_over), 0) / data.entries, row_shrinkage, col_shrinkage)


def _sum(block: Block) -> float:
    return float(block.data.sum(dtype=np.float64))


def _row_sums(block: Block, shift: Array) -> Array:
    return block.row_sums(block.data - shift[block.indices])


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
