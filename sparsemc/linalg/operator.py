"""A matrix known by its products: a view, plus perhaps a low-rank part."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels, padded, zero_panels
from sparsemc.kernels.products import gram, multiply, multiply_transposed
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import ColumnSums, Total
from sparsemc.matrix.state import NewRowState, RowState
from sparsemc.matrix.view import View


@dataclass(frozen=True)
class Operator:
    """Each product is one pass. It is worked out in `dtype`, and sums over rows come back in float64."""

    sparse: View
    low_rank: LowRank | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape

    @property
    def cancelling(self) -> float:
        """The size of terms that may cancel in a product."""
        return self.low_rank.size if self.low_rank else 0.0

    def rescaled(self, rows: Array, cols: Array) -> "Operator":
        """Return diag(rows)·A·diag(cols)."""
        sparse = self.sparse.rescaled(row_scale=rows, col_scale=cols, dtype=np.float64)
        return Operator(sparse, self.low_rank and self.low_rank.rescaled(rows, cols))

    def gram(self, dense: Array, dtype: DTypeLike) -> Array:
        """Return AᵀA·dense."""
        return self._gram(dense, dtype, None)

    def gram_and_image(self, dense: Array, dtype: DTypeLike) -> tuple[Array, RowState]:
        """Return AᵀA·dense, and A·dense."""
        image = NewRowState(self.sparse.bounds, dense.shape[1:], dtype)
        return self._gram(dense, dtype, image), image.state

    def times(self, dense: Array, dtype: DTypeLike = np.float64) -> RowState:
        """Return A·dense."""
        image = NewRowState(self.sparse.bounds, dense.shape[1:], dtype)
        run_pass(_times, self.sparse, as_panels(dense, dtype), *self._low_rank_parts(dense, dtype), image)
        return image.state

    def transposed_times(self, tall: RowState) -> Array:
        """Return Aᵀ·tall."""
        sums, inner = self._totals(tall.shape[1], tall.dtype)
        run_pass(_transposed_times, self.sparse, tall, self.low_rank and self.low_rank.left, sums, inner)
        return self._joined(sums, inner)

    def _gram(self, dense: Array, dtype: DTypeLike, image: NewRowState | None) -> Array:
        sums, inner = self._totals(dense.shape[1], dtype)
        run_pass(
            _gram,
            self.sparse,
            as_panels(dense, dtype),
            *self._low_rank_parts(dense, dtype),
            sums,
            inner,
            image,
        )
        return self._joined(sums, inner)

    def _low_rank_parts(self, dense: Array, dtype: DTypeLike) -> tuple[RowState | None, Array | None]:
        if self.low_rank is None:
            return None, None
        return self.low_rank.left, as_panels(self.low_rank.right.T @ dense, dtype)

    def _totals(self, width: int, dtype: DTypeLike) -> tuple[ColumnSums, Total]:
        rank = self.low_rank.right.shape[1] if self.low_rank else 0
        return ColumnSums(self.shape[1], width, dtype), Total(rank, padded(width))

    def _joined(self, sums: ColumnSums, inner: Total) -> Array:
        if self.low_rank is None:
            return sums.value
        return np.asarray(sums.value + self.low_rank.right @ inner.value[:, : sums.width])


def _gram(
    block: Block,
    dense: Array,
    left: Array | None,
    weights: Array,
    sums: tuple[Array, Array],
    inner: Array,
    image: Array | None,
) -> None:
    product = zero_panels(0 if left is None and image is None else block.rows, dense.shape[1], dense.dtype)
    if left is not None:
        np.matmul(left, weights, out=product, casting="same_kind")
    gram(*block.csr, dense, product, *sums)
    if left is not None:
        inner += left.T @ product
    if image is not None:
        image[:] = product[:, : image.shape[1]]


def _times(block: Block, dense: Array, left: Array | None, weights: Array, image: Array) -> None:
    product = zero_panels(block.rows, dense.shape[1], dense.dtype)
    multiply(*block.csr, dense, product)
    if left is not None:
        product += left @ weights
    image[:] = product[:, : image.shape[1]]


def _transposed_times(
    block: Block, tall: Array, left: Array | None, sums: tuple[Array, Array], inner: Array
) -> None:
    panels = as_panels(tall, tall.dtype)
    multiply_transposed(*block.csr, panels, *sums)
    if left is not None:
        inner += left.T @ panels
