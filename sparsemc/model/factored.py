"""A matrix of estimates, as factors."""

import functools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels
from sparsemc.kernels.products import masked_product
from sparsemc.matrix.passes import Blockwise, combined
from sparsemc.matrix.state import RowState


@dataclass(frozen=True)
class Factored:
    """Cell (i, j) is left[i]·right[j] + offset[j], or rowless[j] for a row without entries.

    The three column-side arrays end with one more slot, which stands for any column without entries.
    """

    left: RowState
    right: Array
    offset: Array
    rowless: Array

    @functools.cached_property
    def _right_panels(self) -> Array:
        return as_panels(self.right, np.float64)

    def by_block(self, bounds: Array) -> Blockwise:
        """Return a `FactoredBlock` for each block, in rows that may run past the model's own."""
        return combined(
            FactoredBlock, self.left.extended(bounds), self._right_panels, self.offset, self.rowless
        )


@dataclass(frozen=True)
class FactoredBlock:
    left: Array
    right: Array
    offset: Array
    rowless: Array

    def at(self, rows: Array, indptr: Array, slots: Array, row_known: Array) -> Array:
        """Return the cells in `slots[indptr[k]:indptr[k + 1]]` of each `rows[k]`."""
        cells = np.empty(len(slots))
        masked_product(indptr, slots, as_panels(self.left[rows], np.float64), self.right, cells)
        return np.where(row_known, cells + self.offset[slots], self.rowless[slots])
