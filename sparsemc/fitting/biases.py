"""The baseline: a mean, plus a shrunken bias for each row and column."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.preprocessing import preprocessed
from sparsemc.kernels.entries import sweep_biases
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.solvers.losses import Link, Squares, weighted
from sparsemc.solvers.measurements import Entries, Offsets
from sparsemc.solvers.row_rules import LinearRule

_SWEEPS = 6
_REWEIGHTINGS = 5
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
            Factored.by_column(data.view.bounds, known), cold_start=known + self.noise / self.row_shrinkage
        )
        rule = LinearRule(np.zeros((cols, 0)), np.zeros(cols), 1.0, offset, self.row_shrinkage)
        return Estimate(0, values, Folding(linear=rule), own_fallback=True, variance=variance)


def baseline(data: Matrix) -> Estimate:
    prepared = preprocessed(data)
    return prepared.restore(biases(prepared.data).estimate(prepared.data))


@per_matrix
def biases(data: Matrix) -> Biases:
    """Fit the biases of preprocessed data."""
    return _least_squares(data.view, *data.degrees)


def fitted_offsets(view: View, loss: Squares | Link) -> Offsets:
    """Fit biases under any loss, by iteratively reweighted least squares."""
    rows = np.zeros(view.shape[0])
    offset = np.zeros(view.shape[1] + 1)
    for _ in range(_REWEIGHTINGS if isinstance(loss, Link) else 1):
        working = view.derive(_working_response, loss, view.by_row(rows), offset)
        fitted = _least_squares(working, *Entries(working).hessian_diagonal)
        rows, offset = fitted.rows, fitted.offset
    return Offsets(view.by_row(rows[:, None]), offset, fitted.row_shrinkage * loss.usual_curvature)


def _working_response(block: Block, loss: Squares | Link, rows: Array, offset: Array) -> Block:
    fitted = block.per_entry(rows) + offset[block.indices]
    hessian_diagonal = loss.hessian_diagonal(block, fitted)
    response = fitted - loss.gradients(block, fitted) / hessian_diagonal
    return Block(block.indptr, block.indices, response, {"weight": hessian_diagonal / loss.usual_curvature})


def _least_squares(view: View, row_degrees: Array, col_degrees: Array) -> Biases:
    """How far to shrink the biases is learned, so data that have none get none. A degree is a sum of weights."""
    total, entries = np.sum(run_pass(_sum_and_count, view), axis=0)
    mean = float(total / row_degrees.sum())
    shrinkage = _USUAL_SHRINKAGE
    cols = np.zeros(view.shape[1])
    for _ in range(_SWEEPS):
        col_sums, row_shrinkage = Total(view.shape[1]), shrinkage
        sums, squares = zip(*run_pass(_sweep, view, mean, cols, row_shrinkage, col_sums), strict=True)
        row_sums, (row_squares, col_squares) = np.concatenate(sums), np.sum(squares, axis=0)
        shrinkage = _likeliest_shrinkage(row_sums, row_degrees, row_squares, entries)
        col_shrinkage = _likeliest_shrinkage(col_sums.value, col_degrees, col_squares, entries)
        cols = col_sums.value / (col_degrees + col_shrinkage)
    rows = np.concatenate(run_pass(_row_sums, view, mean + cols)) / (row_degrees + row_shrinkage)
    # The penalised sum of squares, which unlike the plain one is not flattered by fitting.
    left_over = col_squares - cols @ col_sums.value + row_shrinkage * (rows @ rows)
    return Biases(mean, rows, cols, max(float(left_over / entries), 0), row_shrinkage, col_shrinkage)


def _sum_and_count(block: Block) -> tuple[float, int]:
    return float(weighted(block, block.data).sum(dtype=np.float64)), len(block.data)


def _row_sums(block: Block, shift: Array) -> Array:
    return block.row_sums(weighted(block, block.data - shift[block.indices]))


def _sweep(
    block: Block, mean: float, cols: Array, shrinkage: float, col_sums: Array
) -> tuple[Array, tuple[float, float]]:
    row_sums = np.empty(block.rows)
    weights = block.beside.get("weight")
    return row_sums, sweep_biases(*block.csr, weights, mean, cols, shrinkage, row_sums, col_sums)


def _likeliest_shrinkage(sums: Array, degrees: Array, squares: float, entries: float) -> float:
    """Return noise variance over bias variance, by the profile likelihood of a random-effects model."""
    if not squares:
        return _USUAL_SHRINKAGE
    counts = np.ceil(degrees).astype(np.intp)
    groups = np.bincount(counts)
    sizes = np.flatnonzero(groups)
    explained = np.bincount(counts, sums**2 / squares)[sizes] @ (1 / (sizes[:, None] + _SHRINKAGES))
    deviance = entries * np.log(np.maximum(1 - explained, 1e-12))
    deviance += groups[sizes] @ np.log1p(sizes[:, None] / _SHRINKAGES)
    # A weak prior, which decides only where the data cannot.
    return float(_SHRINKAGES[np.argmin(deviance + np.log(_SHRINKAGES / _USUAL_SHRINKAGE) ** 2 / 9)])
