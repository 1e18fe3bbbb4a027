"""Products of one block with dense vectors."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels, zero_panels
from sparsemc.kernels.products import masked_product, multiply
from sparsemc.matrix.block import Block


def block_times(block: Block, dense: Array, data: Array | None = None) -> Array:
    """Return the block, or its pattern holding `data`, times `dense`."""
    product = zero_panels(block.rows, dense.shape[1], dense.dtype)
    multiply(
        block.indptr,
        block.indices,
        block.data if data is None else data,
        as_panels(dense, dense.dtype),
        product,
    )
    return product[:, : dense.shape[1]]


def sampled_product(block: Block, left: Array, right: Array) -> Array:
    """Return left·rightᵀ on the block's pattern, in `right`'s precision."""
    values = np.empty(len(block.indices), right.dtype)
    masked_product(
        block.indptr, block.indices, as_panels(left, right.dtype), as_panels(right, right.dtype), values
    )
    return values
