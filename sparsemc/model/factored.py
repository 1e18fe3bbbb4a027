"""A matrix of estimates, as factors."""

import functools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels
from sparsemc.kernels.products import masked_product
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, combined
from sparsemc.matrix.state import RowState


@dataclass(frozen=True)
class Cells:
    """Cells of one block: columns `cols[indptr[k]:indptr[k + 1]]` of its row `rows[k]`."""

    rows: Array
    indptr: Array
    cols: Array

    @staticmethod
    def of(block: Block) -> "Cells":
        return Cells(np.arange(block.rows), block.indptr, block.indices)

    def per_cell(self, of_block_rows: Array) -> Array:
        return np.repeat(of_block_rows[self.rows], np.diff(self.indptr))


@dataclass(frozen=True)
class Factored:
    """Cell (i, j) is left[i]·right[j] + offset[j], or cold_start[j] for a row without entries.

    The three column-side arrays end with one more slot, which stands for any column without entries.
    """

    left: RowState
    right: Array
    offset: Array
    cold_start: Array

    column_fields = ("right", "offset", "cold_start")

    @staticmethod
    def product(left: RowState, right: Array) -> "Factored":
        """Return left·rightᵀ, where `right` lacks the last slot."""
        zeros = np.zeros(len(right) + 1)
        return Factored(left, np.pad(right, ((0, 1), (0, 0))), zeros, zeros)

    @staticmethod
    def by_column(bounds: Array, values: Array) -> "Factored":
        return Factored(RowState.zeros(bounds, 1), np.zeros((len(values), 1)), values, values)

    def mapped(self, scale: Array, shift: Array | float = 0.0) -> "Factored":
        """Return this with each column slot scaled and then shifted."""
        right = self.right * scale[:, None]
        return Factored(self.left, right, self.offset * scale + shift, self.cold_start * scale + shift)

    @functools.cached_property
    def _right_panels(self) -> Array:
        return as_panels(self.right, self.right.dtype)

    def by_block(self, bounds: Array) -> Blockwise:
        """Return a `FactoredBlock` for each block, in rows that may run past the model's own."""
        return combined(
            FactoredBlock, self.left.extended(bounds), self._right_panels, self.offset, self.cold_start
        )


@dataclass(frozen=True)
class FactoredBlock:
    left: Array
    right: Array
    offset: Array
    cold_start: Array

    def at(self, slots: Cells, row_known: Array) -> Array:
        """Return the values of cells whose columns are given as slots."""
        found, left = np.empty(len(slots.cols)), as_panels(self.left[slots.rows], self.right.dtype)
        masked_product(slots.indptr, slots.cols, left, self.right, found)
        return np.where(row_known, found + self.offset[slots.cols], self.cold_start[slots.cols])
