"""The truncated SVD of the zero-filled matrix."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.linalg.lanczos import BLOCK, SVD, Lanczos
from sparsemc.linalg.limits import check_stopping, usable_rank
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View

log = logging.getLogger(__name__)


def svd(data: Any, rank: int, *, tol: float = 1e-4, max_iter: int = 1000, seed: int = 0) -> SVD:
    """Return the largest singular values of the matrix with zeros in its blanks, and their vectors.

    `data` may also be a SciPy `LinearOperator`.
    It stops when ‖AᵀAv − σ²v‖ ≤ tol·σ² for each pair, or is down to rounding error in σ₁².
    """
    check_stopping(max_iter, tol, seed)
    if is_linear_operator(data):
        return Lanczos(_ForeignOperator(data), usable_rank(rank, data.shape), tol, seed).solve(max_iter)
    matrix = as_matrix(data)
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

    def gram(self, dense: Array, dtype: DTypeLike) -> Array:
        return np.array(self.operator.rmatmat(self.operator.matmat(dense.astype(np.float64))), np.float64)

    def gram_and_image(self, dense: Array, dtype: DTypeLike) -> tuple[Array, RowState]:
        image = np.array(self.operator.matmat(dense.astype(np.float64)), np.float64)
        return np.array(self.operator.rmatmat(image), np.float64), RowState.from_array(
            image, np.array([0, len(image)])
        )


def _heavy_start(view: View, seed: int) -> Array:
    """Return a random block that leans to the heavy columns, as a skewed matrix's top vectors do.

    That saves two or three passes. A twentieth of its length is spread evenly, so no direction is missed.
    """
    cols, squares = view.shape[1], view.column_squares()
    lean = (squares / max(squares.max(), 1e-300)) ** 3
    lean = lean / max(float(np.linalg.norm(lean)), 1) + 0.05 / math.sqrt(cols)
    return np.asarray(lean[:, None] * np.random.default_rng(seed).standard_normal((cols, min(BLOCK, cols))))
