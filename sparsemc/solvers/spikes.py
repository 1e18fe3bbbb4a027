"""Finding the dimensions of a fit that serve only a few rows or columns.

Early on, a prior holds back a row of unusually large values, and a spare dimension takes up its entries.
That fits them, but predicts nothing else in the row. Without that dimension, the row uses the true ones.
"""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.low_rank import tall_gram
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.solvers.alternating import balancing

# A spike rests on fewer rows, or columns, than this.
_WIDTH = 10
# Only one that stands this far out of the noise can mislead.
_PROMINENCE = 100


@dataclass(frozen=True)
class Despiking:
    """Rotations of the two sides that set the spikes to zero, and the singular values that are left."""

    row_rotation: Array
    col_rotation: Array
    sizes: Array


def despiking(left: RowState, columns: ColumnState, rank: int, noise: float) -> Despiking | None:
    """Return None if there are no spikes."""
    shape, row_gram = (len(left), len(columns)), tall_gram(left)
    row_rotation, col_rotation = balancing(row_gram, tall_gram(columns), rank)
    sizes = np.diag(row_rotation.T @ row_gram @ row_rotation)[:rank]
    spreads = summed(_spread, left, row_rotation, rank), summed(_spread, columns, col_rotation, rank)
    spiky = np.zeros(rank, bool)
    for length, (fourth_powers, shares) in zip(shape, spreads, strict=True):
        few = min(_WIDTH, length / 30)
        spiky |= (sizes**2 < few * fourth_powers) & (shares < few)
    spiky &= sizes**2 > _PROMINENCE * noise * max(shape)
    if not spiky.any():
        return None
    # Much smaller dimensions would only grow into the same spikes again.
    kept = ~spiky & (sizes >= 0.05 * sizes[spiky].max())
    row_rotation[:, :rank] *= kept
    col_rotation[:, :rank] *= kept
    return Despiking(row_rotation.astype(np.float32), col_rotation.astype(np.float32), sizes * kept)


def _spread(lanes: Array, rotation: Array, rank: int) -> Array:
    """Sum each dimension's fourth powers, and its shares of the rows' lengths.

    A true dimension may be dominated by a few large rows too, but it has a share in the small ones.
    """
    factors = lanes @ rotation[:, :rank].astype(np.float32)
    return np.array(
        [np.sum(np.square(factors**2, dtype=np.float64), axis=0), np.sum(unit_rows(factors) ** 2, axis=0)]
    )
