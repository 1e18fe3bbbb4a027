"""Row and column biases under any loss, by Newton's steps. How far to shrink them is learned."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.matrix.view import View
from sparsemc.model.losses import Link, Squares
from sparsemc.optimisation.measurements import Offsets

_SWEEPS = 12
_USUAL_SHRINKAGE = 5.0


def fitted_offsets(view: View, loss: Squares | Link) -> Offsets:
    usual, (rows, cols) = loss.usual_curvature, (np.zeros(length) for length in view.shape)
    row_ridge = col_ridge = _USUAL_SHRINKAGE * usual
    mean = 0.0
    for _ in range(_SWEEPS):
        sums = Total(2, len(cols))
        found = run_pass(_sweep, view, loss, view.by_row(rows), mean + cols, row_ridge, sums)
        new_rows, row_curvatures, costs = zip(*found, strict=True)
        rows, (slopes, curvatures) = np.concatenate(new_rows), sums.value
        # Each column's best value, against which the mean is fitted jointly with the biases.
        pulls, trust = curvatures * (mean + cols) - slopes, 1 / (curvatures + col_ridge)
        mean = float(pulls @ trust / (curvatures @ trust + 1e-3))
        cols = (pulls - curvatures * mean) * trust
        # A likelihood has its own scale, and squares have that of their noise.
        noise = 1.0 if isinstance(loss, Link) else max(2 * sum(costs) / max(curvatures.sum(), 1e-300), 1e-12)
        used, col_ridge = row_ridge, _learned_ridge(cols, curvatures, col_ridge, noise, usual)
        row_ridge = _learned_ridge(rows, np.concatenate(row_curvatures), row_ridge, noise, usual)
    return Offsets(view.by_row(rows[:, None]), np.append(mean + cols, mean), used)


def _sweep(
    block: Block, loss: Squares | Link, rows: Array, cols: Array, ridge: float, sums: Array
) -> tuple[Array, Array, float]:
    fitted = block.per_entry(rows) + cols[block.indices]
    curvatures = block.row_sums(loss.curvatures(block, fitted))
    rows = rows - (block.row_sums(loss.slopes(block, fitted)) + ridge * rows) / (curvatures + ridge)
    fitted = block.per_entry(rows) + cols[block.indices]
    for total, terms in zip(sums, (loss.slopes(block, fitted), loss.curvatures(block, fitted)), strict=True):
        total += np.bincount(block.indices, terms, len(total))
    return rows, curvatures, loss.value(block, fitted)


def _learned_ridge(biases: Array, curvatures: Array, ridge: float, noise: float, usual: float) -> float:
    """MacKay's update: the noise, times how many biases the data determine, over their sum of squares."""
    determined = float(np.sum(curvatures / (curvatures + ridge)))
    return float(np.clip(noise * determined / max(float(biases @ biases), 1e-300), 0.1 * usual, 1e6 * usual))
