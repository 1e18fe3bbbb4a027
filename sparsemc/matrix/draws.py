"""A random number for each cell, by which entries are held out."""

import zlib
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import draw_cells
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import Blockwise, combined


@dataclass(frozen=True)
class CellDraws:
    row_keys: Array
    col_keys: Array
    salt: np.uint64

    def of(self, block: Block) -> Array:
        # NumPy asks for huge pages, and Numba does not.
        draws = np.empty(len(block.indices))
        draw_cells(block.indptr, block.indices, self.row_keys, self.col_keys, self.salt, draws)
        return draws


def cell_draws(data: Matrix, seed: int, purpose: str) -> Blockwise:
    """Return each block's `CellDraws`: a number from 0 to 1 that depends on a cell's ids, the seed and the purpose.

    So a split survives appends, and splits for different purposes are independent and can be nested.
    """
    salt = np.uint64((int(seed) * 0x9E3779B97F4A7C15 + zlib.crc32(purpose.encode())) % 2**64)
    return combined(CellDraws, data.view.by_row(data.row_ids.keys), data.col_ids.keys, salt)
