"""The directions of dense vectors."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.block_products import block_times
from sparsemc.matrix.block import Block


def unit_rows(dense: Array) -> Array:
    return np.asarray(dense / np.maximum(np.linalg.norm(dense, axis=1, keepdims=True), 1e-30))


def mean_direction(block: Block, col_vectors: Array) -> Array:
    """Return the direction of the sum of each row's columns' vectors."""
    return unit_rows(block_times(block, col_vectors, np.ones(len(block.indices), np.float32)))
