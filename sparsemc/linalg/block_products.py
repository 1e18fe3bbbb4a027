"""Products of one block with dense vectors, and the ridge regressions of all its rows that they solve."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels, zero_panels
from sparsemc.kernels.products import masked_product, multiply, part_width
from sparsemc.matrix.block import Block


def block_times(block: Block, dense: Array, data: Array | None = None) -> Array:
    """Return the block, or its pattern holding `data`, times `dense`."""
    product = zero_panels(block.rows, dense.shape[1], dense.dtype)
    values = block.data if data is None else data
    panels = as_panels(dense, dense.dtype)
    multiply(
        0, block.rows, block.indptr, part_width(panels), block.indices, values, panels, np.empty(0), product
    )
    return product[:, : dense.shape[1]]


def sampled_product(block: Block, left: Array, right: Array) -> Array:
    """Return left·rightᵀ on the block's pattern, in `right`'s precision."""
    values = np.empty(len(block.indices), right.dtype)
    masked_product(
        block.indptr, block.indices, as_panels(left, right.dtype), as_panels(right, right.dtype), values
    )
    return values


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
