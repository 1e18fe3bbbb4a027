"""Which cells the pattern ties together at all.

Each column starts with a random direction, and rows and columns take their neighbours' mean direction in
turn. Well-linked parts soon agree. Separate components, and the far ends of a band, never do.
"""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.lanes import LANES
from sparsemc.linalg.operator import Operator
from sparsemc.linalg.orthogonal import random_like, unit_rows
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass, summed
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.view import View

_STEPS = 24
# Unrelated directions in 16 dimensions come this close about once in 100,000.
CLOSE = 0.85


@dataclass(frozen=True)
class Places:
    """Unit vectors. A cell is tied to the data if its row's and its column's have a product of CLOSE or more."""

    rows: RowState
    cols: ColumnState


@per_matrix
def places(data: Matrix) -> Places | None:
    """Return None if the whole pattern is tied together."""
    pattern, filled = Operator(data.view.without_values()), ColumnState.of(data.degrees[1] > 0)
    cols = random_like(ColumnState.blank(data.shape[1], 0), LANES, (0,)).viewed(unit_rows, LANES)
    for _ in range(_STEPS):
        cols = pattern.transposed_times(row_places(data.view, cols)).mapped(unit_rows, LANES)
        middle = unit_rows(summed(_sum, cols)[None])[0]
        if min(run_pass(_farthest, cols, filled, middle)) > np.sqrt((1 + CLOSE) / 2):
            return None
    return Places(row_places(data.view, cols), cols)


def row_places(view: View, cols: ColumnState) -> RowState:
    """Return the direction of the sum of each row's columns' places."""
    return Operator(view.without_values()).times(cols, np.float32).viewed(unit_rows, cols.shape[1])


def _sum(cols: Array) -> Array:
    return np.asarray(cols.sum(axis=0))


def _farthest(cols: Array, filled: Array, middle: Array) -> float:
    return float((cols[filled] @ middle).min(initial=1))
