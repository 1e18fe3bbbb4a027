"""A matrix known by its products: a view, perhaps scaled, plus perhaps a low-rank part."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.kernels.panels import padded
from sparsemc.kernels.products import multiply, part_width
from sparsemc.linalg.low_rank import LowRank, inner
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import along_columns
from sparsemc.matrix.passes import in_runs, run_pass
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.tiles import Tiles, along_rows
from sparsemc.matrix.view import View

_UNSCALED = np.empty(0)


@dataclass(frozen=True)
class Operator:
    """diag(scales[0])·sparse·diag(scales[1]) + low_rank. Each product is one pass, and is worked out in `dtype`.

    What it multiplies may be state, or on the column side a plain array.
    """

    sparse: View
    low_rank: LowRank | None = None
    scales: tuple[Array, Array] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape

    @property
    def bounds(self) -> Array:
        return self.sparse.bounds

    @property
    def cancelling(self) -> float:
        """The size of terms that may cancel in a product."""
        return self.low_rank.size if self.low_rank else 0.0

    def rescaled(self, rows: Array, cols: Array) -> "Operator":
        """Return diag(rows)·A·diag(cols)."""
        scales = (rows, cols) if self.scales is None else (rows * self.scales[0], cols * self.scales[1])
        return Operator(self.sparse, self.low_rank and self.low_rank.rescaled(rows, cols), scales)

    def gram(self, dense: ColumnState | Array, dtype: DTypeLike) -> ColumnState:
        """Return AᵀA·dense."""
        return self.transposed_times(self.times(dense, dtype))

    def times(self, dense: ColumnState | Array, dtype: DTypeLike = np.float64) -> RowState:
        """Return A·dense."""
        dense = ColumnState.of(dense) if isinstance(dense, np.ndarray) else dense
        tiles = along_rows(self.sparse, padded(dense.shape[1]) * np.dtype(dtype).itemsize)
        return self._product(0, tiles, dense, dtype)

    def transposed_times(self, tall: RowState) -> ColumnState:
        """Return Aᵀ·tall, in its precision."""
        tiles = along_columns(self.sparse, padded(tall.shape[1]) * tall.dtype.itemsize)
        product = self._product(1, tiles, tall, tall.dtype)
        assert isinstance(product, ColumnState)
        return product

    def _product(self, side: int, tiles: Tiles, dense: RowState, dtype: DTypeLike) -> RowState:
        width = dense.shape[1]
        own_factors = weights = own_scales = None
        if self._factors:
            own_factors, weights = tiles.once(self._factors[side]), inner(self._factors[1 - side], dense)
        if self._scales:
            own_scales = self._scales[side]
            dense = dense.viewed(scaled_rows, width, self._scales[1 - side], dtype=dtype)
        product = tiles.new(padded(width), dtype=dtype)
        table = tiles.across(dense, padded(width), dtype)
        run_pass(_multiply, tiles, self.sparse.has_values, table, own_scales, own_factors, weights, product)
        state: RowState = product.state
        return state.first(width)

    @functools.cached_property
    def _factors(self) -> tuple[RowState, ColumnState] | None:
        return (self.low_rank.left, ColumnState.of(self.low_rank.right)) if self.low_rank else None

    @functools.cached_property
    def _scales(self) -> tuple[RowState, ColumnState] | None:
        if self.scales is None:
            return None
        rows, cols = (np.ascontiguousarray(side, np.float64) for side in self.scales)
        return self.sparse.by_row(rows), ColumnState.of(cols)


def scaled_rows(block: Array, scales: Array) -> Array:
    return np.asarray(block * scales.astype(block.dtype, copy=False)[:, None])


def _multiply(
    tile: Block,
    has_values: bool,
    table: Array,
    scales: Array | None,
    factors: Array | None,
    weights: Array,
    product: Array,
) -> None:
    data = tile.data if has_values else None
    in_runs(
        multiply,
        tile.indptr,
        part_width(table),
        tile.indices,
        data,
        table,
        _UNSCALED if scales is None else scales,
        product,
    )
    if factors is not None:
        product[:, : weights.shape[1]] += factors @ weights.astype(product.dtype)
