"""The baseline: a mean, plus a shrunken bias for each row and column."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.preprocessing import preprocessed
from sparsemc.kernels.entries import add_residuals
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import along_columns
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import in_runs, summed
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.tiles import Tiles, along_rows
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.solvers.losses import Link, Squares, weighted
from sparsemc.solvers.measurements import Entries, Offsets
from sparsemc.solvers.row_rules import LinearRule

_SWEEPS = 6
# The sweeps end sooner if the columns' biases move by less than this share of the noise's variance.
_SETTLED = 1e-7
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
        values = Factored(
            data.view.by_row(self.rows[:, None]),
            ColumnState.blank(cols + 1, 1, np.float64).viewed(np.ones_like, 1),
            offset,
            offset,
        )
        # Only a new row's bias is in doubt, so that a row folded in needs no variance of its own.
        known = self.noise * (1 + 1 / (np.append(data.degrees[1], 0) + self.col_shrinkage))
        variance = dataclasses.replace(
            Factored.by_column(data.view.bounds, known), cold_start=known + self.noise / self.row_shrinkage
        )
        rule = LinearRule(
            ColumnState.blank(cols, 0, np.float64), np.zeros(cols), 1.0, offset, self.row_shrinkage
        )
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
    total, entries = summed(_sum_and_count, view)
    mean = float(total / row_degrees.sum())
    shrinkage = _USUAL_SHRINKAGE
    cols, by_rows, by_cols = np.zeros(view.shape[1]), along_rows(view, 8), along_columns(view, 8)
    for _ in range(_SWEEPS):
        row_sums, row_squares = _residual_sums(by_rows, ColumnState.of(mean + cols))
        row_shrinkage = shrinkage
        rows = row_sums / (row_degrees + row_shrinkage)
        col_sums, col_squares = _residual_sums(by_cols, view.by_row(mean + rows))
        shrinkage = _likeliest_shrinkage(row_sums, row_degrees, row_squares, entries)
        col_shrinkage = _likeliest_shrinkage(col_sums, col_degrees, col_squares, entries)
        before, cols = cols, col_sums / (col_degrees + col_shrinkage)
        if shrinkage == row_shrinkage and col_degrees @ (cols - before) ** 2 <= _SETTLED * col_squares:
            break
    rows = _residual_sums(by_rows, ColumnState.of(mean + cols))[0] / (row_degrees + row_shrinkage)
    # The penalised sum of squares, which unlike the plain one is not flattered by fitting.
    left_over = col_squares - cols @ col_sums + row_shrinkage * (rows @ rows)
    return Biases(mean, rows, cols, max(float(left_over / entries), 0), row_shrinkage, col_shrinkage)


def _sum_and_count(block: Block) -> tuple[float, int]:
    return float(weighted(block, block.data).sum(dtype=np.float64)), len(block.data)


def _residual_sums(tiles: Tiles, offsets: RowState) -> tuple[Array, float]:
    """Return the sums of one side's values less the other side's offsets, and the sum of those terms' squares."""
    sums = tiles.new(dtype=np.float64)
    squares = summed(_add_residuals, tiles, tiles.across(offsets), sums)
    return np.asarray(sums.state), float(squares)


def _add_residuals(tile: Block, offsets: Array, sums: Array) -> float:
    return float(sum(in_runs(add_residuals, *tile.csr, tile.beside.get("weight"), offsets, sums)))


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
