"""Holding entries out."""

import zlib

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import draw_cells
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix

# More than this would sharpen no figure, and would only cost training data and time.
_MOST_HELD_OUT = 2_000_000


def held_out_share(data: Matrix) -> float:
    return min(0.1, _MOST_HELD_OUT / data.entries)


def random_split(data: Matrix, share: float, seed: int, purpose: str = "test") -> tuple[Matrix, Matrix]:
    """Return the entries to train on, and `share` of them held out.

    A cell's side depends only on its two ids, the seed and the purpose. So a split survives appends,
    and splits for different purposes are independent and can be nested.
    """
    salt = np.uint64((seed * 0x9E3779B97F4A7C15 + zlib.crc32(purpose.encode())) % 2**64)
    keys = data.view.by_row(data.row_ids.keys), data.col_ids.keys
    train, held = (data.through(data.view.derive(_side, *keys, salt, share, side)) for side in (False, True))
    return train, held


def _side(block: Block, row_keys: Array, col_keys: Array, salt: np.uint64, share: float, held: bool) -> Block:
    return block.where((draw_cells(block.indptr, block.indices, row_keys, col_keys, salt) < share) == held)
