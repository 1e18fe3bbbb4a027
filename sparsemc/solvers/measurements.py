"""Linear measurements y = A(M). A solver needs only A of a factored matrix, and the adjoint as an operator."""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels
from sparsemc.linalg.block_products import sampled_product
from sparsemc.linalg.low_rank import LowRank
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.solvers.losses import Squares, weighted

_SQUARES = Squares()


class Loss(Protocol):
    @property
    def usual_curvature(self) -> float: ...

    def costs(self, block: Block, fitted: Array) -> Array: ...

    def gradients(self, block: Block, fitted: Array) -> Array: ...


class Measurements(ABC):
    """Any vector of measurements is a view with the pattern of `observed`."""

    observed: View
    loss: Loss
    dtype: Any

    @property
    @abstractmethod
    def bounds(self) -> Array:
        """How the matrix's rows are cut."""

    @property
    @abstractmethod
    def hessian_diagonal(self) -> tuple[Array, Array]:
        """The diagonal of the loss's usual Hessian, summed over each row and over each column."""

    @abstractmethod
    def forward(self, x: LowRank) -> View: ...

    @abstractmethod
    def adjoint(self, values: View) -> Operator: ...

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.hessian_diagonal[0]), len(self.hessian_diagonal[1])

    @property
    def noise_norm(self) -> float:
        """About the largest singular value of the gradient that unit noise gives."""
        return sum(math.sqrt(side.sum() / max(np.count_nonzero(side), 1)) for side in self.hessian_diagonal)

    def zero(self) -> LowRank:
        return LowRank.zero(self.bounds, self.shape[1], self.dtype)

    def cost(self, fitted: View) -> float:
        return float(sum(run_pass(_cost, self.observed, fitted, self.loss)))

    def costs(self, fitted: View) -> Array:
        return np.concatenate(run_pass(_costs, self.observed, fitted, self.loss))

    def gradient(self, fitted: View) -> Operator:
        return self.adjoint(self.observed.derive(_gradients, fitted, self.loss))


def _cost(observed: Block, fitted: Block, loss: Loss) -> float:
    return float(_costs(observed, fitted, loss).sum(dtype=np.float64))


def _costs(observed: Block, fitted: Block, loss: Loss) -> Array:
    return loss.costs(observed, fitted.data)


def _gradients(observed: Block, fitted: Block, loss: Loss) -> Block:
    return observed.with_data(loss.gradients(observed, fitted.data).astype(fitted.data.dtype, copy=False))


@dataclass(frozen=True)
class Offsets:
    """Fixed biases, which are added to the low-rank part. `cols` holds the mean, and ends with a slot for any other."""

    rows: RowState
    cols: Array
    row_ridge: float


@dataclass(frozen=True, eq=False)
class Entries(Measurements):
    """A takes some of a matrix's entries, so its adjoint is the view itself."""

    observed: View
    loss: Loss = _SQUARES
    offsets: Offsets | None = None
    dtype: Any = np.float32

    @property
    def bounds(self) -> Array:
        return self.observed.bounds

    @property
    def shape(self) -> tuple[int, int]:
        return self.observed.shape

    @functools.cached_property
    def hessian_diagonal(self) -> tuple[Array, Array]:
        weights, usual = self.observed.derive(_weights), self.loss.usual_curvature
        return usual * weights.row_sums(), usual * column_sums(weights)

    def forward(self, x: LowRank) -> View:
        offsets = (self.offsets.rows, self.offsets.cols.astype(self.dtype)) if self.offsets else (None, None)
        return self.observed.derive(_fitted, x.left, as_panels(x.right, self.dtype), *offsets)

    def adjoint(self, values: View) -> Operator:
        return Operator(values)


def _weights(block: Block) -> Block:
    return Block(block.indptr, block.indices, weighted(block, np.ones(len(block.indices))))


def _fitted(block: Block, left: Array, right: Array, row_offsets: Array | None, col_offsets: Array) -> Block:
    values = sampled_product(block, left, right)
    if row_offsets is not None:
        values += block.per_entry(row_offsets[:, 0].astype(values.dtype)) + col_offsets.take(block.indices)
    return Block(block.indptr, block.indices, values)
