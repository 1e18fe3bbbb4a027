"""The zero-filled matrix as an operator: its SVD, its truncation and thresholding, and its products."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator

from sparsemc.api.inputs import INPUT_OPTIONS, as_matrix
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.linalg.lanczos import BLOCK, SVD, Lanczos
from sparsemc.linalg.limits import LARGEST_RANK, Stopping, usable_rank
from sparsemc.linalg.operator import Operator
from sparsemc.linalg.orthogonal import random_like
from sparsemc.matrix.columns import column_squares
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.view import View
from sparsemc.options import takes


def svd(data: Any, rank: int, *, tol: float = 1e-4, max_iter: int = 1000, seed: int = 0) -> SVD:
    """Return the largest singular values of the matrix with zeros in its blanks, and their vectors.

    `data` may also be a SciPy `LinearOperator`.
    It stops when ‖AᵀAv − σ²v‖ ≤ tol·σ² for each pair, or is down to rounding error in σ₁².
    """
    Stopping(max_iter=max_iter, tol=tol, seed=seed)
    if is_linear_operator(data):
        return Lanczos(_ForeignOperator(data), usable_rank(rank, data.shape), tol, seed).solve(max_iter)
    matrix = as_matrix(data, {})
    rank, view, unit = usable_rank(rank, matrix.shape), matrix.view, 1.0
    if matrix.largest and not 1e-6 < matrix.largest < 1e6:
        # AᵀA squares the values, which could leave float32's range.
        unit = 2.0 ** max(math.frexp(matrix.largest)[1], -1000)
        view = view.rescaled(row_scale=1 / unit, dtype=np.float64)
    found = Lanczos(Operator(view), rank, tol, seed).solve(max_iter, _heavy_start(view, seed))
    return dataclasses.replace(found, s=found.s * unit)


def is_linear_operator(data: Any) -> bool:
    return hasattr(data, "rmatmat")


@dataclasses.dataclass(frozen=True)
class _ForeignOperator:
    operator: Any
    cancelling = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.operator.shape[0]), int(self.operator.shape[1])

    @property
    def bounds(self) -> Array:
        return np.array([0, self.shape[0]])

    def times(self, dense: ColumnState, dtype: DTypeLike) -> RowState:
        return RowState.from_array(
            np.array(self.operator.matmat(np.asarray(dense, np.float64)), np.float64), self.bounds
        )

    def transposed_times(self, tall: RowState) -> ColumnState:
        return ColumnState.of(np.array(self.operator.rmatmat(np.asarray(tall, np.float64)), np.float64))


def _heavy_start(view: View, seed: int) -> ColumnState:
    """Return a random block that leans to the heavy columns, as a skewed matrix's top vectors do.

    That saves two or three passes. A twentieth of its length is spread evenly, so no direction is missed.
    """
    cols, squares = view.shape[1], column_squares(view)
    lean = (squares / max(squares.max(), 1e-300)) ** 3
    lean = lean / max(float(np.linalg.norm(lean)), 1) + 0.05 / math.sqrt(cols)
    return random_like(ColumnState.blank(cols, 0), min(BLOCK, cols), (seed,)).scaled(lean.astype(np.float32))


def truncate(operator: Any, rank: int, *, tol: float = 1e-7, seed: int = 0) -> SVD:
    """Return the nearest matrix of this rank. `operator` is anything that `svd` takes."""
    return svd(operator, rank, tol=tol, seed=seed)


def hard_threshold(operator: Any, level: float, *, tol: float = 1e-7, seed: int = 0) -> SVD:
    """Keep the singular values above `level`. That minimises ½‖Y − X‖² + ½·level²·rank(X)."""
    if not 0 < level < math.inf:
        raise InputError(f"The level must be a number above 0, not {level}.")
    operator = operator if is_linear_operator(operator) else as_matrix(operator, {})
    most = min(operator.shape)
    found = svd(operator, min(BLOCK, most), tol=tol, seed=seed)
    while found.s[-1] > level and len(found.s) < most:
        if len(found.s) == LARGEST_RANK:
            raise InputError(
                f"Over {LARGEST_RANK:,} singular values are above {level:g}, which is the limit. Raise the level."
            )
        found = svd(operator, min(2 * len(found.s), most, LARGEST_RANK), tol=tol, seed=seed)
    rank = int(np.count_nonzero(found.s > level))
    return dataclasses.replace(
        found,
        u=found.u.first(rank),
        s=found.s[:rank],
        right=found.right.first(rank),
        residuals=found.residuals[:rank],
    )


def soft_threshold(operator: Any, level: float, *, tol: float = 1e-7, seed: int = 0) -> SVD:
    """Lower the singular values by `level`, and keep those above zero. That minimises ½‖Y − X‖² + level·‖X‖∗."""
    found = hard_threshold(operator, level, tol=tol, seed=seed)
    return dataclasses.replace(found, s=found.s - level)


@takes(*INPUT_OPTIONS)
def linear_operator(data: Any, **options: Any) -> Any:
    """Return the matrix with zeros in its blanks. Each product is one pass, in float64."""
    matrix = as_matrix(data, options)
    operator = Operator(matrix.view)

    def times(dense: Array) -> Array:
        if np.iscomplexobj(dense):
            return times(dense.real) + 1j * times(dense.imag)
        return np.asarray(operator.times(np.asarray(dense, np.float64).reshape(len(dense), -1)))

    def transposed_times(dense: Array) -> Array:
        if np.iscomplexobj(dense):
            return transposed_times(dense.real) + 1j * transposed_times(dense.imag)
        vectors = np.asarray(dense, np.float64).reshape(len(dense), -1)
        return np.asarray(operator.transposed_times(matrix.view.by_row(vectors)))

    return LinearOperator(matrix.shape, times, transposed_times, times, np.float64, transposed_times)
