"""A matrix of estimates, as factors."""

import functools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.products import paired_products
from sparsemc.linalg.low_rank import side_by_side
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, combined
from sparsemc.matrix.pieces import Later, Loader
from sparsemc.matrix.state import ColumnState, RowState, slice_length


@dataclass(frozen=True)
class Cells:
    """Cells of one block: columns `cols[indptr[k]:indptr[k + 1]]` of its row `rows[k]`, perhaps at `times`."""

    rows: Array
    indptr: Array
    cols: Array
    times: Array | None = None

    @staticmethod
    def of(block: Block) -> "Cells":
        return Cells(np.arange(block.rows), block.indptr, block.indices, block.beside.get("time"))

    def per_cell(self, of_block_rows: Array) -> Array:
        return np.repeat(of_block_rows[self.rows], np.diff(self.indptr))


@dataclass(frozen=True)
class Factored:
    """Cell (i, j) is left[i]·right[j] + offset[j], or cold_start[j] for a row without entries.

    The three parts on the column side end with one more slot, which stands for any column without entries.
    """

    left: RowState
    right: ColumnState
    offset: Array
    cold_start: Array

    column_fields = ("offset", "cold_start")

    @staticmethod
    def product(left: RowState, right: ColumnState) -> "Factored":
        """Return left·rightᵀ, where `right` lacks the last slot."""
        zeros = np.zeros(len(right) + 1)
        return Factored(left, right.resized(len(zeros)), zeros, zeros)

    @staticmethod
    def with_biases(left: RowState, right: ColumnState, offset: Array) -> "Factored":
        """The same, where `left` ends with each row's bias."""
        return Factored(
            left, right.resized(len(offset)).viewed(_with_ones, right.shape[1] + 1), offset, offset
        )

    @staticmethod
    def by_column(bounds: Array, values: Array) -> "Factored":
        return Factored(
            RowState.zeros(bounds, 1), ColumnState.blank(len(values), 1, np.float64), values, values
        )

    def mapped(self, scale: Array, shift: Array | float = 0.0) -> "Factored":
        """Return this with each column slot scaled and then shifted."""
        offset = self.offset * scale + shift
        cold_start = offset if self.cold_start is self.offset else self.cold_start * scale + shift
        return Factored(self.left, self.right.scaled(scale), offset, cold_start)

    def plus(self, other: "Factored") -> "Factored":
        """The other's factors come last."""
        width = self.left.shape[1] + other.left.shape[1]
        left, right = (
            self.left.viewed(side_by_side, width, other.left),
            self.right.viewed(side_by_side, width, other.right),
        )
        return Factored(left, right, self.offset + other.offset, self.cold_start + other.cold_start)

    @functools.cached_property
    def _cached_right(self) -> ColumnState:
        return self.right.cached()

    def by_block(self, bounds: Array) -> Blockwise:
        """Return a `FactoredBlock` for each block, in rows that may run past the model's own."""
        right = self._cached_right
        slices = Blockwise([Later(right.pieces)] * (len(bounds) - 1), right)
        length = slice_length(len(right))
        return combined(
            FactoredBlock, self.left.extended(bounds), slices, length, self.offset, self.cold_start
        )


def _with_ones(factors: Array) -> Array:
    return np.pad(factors, ((0, 0), (0, 1)), constant_values=1)


@dataclass(frozen=True)
class FactoredBlock:
    """`right` gives slices of `slice_length` column slots. Only those that hold a cell are loaded."""

    left: Array
    right: Loader
    slice_length: int
    offset: Array
    cold_start: Array

    def at(self, slots: Cells, row_known: Array) -> Array:
        """Return the values of cells whose columns are given as slots."""
        found, left = np.empty(len(slots.cols)), np.ascontiguousarray(self.left[slots.rows])
        rows = np.repeat(np.arange(len(left), dtype=np.uint32), np.diff(slots.indptr))
        slices = (slots.cols // self.slice_length).astype(np.uint16)
        counts = np.bincount(slices)
        by_slice = np.split(np.argsort(slices, kind="stable"), np.cumsum(counts)[:-1])
        for k in np.flatnonzero(counts).tolist():
            right = np.ascontiguousarray(self.right[k])
            paired_products(by_slice[k], rows, slots.cols, k * self.slice_length, left, right, found)
        return np.where(row_known, found + self.offset[slots.cols], self.cold_start[slots.cols])
