"""Weighted ridge regressions of all a block's rows at once, at any rank and in float64."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels
from sparsemc.linalg.block_products import block_times, sampled_product
from sparsemc.matrix.block import Block


def solve_regressions(block: Block, weights: Array, columns: Array, ridge: Array, gradient: Array) -> Array:
    """Solve (Σ weight·z·zᵀ + diag(ridge))·x = gradient for each row, where z are its columns' vectors."""
    rank, panels = columns.shape[1], as_panels(columns, np.float64)
    diagonal = block_times(block, columns**2, weights) + ridge + 1e-300
    x, residual = np.zeros_like(gradient), gradient.copy()
    direction = residual / diagonal
    size = first = np.sum(residual * direction, axis=1)
    for _ in range(2 * rank):
        if not (going := size > 1e-14 * first).any():
            break
        image = block_times(block, panels, weights * sampled_product(block, direction, panels))[:, :rank]
        image += ridge * direction
        curvature = np.sum(direction * image, axis=1)
        step = np.divide(size, curvature, out=np.zeros_like(size), where=going & (curvature > 0))[:, None]
        x, residual = x + step * direction, residual - step * image
        before, size = size, np.sum(residual**2 / diagonal, axis=1)
        direction = residual / diagonal + (going * size / np.maximum(before, 1e-300))[:, None] * direction
    return x
