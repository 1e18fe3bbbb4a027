"""How a row's factors follow from its entries. A rule is data, so a saved model can fold new rows in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.operator import Operator
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import ColumnState, NewState, RowState
from sparsemc.matrix.view import View
from sparsemc.solvers.regressions import STEPS, Regressions, Solution, Solved, Weighing

# Conjugate gradients lose their conjugacy in float32, so a full solve begins again this many times.
_RESTARTS = 4


def pattern_features(directions: Array, degrees: Array, usual_log_degree: float) -> Array:
    """Return what a prior mean is regressed on: where a row or column sits in the pattern, its degree, and 1."""
    features = np.ones((len(degrees), directions.shape[1] + 2), np.float32)
    features[:, :-2], features[:, -2] = unit_rows(directions), np.log1p(degrees) - usual_log_degree
    return features


def strengths(block: Block, transform: str) -> Block:
    """Return how strongly each count speaks: its "log", or the count itself."""
    counts = np.clip(block.data, 0, 1e12)
    return block.with_data((np.log2(1 + counts) if transform == "log" else counts).astype(np.float32))


def transformed(view: View, transform: str | None) -> View:
    """Return the counts' strengths, to be multiplied with. For "binary" they are all alike."""
    return view.without_values() if transform == "binary" else view.mapped(strengths, transform)


@dataclass(frozen=True)
class LinearRule:
    """u = Σ (y − shift − a)·vector / (base + Σ mass), over the row's columns.

    The row's bias a is Σ (y − shift)/(degree + shrinkage), and follows u. Without `shift` there is none.
    """

    vectors: ColumnState
    mass: Array
    base: float
    shift: Array | None = None
    shrinkage: float = 0.0

    column_fields = ("mass", "shift")

    def factors(self, view: View) -> RowState:
        biased = self.shift is not None
        per_row = NewState(RowState, view.bounds, (1 + biased,), np.float64)
        run_pass(_mass_and_bias, view, self.mass, self.base, self.shift, self.shrinkage, per_row)
        values = view.derive(_less_biases, per_row.state, self.shift) if biased else view
        sums = Operator(values).times(self.vectors, self.vectors.dtype)
        return sums.viewed(_linear_factors, sums.shape[1] + biased, per_row.state, dtype=np.float64)


def _mass_and_bias(
    block: Block, mass: Array, base: float, shift: Array | None, shrinkage: float, out: Array
) -> None:
    out[:, 0] = base + block.row_sums(mass[block.indices])
    if shift is not None:
        out[:, 1] = block.row_sums(block.data - shift[block.indices]) / (block.degrees + shrinkage)


def _less_biases(block: Block, per_row: Array, shift: Array) -> Block:
    return block.with_data(block.data - shift[block.indices] - block.per_entry(per_row[:, 1]))


def _linear_factors(sums: Array, per_row: Array) -> Array:
    mass = per_row[:, :1]
    return np.hstack([sums / np.where(mass > 0, mass, np.inf), per_row[:, 1:]])


@dataclass(frozen=True)
class Prior:
    """A row's prior mean is its pattern features times `coefficients`.

    A degree counts as `least_degree` at least: the regression knows nothing of lower ones.
    """

    col_vectors: ColumnState
    usual_log_degree: float
    coefficients: Array
    least_degree: int = 0

    def features(self, view: View) -> RowState:
        pattern = view.without_values()
        sums = Operator(pattern).times(self.col_vectors, np.float32)
        return sums.mapped(
            _row_features, sums.shape[1] + 2, pattern, self.least_degree, self.usual_log_degree
        )


def _row_features(sums: Array, block: Block, least_degree: int, usual_log_degree: float) -> Array:
    return pattern_features(sums, np.maximum(block.degrees, least_degree), usual_log_degree)


@dataclass(frozen=True)
class RidgeRule:
    """A row's ridge regression on the columns' vectors: see `kernels/ridge.py`. Fitting uses it too.

    A row's lanes are its factors and, if `biased`, its bias and then a 1 for the column's.
    """

    rank: int
    biased: bool
    columns: ColumnState
    terms: Array
    weighing: Weighing
    posterior_variance: ColumnState | None = None
    noise: float = 0.0
    prior: Prior | None = None

    def blank_rows(self, bounds: Array) -> RowState:
        lanes = np.zeros(self.columns.shape[1], np.float32)
        lanes[self.rank + 1 : self.rank + 1 + self.biased] = 1
        return RowState.zeros(bounds, len(lanes)).viewed(np.add, len(lanes), lanes)

    def improve(
        self,
        view: View,
        rows: RowState,
        features: RowState | None = None,
        steps: int = STEPS,
        summarise: Callable[[Solution], Array] | None = None,
        offsets: RowState | None = None,
    ) -> Solved[RowState]:
        coefficients = self.prior.coefficients if self.prior else None
        regressions = Regressions(
            view,
            self.columns,
            self.terms,
            self.weighing,
            self.posterior_variance,
            self.noise,
            features,
            coefficients,
            offsets,
        )
        return regressions.improve(rows, steps, summarise)

    def solve(self, view: View) -> Solved[RowState]:
        rows, features = self.blank_rows(view.bounds), self.prior.features(view) if self.prior else None
        for _ in range(_RESTARTS):
            solved = self.improve(view, rows, features, steps=self.columns.shape[1])
            rows = solved.means
        return solved


def variance_lanes(means: Array, variances: Array, rank: int) -> Array:
    """Return the row side of the variance: the variances of the factors and bias, and the factors' squares."""
    return np.hstack([variances[:, : rank + 1], means[:, :rank] ** 2])
