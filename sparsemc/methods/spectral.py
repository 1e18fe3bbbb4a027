"""What the projection methods share: one truncated SVD, rescaled by row and by column."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.lanczos import SVD, Lanczos, LanczosState
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import NewRowState
from sparsemc.matrix.view import View
from sparsemc.methods.biases import biases
from sparsemc.methods.method import Settings
from sparsemc.methods.values import value_summary
from sparsemc.model.factored import Factored
from sparsemc.model.model import Estimate


@dataclass(frozen=True)
class Shrinkage:
    """Keep `rank` singular values. If `soft`, lower them by the next one. Then multiply by `gain`."""

    rank: int
    soft: bool = False
    gain: float = 1.0

    def apply(self, s: Array) -> Array:
        return np.asarray(self.gain * (s[: self.rank] - self.soft * s[self.rank : self.rank + 1].sum()))


@dataclass(frozen=True)
class Projector:
    """The estimate is unit · diag(row_gain) · (the shrunken SVD of `view`) · diag(col_gain).

    If `centred`, the view has had the biases removed, and the estimate has them added.
    """

    data: Matrix
    view: View
    row_gain: Array
    col_gain: Array
    unit: float
    centred: bool

    @staticmethod
    def of_values(
        data: Matrix, row_gain: Array, col_gain: Array, keep: tuple[Array, Array] | None = None
    ) -> "Projector":
        """Project the values as they are, or with zeros outside the rows and columns to `keep`."""
        unit = max(data.largest, 1e-300)
        rows, cols = keep or (np.ones(1), np.ones(1))
        view = data.view.rescaled(row_scale=rows / unit, col_scale=cols, dtype=np.float64)
        return Projector(data, view, row_gain, col_gain, unit, centred=False)

    def lanczos(self, rank: int, tol: float, seed: int) -> Lanczos:
        return Lanczos(Operator(self.view), min(rank, *self.view.shape), tol, seed)

    def estimate(self, svd: SVD, shrinkage: Shrinkage) -> Estimate:
        base, rank, (_, cols) = biases(self.data), shrinkage.rank, self.data.shape
        root = np.sqrt(shrinkage.apply(svd.s))
        # The left side is free of the values' unit, which float32 might not hold.
        left = NewRowState(self.view.bounds, (rank + 1,), svd.u.dtype)
        per_row = self.view.by_row(np.column_stack([self.row_gain, base.rows / self.unit]))
        run_pass(_left_factors, svd.u, per_row, root, left)
        right = np.zeros((cols + 1, rank + 1))
        right[:cols, :rank] = self.unit * self.col_gain[:, None] * svd.v[:, :rank] * root
        right[0 if self.centred else cols :, rank] = self.unit
        rowless = base.mean + np.append(base.cols, 0)
        offset = rowless if self.centred else np.append(np.zeros(cols), base.mean)
        limits = value_summary(self.data).limits(cols) if self.centred else None
        return Estimate(rank, Factored(left.state, right, offset, rowless), limits)


def _left_factors(u: Array, per_row: Array, root: Array, left: Array) -> None:
    left[:, :-1] = u[:, : len(root)] * root * per_row[:, :1]
    left[:, -1] = per_row[:, 1]


class SpectralSolver:
    """An iteration is a step of Lanczos."""

    max_iter = 1000

    def __init__(
        self, projector: Projector, shrinkage: Shrinkage, settings: Settings, default_tol: float
    ) -> None:
        self._projector, self._shrinkage = projector, shrinkage
        tol = default_tol if settings.tol is None else settings.tol
        self._lanczos = projector.lanczos(max(shrinkage.rank + shrinkage.soft, 1), tol, settings.seed)

    def start(self) -> LanczosState:
        return self._lanczos.start()

    def step(self, state: LanczosState) -> LanczosState:
        return self._lanczos.step(state)

    def finish(self, state: LanczosState) -> Estimate:
        return self._projector.estimate(self._lanczos.finish(state), self._shrinkage)


def reciprocal(weights: Array) -> Array:
    """Return 1/weights, and 0 for the zero weight of a row or column without entries."""
    return np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
