"""General linear measurements of a small matrix, which alone in sparsemc are dense and in memory."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.cache import Cache
from sparsemc.linalg.low_rank import LowRank
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.block import Block
from sparsemc.matrix.pieces import Held
from sparsemc.matrix.view import View
from sparsemc.solvers.losses import Squares
from sparsemc.solvers.measurements import Measurements

MOST_CELLS, MOST_COEFFICIENTS = 4_000_000, 250_000_000


@dataclass(frozen=True)
class GaussianEnsemble:
    """`count` measurements ⟨Aᵢ, M⟩ of a matrix of this `shape`, where each Aᵢ has standard normal entries."""

    count: int
    shape: tuple[int, int]
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.count, *self.shape) < 1 or self.count * math.prod(self.shape) > MOST_COEFFICIENTS:
            raise InputError(
                f"An ensemble may have from 1 to {MOST_COEFFICIENTS:,} coefficients: count × rows × columns."
            )

    @functools.cached_property
    def matrices(self) -> Array:
        return np.random.default_rng(self.seed).standard_normal((self.count, *self.shape))

    def measure(self, matrix: ArrayLike) -> Array:
        """Return ⟨Aᵢ, matrix⟩ for each i."""
        return np.tensordot(self.matrices, np.asarray(matrix), 2)


def as_linear_map(measurements: Any, shape: tuple[int, int] | None) -> tuple[Any, tuple[int, int]]:
    """Return a SciPy operator on the matrix's entries in row-major order, and the matrix's shape."""
    if isinstance(measurements, GaussianEnsemble):
        measurements = measurements.matrices
    if not isinstance(measurements, LinearOperator):
        stack = np.asarray(measurements)
        if (
            stack.ndim != 3
            or stack.dtype.kind not in "biuf"
            or not stack.size
            or not np.isfinite(stack).all()
        ):
            raise InputError(
                "Give a LinearOperator, a GaussianEnsemble, or finite real matrices stacked as count × rows × columns."
            )
        shape = shape or stack.shape[1:]
        measurements = aslinearoperator(stack.reshape(len(stack), -1).astype(np.float64, copy=False))
    if (
        shape is None
        or math.prod(shape) != measurements.shape[1]
        or np.issubdtype(measurements.dtype, np.complexfloating)
    ):
        raise InputError(
            f"The operator must be real, and needs a shape=(rows, columns) of {measurements.shape[1]:,} cells."
        )
    if math.prod(shape) > MOST_CELLS:
        raise InputError(
            f"General measurements are dense, so the matrix may have at most {MOST_CELLS:,} cells."
        )
    return measurements, (int(shape[0]), int(shape[1]))


class General(Measurements):
    """The measurements numbered in `used`, as one block of one row."""

    loss, dtype = Squares(), np.float64

    def __init__(self, linear_map: Any, shape: tuple[int, int], values: Array, used: Array) -> None:
        self._map, self._shape, self._used = linear_map, shape, used
        self.observed = _as_view(values[used][None])

    @property
    def bounds(self) -> Array:
        return np.array([0, self._shape[0]])

    @functools.cached_property
    def hessian_diagonal(self) -> tuple[Array, Array]:
        (rows, cols), random = self._shape, np.random.default_rng(0)
        probes = (self._map.matvec(random.standard_normal(rows * cols))[self._used] for _ in range(4))
        total = float(np.mean([probe @ probe for probe in probes]))
        return np.full(rows, total / rows), np.full(cols, total / cols)

    def forward(self, x: LowRank) -> View:
        return _as_view(self._map.matvec((np.asarray(x.left) @ x.right.T).ravel())[self._used][None])

    def adjoint(self, values: View) -> Operator:
        whole = np.zeros(self._map.shape[0])
        whole[self._used] = values.pieces[0].load(Cache()).data
        return Operator(_as_view(self._map.rmatvec(whole).reshape(self._shape)))


def _as_view(dense: Array) -> View:
    rows, cols = dense.shape
    block = Block(
        cols * np.arange(rows + 1),
        np.tile(np.arange(cols, dtype=np.uint32), rows),
        np.array(dense, np.float64).ravel(),
    )
    return View([Held(block)], np.array([0, rows]), cols, np.array([dense.size]), None)
