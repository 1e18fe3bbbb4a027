"""Which cells the pattern ties together at all.

Each column starts with a random direction, and rows and columns take their neighbours' mean direction in
turn. Well-linked parts soon agree. Separate components, and the far ends of a band, never do.
"""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.lanes import LANES
from sparsemc.kernels.panels import as_panels
from sparsemc.kernels.products import multiply_transposed
from sparsemc.linalg.orthogonal import mean_direction, unit_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import ColumnSums
from sparsemc.matrix.state import NewRowState, RowState

_STEPS = 24
# Unrelated directions in 16 dimensions come this close about once in 100,000.
CLOSE = 0.85


@dataclass(frozen=True)
class Places:
    """Unit vectors. A cell is tied to the data if its row's and its column's have a product of CLOSE or more."""

    rows: RowState
    cols: Array


@per_matrix
def places(data: Matrix) -> Places | None:
    """Return None if the whole pattern is tied together."""
    filled = data.degrees[1] > 0
    cols = unit_rows(np.random.default_rng(0).standard_normal((data.shape[1], LANES), np.float32))
    for _ in range(_STEPS):
        sums = ColumnSums(data.shape[1], LANES, np.float32)
        run_pass(_spread, data.view.without_values(), as_panels(cols, np.float32), sums)
        cols = unit_rows(sums.value).astype(np.float32)
        if (cols[filled] @ unit_rows(cols.sum(axis=0, keepdims=True)).T).min() > np.sqrt((1 + CLOSE) / 2):
            return None
    rows = NewRowState(data.view.bounds, (LANES,), np.float32)
    run_pass(_place_rows, data.view.without_values(), cols, rows)
    return Places(rows.state, cols)


def _spread(block: Block, cols: Array, sums: tuple[Array, Array]) -> None:
    rows = as_panels(mean_direction(block, cols), np.float32)
    multiply_transposed(block.indptr, block.indices, np.ones(len(block.indices), np.float32), rows, *sums)


def _place_rows(block: Block, cols: Array, rows: Array) -> None:
    rows[:] = mean_direction(block, cols)
